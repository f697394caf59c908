import { expect, test } from 'vitest';
import { userData } from '../../src/ignition/user-data.ts';
import { runCli } from '../support/cli.ts';
import { saying } from '../support/configs.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { startUpstream } from '../support/upstream.ts';
import { newLongChain } from '../tls/pki.ts';

test.each(['intermediate', 'leaf'] as const)(
  'commands trust a CA file with only the %s',
  async (part) => {
    const chain = await newLongChain();
    const { url, requests } = await startUpstream((_, response) => response.end(saying('hello')), {
      tls: chain.pair,
    });
    const cwd = writeFiles(scratchDir(), {
      'ca.crt': chain[part],
      token: 'secret',
      'user-data.json': JSON.stringify(userData({ url, token: 'secret', ca: chain[part] })),
    });

    const flags = ['--server', url, '--server-ca-file', 'ca.crt', '--admin-token-file', 'token'];
    await runCli(['status', ...flags], { cwd });
    expect(requests[0]?.headers.authorization).toBe('Bearer secret');
    const doctor = await runCli(['doctor', 'user-data.json'], { cwd });
    expect(doctor.stdout).toContain('the certificate is trusted');
  },
);
