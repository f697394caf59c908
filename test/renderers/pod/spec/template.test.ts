import { describe, expect, it } from 'vitest';
import { parseTemplate } from '../../../../src/renderers/pod/spec/template.ts';

describe('--pod-template', () => {
  it('may be empty', () => {
    expect(parseTemplate('# nothing yet\n')).toEqual({});
  });

  it('takes a quantity written as a number', () => {
    expect(parseTemplate('resources: {limits: {cpu: 0.5, memory: 1Gi}}')).toEqual({
      resources: { limits: { cpu: '0.5', memory: '1Gi' } },
    });
  });

  it.each([
    ['nodeSelecter: {}', 'nodeSelecter'],
    ['hostNetwork: true', 'hostNetwork'],
    ['tolerations: [{key: a, efect: NoSchedule}]', 'tolerations.0'],
    ['resources: {limits: {memory: 1GB}}', 'resources.limits.memory: not a quantity'],
    ['securityContext: {runAsUser: "7"}', 'securityContext.runAsUser'],
    ['labels: {team: two words}', 'labels.team: not a label value'],
    ['labels: {app.kubernetes.io/component: x}', 'is set by Pilotlight'],
    ['labels: {pilotlight.dev/task: x}', 'is set by Pilotlight'],
    ['labels: {app: ignition-server}', "the server's own traffic"],
    ['env: [{name: A, valeu: b}]', 'env.0'],
    [
      'env: [{name: A, value: b, valueFrom: {fieldRef: {fieldPath: c}}}]',
      'has both value and valueFrom',
    ],
    ['volumes: [{name: a, confgMap: {name: b}}]', 'confgMap'],
    ['volumes: [{name: a}]', 'volumes.0: needs exactly one source'],
    ['volumes: [{name: inputs, emptyDir: {}}]', 'volumes.0.name: is set by Pilotlight'],
    ['volumeMounts: [{name: a, mountPath: /a}]', 'volumeMounts.0.name: is not among the volumes'],
    ['volumeMounts: [{name: a, mountPath: /work/}]', 'mountPath: is set by Pilotlight'],
    ['- a list', 'expected object'],
  ])('refuses %j, and says where', (text, place) => {
    expect(() => parseTemplate(text)).toThrow(place);
  });
});
