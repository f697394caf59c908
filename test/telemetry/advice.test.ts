import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { FAILURE_ADVICE, failureAdvice, REASON_ADVICE } from '../../src/telemetry/advice.ts';

const page = readFileSync(new URL('../../docs/troubleshooting.md', import.meta.url), 'utf8');

test.each([
  ['Failure codes', FAILURE_ADVICE],
  ['Reasons', REASON_ADVICE],
])('the manual has a row for each of the %s, and no others', (heading, advice) => {
  const section = page.split(/^## /m).find((text) => text.startsWith(`${heading}\n`)) ?? '';
  const names = [...section.matchAll(/^\| `([\w-]+)` +\|/gm)].map(([, name]) => name);
  expect(names.sort()).toEqual(Object.keys(advice).sort());
});

test.each([
  ['merge', 'store', /quota/, false],
  ['pod', 'store', /quota/, false],
  ['merge', 'merge', /names the step/, false],
  ['pod', 'controller', /names the step/, true],
])('a %s pool that failed in stage %s is advised %s', (renderer, stage, text, podTemplate) => {
  const advice = failureAdvice({ key: 'key', code: 'StepFailed', stage, message: '' }, renderer);
  expect(advice).toMatch(text);
  expect(advice.includes('--pod-template')).toBe(podTemplate);
});

test('the manual has the section that each alert links to', () => {
  const alerts = 'NodesWaiting PoolFailed PoolStale WatchLost CertificateExpiring RefusalsRising';
  for (const alert of alerts.split(' ')) expect(page).toContain(`\n### Pilotlight${alert}\n`);
});
