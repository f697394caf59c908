import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { compose, ignition, machineConfig } from '../configs.ts';

const inner = machineConfig('a', 'worker', { kernelArguments: ['a'] });
const reference = { kind: 'MachineConfig', name: 'a' };
const findingsOf = (document: object) => compose({ a: document, b: ignition() }).findings;

it.each([
  { kind: 'Template', objects: [inner] },
  { kind: 'Policy', spec: { templates: [{ objectDefinition: { spec: { a: [inner] } } }] } },
  { kind: 'ConfigurationPolicy', spec: { 'object-templates-raw': stringify([{ a: inner }]) } },
  { kind: 'ConfigMap', data: { 'any.json': JSON.stringify(inner) } },
  { kind: 'Secret', data: { a: Buffer.from(stringify(inner)).toString('base64') } },
])('refuses a $kind that wraps a MachineConfig', (document) => {
  const message = expect.stringContaining(`${document.kind} holds a MachineConfig`);
  expect(findingsOf(document)).toMatchObject([{ severity: 'error', message }]);
});

it.each([
  { kind: 'MachineConfigPool', spec: { configuration: { source: [reference] } } },
  { kind: 'Application', metadata: { annotations: { applied: JSON.stringify(inner) } } },
  { kind: 'ConfigMap', data: { pool: 'kind: MachineConfigPool\nspec: {}' } },
])('only warns of a $kind that mentions one', (document) => {
  expect(findingsOf(document)).toMatchObject([{ severity: 'warning', code: 'kind-ignored' }]);
});
