import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { checkPayload } from '../../src/ignition/check.ts';
import { lowerPayload } from '../../src/ignition/lower.ts';
import { createAuthority } from '../../src/tls/issue.ts';
import { Child } from '../support/child.ts';
import { bootNode, fetchConfig } from '../support/ignition.ts';
import { findPrograms, programPath } from '../support/programs.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { configs, ORACLE_SPECS, runs, unitTexts, urls } from './arbitraries.ts';
import {
  bytesOf,
  compose,
  dataUrl,
  errorsOf,
  gzipped,
  hashed,
  ignition,
  withFiles,
} from './configs.ts';

const programs = await findPrograms('ignition', 'ignition-validate');
const pem = (await createAuthority()).cert.trim();

/** The errors for what the oracle lets pass. docs/configs.md gives the reason for each. */
const STRICTER = [
  /^(invalid-gzip|hash-mismatch|path-under-file|path-of-unit) /,
  /^empty-header .+\]$/,
  /^required .+(\.target|append\[\d\]\.source|(users|groups|raid|luks)\[\d\]\.name)$/,
];
const unexplained = (errors: string[]) =>
  errors.filter((error) => !STRICTER.some((pattern) => pattern.test(error)));

/** Later clients are stricter than the oracle about brackets in a host. */
const urlsOfEveryClient = urls.filter((url) => !/\/\/[^/?#]*\[/.test(url));

async function validate(dir: string, config: object) {
  writeFiles(dir, { 'config.ign': bytesOf(config) });
  const child = new Child([await programPath('ignition-validate'), join(dir, 'config.ign')]);
  return { accepted: (await child.exited) === 0, output: child.output };
}

/** A config without what the client's cache adds to it or leaves out. */
function normalized(value: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => normalized(item) ?? {});
  if (typeof value !== 'object' || !value) return value;
  const entries = Object.entries(value)
    .filter(([key, field]) => key !== 'version' && !(key === 'number' && field === 0))
    .filter(([key, field]) => !(key === 'config' && typeof field === 'object'))
    .filter(([key, field]) => !(key === 'name' && field === ''))
    .map(([key, field]) => [key, key === 'mode' ? field & 0o777 : normalized(field)])
    .filter(([, field]) => field !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** Fails a run whose cases nearly all went one way, and so compared little. */
function expectBothOutcomes(outcomes: boolean[]) {
  const accepted = outcomes.filter(Boolean).length;
  if (process.env.CASES) console.info(`${accepted} of ${outcomes.length} cases were accepted`);
  expect(Math.min(accepted, outcomes.length - accepted)).toBeGreaterThan(outcomes.length / 10);
}

describe.skipIf(!programs)(
  'against the real client',
  { timeout: 120_000 + runs(0).numRuns * 1000 },
  () => {
    it('merges to what the client merges to, and fails where it fails', async () => {
      const outcomes: boolean[] = [];
      const lists = fc.array(configs({ mistakes: false }), { minLength: 2, maxLength: 4 });
      const property = fc.asyncProperty(lists, fc.boolean(), async (inputs, nested) => {
        const mergeOf = (children: object[]) => {
          const merge = children.map((child, n) => ({
            source: dataUrl(child).replace(';', `;n=${n};`),
          }));
          return ignition({ ignition: { config: { merge } } });
        };
        const children = nested ? [...inputs.slice(0, 1), mergeOf(inputs.slice(1))] : inputs;
        const ours = compose(Object.fromEntries(children.map((child, n) => [`${n}.ign`, child])));
        const theirs = await fetchConfig(mergeOf(children));

        outcomes.push(ours.errors.length === 0);
        if (theirs.code !== 0) expect(ours.errors, theirs.log).not.toEqual([]);
        else if (ours.payload) expect(normalized(ours.config)).toEqual(normalized(theirs.config));
        else expect(unexplained(ours.errors)).toEqual([]);
      });
      await fc.assert(property, runs(100));
      expectBothOutcomes(outcomes);
    });

    it('gives the verdict of ignition-validate', async () => {
      const dir = scratchDir();
      const outcomes: boolean[] = [];
      const property = fc.asyncProperty(configs({ mistakes: true }), async (config) => {
        const { accepted, output } = await validate(dir, config);
        outcomes.push(accepted);
        if (accepted) expect(unexplained(errorsOf(config))).toEqual([]);
        else expect(errorsOf(config), output).not.toEqual([]);
      });
      await fc.assert(property, runs(200));
      expectBothOutcomes(outcomes);
    });

    it.each([
      [
        'URLs',
        urlsOfEveryClient,
        (source: string, n: number) => ({ path: `/${n}`, contents: { source } }),
      ],
      [
        'unit files',
        unitTexts,
        (contents: string, n: number) => ({ name: `${n}.service`, contents }),
      ],
    ])('refuses the same %s as ignition-validate', async (kind, texts, entryOf) => {
      const dir = scratchDir();
      const batches = fc.array(texts, { minLength: 1, maxLength: 60, size: 'max' });
      const property = fc.asyncProperty(batches, async (batch) => {
        const entries = batch.map(entryOf);
        const config =
          kind === 'URLs' ? withFiles(...entries) : ignition({ systemd: { units: entries } });
        const refusedIn = (text: string, pattern: RegExp) =>
          new Set([...text.matchAll(pattern)].map(([, index]) => batch[Number(index)]));
        const { output } = await validate(dir, config);
        expect(refusedIn(errorsOf(config).join(), /\[(\d+)\]/g)).toEqual(
          refusedIn(output, /^error at \$\.\w+\.\w+\.(\d+)/gm),
        );
      });
      await fc.assert(property, runs(30));
    });

    it('lowers a payload only to one that means the same to the client', async () => {
      const outcomes: boolean[] = [];
      const older = fc.constantFrom(...ORACLE_SPECS.slice(0, -1));
      const property = fc.asyncProperty(
        configs({ mistakes: false }),
        older,
        async (config, spec) => {
          const { payload } = compose({ 'a.ign': config, 'b.ign': ignition() });
          fc.pre(payload !== undefined);
          const lowered = lowerPayload(payload, spec).payload;
          outcomes.push(lowered !== undefined);
          if (!lowered) return;
          const [before, after] = [await fetchConfig(payload), await fetchConfig(lowered)];
          const effect = (merged: unknown) =>
            JSON.stringify(normalized(merged) ?? {}).replace(
              /,"(resize":false|shouldExist":true)/g,
              '',
            );
          expect(checkPayload(lowered).summary?.spec).toBe(spec);
          expect(after.code, after.log).toBe(0);
          expect(after.log).not.toMatch(/unused key/i);
          expect(effect(after.config)).toBe(effect(before.config));
        },
      );
      await fc.assert(property, runs(40));
      expectBothOutcomes(outcomes);
    });

    const file = (contents: object) => withFiles({ path: '/a', contents });
    const packed = Buffer.from(gzipped('a').source.split(',')[1], 'base64');
    const gzip = (...parts: Uint8Array[]) =>
      file({ source: dataUrl(Buffer.concat(parts)), compression: 'gzip' });
    const trusting = (bundle: string) =>
      ignition({
        ignition: { security: { tls: { certificateAuthorities: [{ source: dataUrl(bundle) }] } } },
      });
    it.each([
      ['whole gzip data', true, gzip(packed)],
      ['two gzip members', true, gzip(packed, packed)],
      ['bytes after gzip data', false, gzip(packed, Buffer.from('\n'))],
      ['zeros after gzip data', false, gzip(packed, Buffer.alloc(16))],
      ['gzip data that is cut off', false, gzip(packed.subarray(0, -1))],
      ['empty gzip data', false, gzip()],
      [
        'a hash of the decompressed data',
        true,
        file({ ...gzipped('a'), verification: hashed('a') }),
      ],
      [
        'a hash of the compressed data',
        false,
        file({ ...gzipped('a'), verification: hashed(packed) }),
      ],
      [
        'a hash in upper case',
        true,
        file({
          source: 'data:,a',
          verification: { hash: `sha512-${hashed('a').hash.slice(7).toUpperCase()}` },
        }),
      ],
      [
        'a hash that is not hex',
        false,
        file({ source: 'data:,a', verification: { hash: `sha256-${'z'.repeat(64)}` } }),
      ],
      ['a file under a file', false, withFiles({ path: '/a' }, { path: '/a/b' })],
      ['a file in place of the root', false, withFiles({ path: '/' })],
      ['a file name of 255 bytes', true, withFiles({ path: `/${'a'.repeat(255)}` })],
      ['a file name of 256 bytes', false, withFiles({ path: `/${'a'.repeat(256)}` })],
      [
        'a link without a target in spec 3.2',
        false,
        ignition({ storage: { links: [{ path: '/a' }] } }, '3.2.0'),
      ],
      ['a CA that is not PEM', false, trusting('a')],
      ['a CA without a last line break', true, trusting(pem)],
      [
        'CAs with comments and CRLF',
        true,
        trusting(`# a\n${pem}\n\n# b\n${pem}\n`.replaceAll('\n', '\r\n')),
      ],
      ['a blank line after the last CA', false, trusting(`${pem}\n\n`)],
    ])('knows whether a node boots with %s', async (_, boots, config) => {
      const { code, log } = await bootNode(config);
      expect(code === 0, log).toBe(boots);
      expect(errorsOf(config).length === 0).toBe(boots);
    });
  },
);
