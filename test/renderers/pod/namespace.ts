import { setMaxListeners } from 'node:events';
import { onTestFinished } from 'vitest';
import { connect } from '../../../src/kube/client.ts';
import type { PodSource } from '../../../src/pools/source.ts';
import type { Plan, Stage } from '../../../src/render/renderer.ts';
import { PodRenderer, type PodRendererOptions } from '../../../src/renderers/pod/renderer.ts';
import * as certificates from '../../../src/tls/issue.ts';
import type { ApiServer } from '../../support/api-server.ts';
import { SHIPPED_RULES } from '../../support/cluster.ts';
import { captureLog } from '../../support/log.ts';
import { createInputs } from '../../support/release/inputs.ts';

export const RELEASE = `registry.test/ocp/release@sha256:${'0'.repeat(64)}`;
const TAGS = ['machine-config-operator', 'cluster-config-api', 'cluster-config-operator'];

export function imageReferences(version = '4.19.0', names = TAGS): string {
  const tags = names.map((name) => ({ name, from: { name: `registry.test/ocp/${name}:1` } }));
  return JSON.stringify({ metadata: { name: version }, spec: { tags } });
}

export function source(changes: Partial<PodSource> = {}): PodSource {
  const config = Buffer.from('kind: MachineConfig\n');
  return { kind: 'pod', release: RELEASE, config, createdAt: Date.now(), hashes: {}, ...changes };
}

/** Runs a render as the worker does, until it ends or is cancelled. */
export function begin(plan: Plan, options = { requested: false }) {
  const stopper = new AbortController();
  const stages: Stage[] = [];
  async function run() {
    const render = plan.render(stopper.signal, options);
    for (let step = await render.next(); ; step = await render.next()) {
      if (step.done) return step.value;
      stages.push(step.value);
    }
  }
  const result = run();
  const ended = Promise.allSettled([result]);
  async function cancel() {
    stopper.abort();
    await ended;
  }
  onTestFinished(cancel);
  return { result, stages, cancel };
}

/** A restricted namespace with a cluster's inputs, for renderers that run in this process. */
export async function newNamespace(api: ApiServer, rules = Object.values(SHIPPED_RULES).flat()) {
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  const namespace = await api.createNamespace({ labels });
  const resource = (type: string) => api.admin.resource(type, namespace);
  const [account] = await Promise.all([
    api.createAccount(namespace, rules),
    createInputs(api.admin, namespace),
    resource('coordination.k8s.io/v1/leases').create({ metadata: { name: 'owner' } }),
  ]);
  const { log, lines } = captureLog();

  /** `changes()` counts the times that it has said that plans may have changed. */
  async function open(options: Partial<PodRendererOptions> = {}) {
    const kubeconfig = await api.kubeconfig(account);
    const client = await connect({ namespace, kubeconfig, env: {}, log });
    const life = new AbortController();
    setMaxListeners(0, life.signal);
    const crash = () => {
      life.abort();
      client.close();
    };
    onTestFinished(crash);
    const settings = { template: {}, overrides: [], timeoutMs: 300_000, ownerLease: 'owner' };
    const renderer = new PodRenderer({ client, certificates, log, ...settings, ...options });
    await renderer.open(life.signal);
    let changes = 0;
    renderer.subscribe(() => changes++, life.signal);
    return {
      crash,
      changes: () => changes,
      lead: () => void renderer.runAsLeader(life.signal),
      plan: (of = source()) => renderer.plan(of),
      render: (of = source()) => begin(renderer.plan(of)),
    };
  }

  return {
    namespace,
    account,
    lines,
    open,
    resource,
    secrets: resource('secrets'),
    configMaps: resource('configmaps'),
  };
}
