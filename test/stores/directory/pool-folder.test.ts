import { execFileSync } from 'node:child_process';
import { symlinkSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { MAX_CONFIG_BYTES } from '../../../src/ignition/limits.ts';
import { readPoolFolder } from '../../../src/stores/directory/pool-folder.ts';
import { createAuthority } from '../../../src/tls/issue.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';

const folder = (files: Record<string, string | Uint8Array>) =>
  writeFiles(join(scratchDir(), 'worker'), files);

const URL_LINE = 'url: https://me:hunter2@mcs.example.test/config/worker\n';

describe('a folder of configs', () => {
  it('gives its configs in name order, and nothing else', async () => {
    const others = { 'notes.txt': '', '.a.ign': '', 'sub/c.ign': '', 'dir.yaml/d.ign': '' };
    const dir = folder({ 'b.yaml': 'B', 'a.ign': 'A', ...others });
    symlinkSync('nowhere', join(dir, '.#a.ign'));
    expect(await readPoolFolder(`${dir}/.`)).toEqual({
      kind: 'merge',
      folderName: 'worker',
      findings: ['dir.yaml/d.ign', 'sub/c.ign'].map((file) => expect.objectContaining({ file })),
      files: [
        { name: 'a.ign', bytes: Buffer.from('A'), modifiedAtMs: expect.any(Number) },
        { name: 'b.yaml', bytes: Buffer.from('B'), modifiedAtMs: expect.any(Number) },
      ],
    });
  });

  it.each([
    ['a FIFO', (path: string) => execFileSync('mkfifo', [path]), 'not a regular file'],
    ['a broken symlink', (path: string) => symlinkSync('nowhere', path), 'broken symlink'],
    ['a symlink loop', (path: string) => symlinkSync('b.ign', path), 'too many symbolic links'],
  ])('is invalid if a config is %s', async (_, make, cause) => {
    const dir = folder({ 'a.ign': '{}' });
    make(join(dir, 'b.ign'));
    const message = expect.stringMatching(`^b.ign: .*${cause}`);
    expect(await readPoolFolder(dir)).toEqual({ kind: 'invalid', renderer: 'merge', message });
  });

  it('is invalid if a config is over the limit', async () => {
    const dir = folder({ 'a.ign': '' });
    truncateSync(join(dir, 'a.ign'), MAX_CONFIG_BYTES + 1);
    const message = 'a.ign: 33554433 bytes, over the limit of 32 MiB';
    expect(await readPoolFolder(dir)).toMatchObject({ kind: 'invalid', message });
  });

  it('is invalid if its configs are over the limit together', async () => {
    const dir = folder({ 'a.ign': '', 'b.ign': '', 'c.ign': '{}' });
    for (const name of ['a.ign', 'b.ign']) truncateSync(join(dir, name), MAX_CONFIG_BYTES);
    const { message } = Object(await readPoolFolder(dir));
    expect(message).toBe(
      "c.ign: takes the pool's files to 67108866 bytes, over the limit of 64 MiB",
    );
  });

  it('is invalid if it is not there', async () => {
    const dir = join(scratchDir(), 'gone');
    const message = `${dir}: no such file or directory`;
    expect(await readPoolFolder(dir)).toMatchObject({ kind: 'invalid', message });
  });
});

describe('pool.yaml', () => {
  it.each([
    ['', undefined],
    ['# nothing yet\n', undefined],
    ['roles: [worker, infra]', ['worker', 'infra']],
    [Buffer.from('\ufeffroles: [worker]\r\n', 'utf16le'), ['worker']],
  ])('takes the roles from %j', async (text, roles) => {
    const source = await readPoolFolder(folder({ 'pool.yaml': text }));
    expect(source).toEqual({ kind: 'merge', files: [], folderName: 'worker', roles });
  });

  it('refreshes a URL every five minutes by default', async () => {
    const source = await readPoolFolder(folder({ 'pool.yaml': URL_LINE, 'a.ign': '{}' }));
    expect(source).toEqual({ kind: 'url', url: URL_LINE.slice(5, -1), refreshMs: 300_000 });
  });

  it('reads the CA relative to the folder', async () => {
    const { cert } = await createAuthority();
    const settings = `${URL_LINE}caFile: certs/ca.crt\nrefreshEvery: 1m30s`;
    const source = await readPoolFolder(folder({ 'pool.yaml': settings, 'certs/ca.crt': cert }));
    expect(source).toMatchObject({ kind: 'url', ca: cert, refreshMs: 90_000 });
  });

  it.each([
    ['\nrole: [worker]', 'merge', 'pool.yaml:2:1: unknown key "role"; the keys are roles, url,'],
    ['__proto__: {}', 'merge', 'pool.yaml:1:1: unknown key'],
    ['https://me:hunter2@host: 1', 'merge', 'pool.yaml:1:1: unknown key;'],
    ['roles: worker', 'merge', 'pool.yaml:1:1: roles must be a list'],
    ['roles: []', 'merge', 'pool.yaml:1:1: roles must be a list'],
    ['roles: [1]', 'merge', 'pool.yaml:1:1: roles must be a list'],
    ['roles: *hunter2', 'merge', 'not valid YAML'],
    ['roles: [a]\n---\nroles: [b]', 'merge', 'pool.yaml:2:1: not valid YAML (multiple docs)'],
    ['url:https://me:hunter2@host', 'merge', 'pool.yaml:1:1: must hold "key: value" lines'],
    ['refreshEvery: 5m', 'merge', 'pool.yaml:1:1: refreshEvery needs url'],
    ['url:', 'url', 'pool.yaml:1:1: url must be an http'],
    ['url: ftp://me:hunter2@host', 'url', 'pool.yaml:1:1: url must be an http'],
    ['url: "https://me:hunter2@host', 'url', 'not valid YAML'],
    [URL_LINE + URL_LINE, 'url', 'pool.yaml:2:1: not valid YAML (duplicate key)'],
    [`${URL_LINE}roles: [a]`, 'url', 'pool.yaml:2:1: roles cannot be used together with url'],
    [`${URL_LINE}refreshEvery: 300`, 'url', 'pool.yaml:2:1: refreshEvery must be a duration'],
    [`${URL_LINE}refreshEvery: soon`, 'url', 'pool.yaml:2:1: refreshEvery must be a duration'],
    [`${URL_LINE}refreshEvery: 10ms`, 'url', 'pool.yaml:2:1: refreshEvery must be 1s or more'],
    [`${URL_LINE}caFile: gone.crt`, 'url', 'gone.crt: no such file'],
    [`${URL_LINE}caFile: pool.yaml`, 'url', 'pool.yaml: holds no PEM certificate'],
  ])('refuses %j, and repeats no password', async (text, renderer, cause) => {
    const source = await readPoolFolder(folder({ 'pool.yaml': text }));
    expect(source).toEqual({ kind: 'invalid', renderer, message: expect.stringContaining(cause) });
    expect(JSON.stringify(source)).not.toContain('hunter2');
  });

  it('is not parsed if it is long enough to stall the server', async () => {
    const source = await readPoolFolder(folder({ 'pool.yaml': '#'.repeat(16_385) }));
    const message = 'pool.yaml: 16385 characters, over the limit of 16384';
    expect(source).toMatchObject({ kind: 'invalid', message });
  });

  it('is not overlooked under another spelling', async () => {
    const message = "pool.yml: a pool's settings must be named pool.yaml";
    expect(await readPoolFolder(folder({ 'pool.yml': URL_LINE }))).toMatchObject({ message });
  });
});
