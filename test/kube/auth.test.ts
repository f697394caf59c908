import { chmodSync, rmSync } from 'node:fs';
import type { RequestListener } from 'node:http';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { startUpstream } from '../support/upstream.ts';
import { clientOf, kubeconfigText, reply, scripted } from './scripted-server.ts';

const allowAll: RequestListener = (_request, response) => reply(response, 200, {});
const allowOnly =
  (token: () => string): RequestListener =>
  ({ headers }, response) =>
    reply(response, headers.authorization === `Bearer ${token()}` ? 200 : 401, {});
const plugin = (script: string, ...args: string[]) => ({
  exec: { command: process.execPath, args: ['-e', script, ...args] },
});

describe('a tokenFile', () => {
  it('is found beside the kubeconfig, wins over `token`, and is read again after a 401', async () => {
    let valid = 'one';
    const { url, requests } = await startUpstream(allowOnly(() => valid));
    const config = kubeconfigText(url, { tokenFile: 'token', token: 'inline' });
    const { secrets, dir } = await clientOf(config, { files: { token: 'one\n' } });
    await secrets.get('a');
    writeFiles(dir, { token: (valid = 'two') });
    await secrets.get('a');

    rmSync(join(dir, 'token'));
    valid = 'three';
    await expect(secrets.get('a')).rejects.toMatchObject({ status: 401 });
    expect(requests.at(-1)?.headers.authorization).toBe('Bearer two');
  });

  it('is named at once if it does not exist', async () => {
    await expect(scripted(allowAll, { tokenFile: 'absent' })).rejects.toThrow(
      /tokenFile of user test does not exist: .*absent$/,
    );
  });
});

describe('an http:// server', () => {
  it('works, and gets no credentials', async () => {
    const secure = { 'insecure-skip-tls-verify': false };
    const { secrets, requests } = await scripted(allowAll, undefined, secure);
    expect(await secrets.get('a')).toEqual({});
    expect(requests[0]?.headers.authorization).toBeUndefined();
  });
});

describe('a credential plugin', () => {
  it('is run again when its token is refused before its expiry, once for all calls', async () => {
    const runs = join(writeFiles(scratchDir(), { runs: '' }), 'runs');
    let valid = 'x';
    const script = `fs.appendFileSync(process.argv[1], 'x');
      const token = fs.readFileSync(process.argv[1], 'utf8');
      console.log(JSON.stringify({ status: { token, expirationTimestamp: '2999-01-01T00:00:00Z' } }))`;
    const { secrets } = await scripted(
      allowOnly(() => valid),
      plugin(script, runs),
    );
    await secrets.get('a');
    valid = 'xx';
    await Promise.all(['a', 'b', 'c'].map((name) => secrets.get(name)));

    valid = 'never';
    await expect(secrets.get('a')).rejects.toMatchObject({ status: 401 });
  });

  it('is found beside the kubeconfig, and is given KUBERNETES_EXEC_INFO', async () => {
    const { url, requests } = await startUpstream(allowAll);
    const apiVersion = 'client.authentication.k8s.io/v1';
    const exec = { apiVersion, command: './login', provideClusterInfo: true };
    const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { tenant: 'a' } }];
    const login = `#!/bin/sh
      printf '{"status":{"token":"%s"}}' "$(printf %s "$KUBERNETES_EXEC_INFO" | base64 -w0)"`;
    const config = kubeconfigText(url, { exec }, { extensions });
    const { secrets, dir } = await clientOf(config, { files: { login } });
    chmodSync(join(dir, 'login'), 0o755);
    await secrets.get('a');
    expect(JSON.parse(atob(requests[0]!.headers.authorization!.replace('Bearer ', '')))).toEqual({
      apiVersion,
      kind: 'ExecCredential',
      spec: {
        interactive: false,
        cluster: { server: url, 'insecure-skip-tls-verify': true, config: { tenant: 'a' } },
      },
    });
  });

  it.each([
    ['console.log("hunter2")', /Unreachable: the credential plugin gave no JSON$/],
    ['console.log(`{"a":"hunter2"}`)', /neither a token nor a certificate with its key$/],
    ['console.error("log in"); process.exit(1, "hunter2")', /plugin \S+ failed: log in$/],
  ])('fails without its output or arguments being quoted: %s', async (script, message) => {
    const { secrets } = await scripted(allowAll, plugin(script));
    await expect(secrets.get('a')).rejects.toThrow(message);
  });
});
