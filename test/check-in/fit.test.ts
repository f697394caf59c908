import { expect, it } from 'vitest';
import { describeMisfit } from '../../src/check-in/fit.ts';

const payloadWith = (file: object) =>
  Buffer.from(JSON.stringify({ ignition: { version: '3.2.0' }, storage: { files: [file] } }));

it.each(['/etc/pilotlight/ca.crt', '/etc/pilotlight/check-in.curl'])(
  "refuses to replace a pool's own %s",
  (path) => {
    expect(describeMisfit(payloadWith({ path }), [])).toContain(`a file of its own at ${path}`);
  },
);

it('accepts a payload that only mentions such a path', () => {
  const file = { path: '/etc/note', contents: { source: 'data:,/etc/pilotlight/ca.crt' } };
  expect(describeMisfit(payloadWith(file), [])).toBe('');
});
