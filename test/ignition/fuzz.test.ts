import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { checkPayload } from '../../src/ignition/check.ts';
import { type Finding, formatFinding } from '../../src/ignition/finding.ts';
import { lowerPayload } from '../../src/ignition/lower.ts';
import { overlayPayload } from '../../src/ignition/overlay/merge.ts';
import { clientSpec, SPECS } from '../../src/ignition/spec.ts';
import { configs, runs } from './arbitraries.ts';
import { bytesOf, compose, listed, machineConfig } from './configs.ts';

const FRAGMENTS = [
  ...'{}[]:,"\'\\#&*!|>?%-\n\r\t\0 \u001b\ud800\ufeff',
  ...[
    '\n---\n',
    '<<: ',
    '&a ',
    '*a',
    '%YAML 1.1\n',
    '!!pairs ',
    '!!merge ',
    '!!set ',
    '!!binary ',
    '!!omap ',
    '? ',
    'null',
    '1e999',
    '__proto__',
    '\\u',
  ],
];

const documents = fc
  .oneof(configs({ mistakes: true }), configs({ mistakes: false }))
  .chain((config) =>
    fc.constantFrom(config, machineConfig('a', 'worker', { config }), {
      ...config,
      ignition: { version: '2.4.0' },
    }),
  );
const edits = fc.array(fc.tuple(fc.nat(), fc.nat(3), fc.constantFrom('', ...FRAGMENTS)), {
  maxLength: 3,
});

function damaged(write: (document: object) => string) {
  return fc.tuple(documents, edits).map(([document, changes]) =>
    changes.reduce((text, [position, length, splinter]) => {
      const at = position % (text.length + 1);
      return text.slice(0, at) + splinter + text.slice(at + length);
    }, write(document)),
  );
}

const jsonTexts = fc.oneof(
  damaged((document) => JSON.stringify(document)),
  fc.json(),
);
const anyBytes = fc
  .oneof(
    jsonTexts,
    damaged((document) => stringify(document)),
    fc
      .array(fc.constantFrom('a', 'kind: List', 'items', ...FRAGMENTS), { maxLength: 30 })
      .map((parts) => parts.join('')),
    fc.uint8Array(),
  )
  .map(bytesOf);

function expectVerdict(result: unknown, findings: Finding[]) {
  expect(result === undefined).toBe(listed(findings).length > 0);
  expect(structuredClone(findings)).toEqual(findings);
  expect(findings.map(formatFinding).join()).not.toMatch(/\p{Cc}/u);
}

describe('any input', { timeout: 120_000 + runs(0).numRuns * 100 }, () => {
  it('composes to errors, or to a payload that passes the check and is its own composition', () => {
    const property = fc.property(
      fc.constantFrom('a.ign', 'a.yaml', 'config'),
      anyBytes,
      (name, bytes) => {
        const { payload, spec, findings } = compose({ [name]: bytes });
        expectVerdict(payload, findings);
        if (!payload) return;
        expect(checkPayload(payload).summary?.spec).toBe(spec);
        expect(compose({ 'a.ign': payload }).payload).toEqual(payload);
      },
    );
    fc.assert(property, runs(1000));
  });

  it('gets a verdict from checking, lowering and overlaying', () => {
    const property = fc.property(anyBytes, fc.constantFrom(...SPECS), (bytes, spec) => {
      const checked = checkPayload(bytes);
      expectVerdict(checked.summary, checked.findings);
      for (const { payload, findings } of [
        lowerPayload(bytes, spec),
        overlayPayload(bytes, { hostname: 'a' }),
        overlayPayload(undefined, { config: Buffer.from(bytes).toString() }),
      ]) {
        expectVerdict(payload, findings);
      }
    });
    fc.assert(property, runs(300));
  });

  it('is JSON to us exactly when it is to JSON.parse', () => {
    const property = fc.property(jsonTexts, (text) => {
      const parsing = expect(() => JSON.parse(text));
      const isRefused = checkPayload(bytesOf(text)).findings.some(
        ({ code }) => code === 'invalid-json',
      );
      (isRefused ? parsing : parsing.not).toThrow();
    });
    fc.assert(property, runs(500));
  });

  it('in Accept and User-Agent gives a known answer', () => {
    const pieces = fc.constantFrom(
      'application/vnd.coreos.ignition+json',
      ';version=',
      '3.2.0',
      '2.2.0',
      '9',
      '.',
      ';',
      '=',
      '-experimental',
      ...FRAGMENTS,
    );
    const headers = fc.oneof(
      fc.array(pieces).map((parts) => parts.join('')),
      fc.string({ unit: 'binary' }),
    );
    const property = fc.property(headers, headers, (accept, userAgent) => {
      expect([...SPECS, 'any', 'none']).toContain(clientSpec(accept, userAgent));
    });
    fc.assert(property, runs(1000));
  });
});
