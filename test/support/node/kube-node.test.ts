import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { Child } from '../child.ts';
import { bootNode } from '../ignition.ts';
import { findPrograms } from '../programs.ts';
import { canStartKubeNode, startKubeNode, type KubeNode } from './kube-node.ts';

interface Pod {
  status: { podIP?: string; containerStatuses?: { ready: boolean; state: object }[] };
}

const CONFIG = JSON.stringify({
  ignition: { version: '3.2.0' },
  storage: { files: [{ path: '/etc/hello', contents: { source: 'data:,from-a-pod' } }] },
});

/** A pod that serves what its init container copied out of the image. */
function webPod(image: string, pullSecret?: string) {
  const container = {
    image,
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
    volumeMounts: [{ name: 'www', mountPath: '/www' }],
  };
  return {
    metadata: { name: 'web', labels: { app: 'web' } },
    spec: {
      imagePullSecrets: pullSecret ? [{ name: pullSecret }] : [],
      securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      initContainers: [{ ...container, name: 'copy', command: ['publish'] }],
      containers: [
        {
          ...container,
          name: 'web',
          readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
        },
      ],
      volumes: [{ name: 'www', emptyDir: {} }],
    },
  };
}

const WEB_IMAGE = {
  files: { '/config.ign': CONFIG, '/usr/bin/publish': '#!/bin/sh\ncp -v /config.ign /www\n' },
  command: ['httpd', '-f', '-p', '8080', '-h', '/www'],
  user: '1000',
};

/** The processes of this machine that are in a cgroup of the given name, or below one. */
function processesIn(cgroup: string) {
  return readdirSync('/proc').filter((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cgroup`, 'utf8').includes(cgroup);
    } catch {
      return false;
    }
  });
}

const canRun = (await canStartKubeNode()) && (await findPrograms('ignition'));

describe.skipIf(!canRun)('the test node', () => {
  let node: KubeNode;
  beforeAll(async () => {
    node = await startKubeNode();
  });
  afterAll(() => node?.stop());

  async function untilReady(namespace: string) {
    const status = async () =>
      (await node.admin.resource<Pod>('pods', namespace).get('web')).status;
    await expect
      .poll(status, { timeout: 90_000, interval: 200 })
      .toMatchObject({ containerStatuses: [{ ready: true }] });
    return status();
  }

  it('runs a restricted pod that answers on its own address and through a Service', async () => {
    const namespace = await node.createNamespace();
    const image = await node.importImage('localhost/web:1', WEB_IMAGE);
    const pods = node.admin.resource('pods', namespace);
    const plain = { metadata: { name: 'plain' }, spec: { containers: [{ name: 'web', image }] } };
    await expect(pods.create(plain)).rejects.toThrow('violates PodSecurity');

    await pods.create(webPod(image));
    const service = await node.admin
      .resource<{ spec: { clusterIP: string } }>('services', namespace)
      .create({
        metadata: { name: 'web' },
        spec: { selector: { app: 'web' }, ports: [{ port: 80, targetPort: 8080 }] },
      });
    const { podIP } = await untilReady(namespace);
    expect(await (await node.fetch(`http://${podIP}:8080/config.ign`)).text()).toBe(CONFIG);
    expect(await pods.get('web/log?container=copy')).toContain('/www/config.ign');

    const source = `http://${service.spec.clusterIP}/config.ign`;
    const userData = { ignition: { version: '3.2.0', config: { merge: [{ source }] } } };
    const booted = await bootNode(userData, { wrapper: node.command });
    expect(booted.read('/etc/hello')).toBe('from-a-pod');
  });

  it('pulls from its registry only with the right password', async () => {
    const { byDigest } = await node.registry.push('private/web:1', WEB_IMAGE);
    async function createPod(dockerConfig: string) {
      const namespace = await node.createNamespace();
      await node.admin.resource('secrets', namespace).create({
        metadata: { name: 'pull' },
        type: 'kubernetes.io/dockerconfigjson',
        stringData: { '.dockerconfigjson': dockerConfig },
      });
      await node.admin.resource('pods', namespace).create(webPod(byDigest, 'pull'));
      return namespace;
    }

    const refused = node.admin.resource<Pod>(
      'pods',
      await createPod(node.registry.dockerConfig('wrong')),
    );
    await expect
      .poll(async () => JSON.stringify((await refused.get('web')).status), {
        timeout: 90_000,
        interval: 200,
      })
      .toContain('401 Unauthorized');
    await untilReady(await createPod(node.registry.dockerConfig()));
  });

  it('leaves no process, cgroup or file behind', async () => {
    const guest = new Child(['sleep', 'infinity'], { wrapper: node.command });
    const [, pidsCgroup] = /:pids:(.*)/.exec(await node.run(['cat', '/proc/self/cgroup'])) ?? [];
    const name = basename(pidsCgroup ?? '');
    const paths = [`/sys/fs/cgroup/pids${pidsCgroup}`, join(tmpdir(), name)];
    expect(paths.filter(existsSync)).toEqual(paths);
    expect(processesIn(name)).not.toEqual([]);

    await node.stop();
    await guest.exited;
    expect(paths.filter(existsSync)).toEqual([]);
    expect(processesIn(name)).toEqual([]);
  });
});
