import { describe, expect, it } from 'vitest';
import { diagnose } from '../../../../src/renderers/pod/failures/pod-status.ts';
import { exitError } from '../../../../src/renderers/pod/failures/exit-error.ts';
import type { Pod } from '../../../../src/renderers/pod/spec/pod-spec.ts';

const IMAGE = 'a.test/forbidden:401';
const DONE = { terminated: { exitCode: 0 } };
const STEPS = [
  { name: 'feature-gates', image: IMAGE },
  { name: 'machine-config-controller', image: 'mco' },
  { name: 'machine-config-server', image: 'mco' },
];

function verdict(states: object[], status: object = {}, metadata: object = {}) {
  const statuses = states.map((state, at) => ({ name: STEPS[at]?.name, state }));
  const diagnosis = diagnose({
    metadata,
    spec: {
      nodeName: 'node',
      activeDeadlineSeconds: 90,
      initContainers: STEPS.slice(0, 2),
      containers: STEPS.slice(2),
    },
    status: {
      initContainerStatuses: statuses.slice(0, 2),
      containerStatuses: statuses.slice(2),
      ...status,
    },
  } as Pod);
  if (diagnosis.kind === 'failed') return `${diagnosis.error.code}: ${diagnosis.error.message}`;
  return diagnosis.kind === 'exited' ? `${diagnosis.step} exited` : diagnosis.stage.name;
}

const pullFailure = (message: string, reason = 'ErrImagePull') =>
  verdict([{ waiting: { reason, message } }]);

describe('the status of a pod', () => {
  const initializing = { waiting: { reason: 'PodInitializing' } };
  it.each([
    ['pulling', []],
    ['feature-gates', [{ running: {} }]],
    ['pulling', [DONE, initializing]],
    ['fetch', [DONE, DONE, initializing]],
    ['machine-config-controller exited', [DONE, { terminated: { exitCode: 255 } }]],
    ['machine-config-server exited', [DONE, DONE, DONE]],
    ['StepFailed: step feature-gates ran out of memory', [{ terminated: { reason: 'OOMKilled' } }]],
    [
      'StepFailed: step feature-gates could not start: no sh',
      [{ terminated: { reason: 'StartError', message: 'no sh' } }],
    ],
  ])('means %s', (expected, states) => {
    expect(verdict(states)).toBe(expected);
  });

  it.each([
    'pulling from host a.test failed with status code [manifests 1]: 401 Unauthorized',
    'pull access denied, repository does not exist: authorization failed: no basic auth credentials',
    'reading manifest 1 in a.test/b: unauthorized: access to the requested resource is not authorized',
    'unable to retrieve auth token: invalid username/password',
  ])('is a denied pull for %j', (message) => {
    expect(pullFailure(message)).toBe(
      `ImagePullDenied: the registry refused Secret pull-secret for image ${IMAGE}: ${message}`,
    );
  });

  it.each([
    `${IMAGE}: not found`,
    'lookup a.test: no such host',
    'manifest unknown',
    'Proxy Authentication Required',
  ])('is a failed pull for %j', (message) => {
    expect(pullFailure(message)).toBe(`ImagePullFailed: cannot pull image ${IMAGE}: ${message}`);
  });

  it("keeps the root cause at the end of a long pull error, and no proxy's login", () => {
    const message = pullFailure(`${'wrapped: '.repeat(100)}via http://a:hunter2@proxy.test: x509`);
    expect(message).toMatch(/ … .*via http:\/\/proxy.test: x509$/);
  });

  it('words one failed pull the same, whatever the port or the back-off', () => {
    const cause = (port: number) => `read udp 10.0.0.1:${port}->10.0.0.2:53: refused`;
    expect(
      pullFailure(
        `Back-off pulling image "${IMAGE}": ErrImagePull: ${cause(1)}`,
        'ImagePullBackOff',
      ),
    ).toBe(pullFailure(cause(2)));
  });

  it('is still pulling when the kubelet only paces itself', () => {
    expect(pullFailure('pull QPS exceeded')).toBe('pulling');
  });

  it('is still pulling during a back-off that gives no cause', () => {
    expect(pullFailure(`Back-off pulling image "${IMAGE}"`, 'ImagePullBackOff')).toBe('pulling');
  });

  it.each([
    ['context deadline exceeded', 'feature-gates'],
    ['error reserving ctr name k8s_a for id 1: name is reserved', 'feature-gates'],
    ['no sh', 'StepFailed: step feature-gates could not start: no sh'],
  ])('with a container that is not created for %j means %s', (message, expected) => {
    expect(verdict([{ waiting: { reason: 'CreateContainerError', message } }])).toBe(expected);
  });

  it('does not wait for sidecars that admission has added', () => {
    const running = (name: string) => ({ name, state: { running: {} } });
    const pod = {
      metadata: {},
      spec: {
        nodeName: 'node',
        initContainers: [{ name: 'mesh', restartPolicy: 'Always' }],
        containers: [{ name: 'lookup' }, { name: 'agent' }],
      },
      status: {
        initContainerStatuses: [running('mesh')],
        containerStatuses: [{ name: 'lookup', state: DONE }, running('agent')],
      },
    };
    expect(diagnose(pod as Pod)).toMatchObject({ kind: 'exited', step: 'lookup', exitCode: 0 });
  });

  const killed = [{ terminated: { exitCode: 137 } }];
  const condition = (type: string, status: string, reason?: string) => ({ type, status, reason });
  it.each([
    [{ phase: 'Failed', reason: 'Evicted', message: 'low on disk' }, /^PodLost.*low on disk/],
    [{ conditions: [condition('DisruptionTarget', 'True', 'Preemption')] }, /^PodLost.*Preemption/],
    [
      { conditions: [condition('Ready', 'False'), condition('ContainersReady', 'True')] },
      /^PodLost.*node/,
    ],
    [{ phase: 'Failed', reason: 'OutOfcpu', message: 'no cpu' }, /^Unschedulable.*no cpu/],
    [{ phase: 'Failed', reason: 'DeadlineExceeded' }, /^Timeout.*step feature-gates.* 1m30s/],
  ])('does not blame the step that was killed by %j', (status, expected) => {
    expect(verdict(killed, status)).toMatch(expected);
  });

  it('does not blame the step that was killed by a deletion', () => {
    expect(verdict(killed, {}, { deletionTimestamp: 'now' })).toBe('PodLost: the pod was deleted');
  });
});

it.each([
  ['machine-config-controller', 255, 'path not absolute', 'InvalidConfig'],
  [
    'machine-config-controller',
    255,
    'invalid ignition V3 config found: timeout.service',
    'InvalidConfig',
  ],
  ['machine-config-controller', 255, 'error inspecting available OSImageStreams', 'StepFailed'],
  ['machine-config-controller', 255, 'x509: certificate has expired', 'StepFailed'],
  ['machine-config-controller', 255, 'invalid format for source ""', 'InvalidConfig'],
  ['machine-config-controller', 255, 'KubeletConfig could not be unmarshalled', 'InvalidConfig'],
  ['machine-config-controller', 255, 'invalid LogLevel "loud"', 'InvalidConfig'],
  ['machine-config-controller', 255, '', 'StepFailed'],
  ['machine-config-controller', 2, 'panic: nil map', 'StepFailed'],
  ['machine-config-operator', 255, 'Failed to find pod in image references', 'StepFailed'],
])('an exit of %s with %i and %j is %s', (step, exitCode, cause, code) => {
  expect(exitError(step, exitCode, cause)).toMatchObject({
    code,
    permanent: code === 'InvalidConfig',
  });
});

// The controllers of 4.14 and of the main branch both end with these lines.
it.each([
  'error parsing "/work/mcc/custom.yaml" [1] manifest: json: cannot unmarshal string',
  'parsing Ignition config failed: unknown version. Supported spec versions: 2.2,3.0',
  'parsing Ignition config spec v3 failed with error: config is not valid',
  'kernelType=odd is invalid',
  'KubeletConfig could not be unmarshalled, err: json: cannot unmarshal string',
  'KubeletConfiguration: clusterDomain is not allowed to be set, but contains: x',
  'invalid LogLevel "loud", must be one of error, fatal, panic, warn, info, debug, or trace',
])('blames the config for %j', (line) => {
  expect(exitError('machine-config-controller', 255, line)).toMatchObject({
    code: 'InvalidConfig',
    permanent: true,
  });
});

it('retries soon after a fatal line that is not known to be about the config', () => {
  expect(exitError('machine-config-controller', 255, 'unexpected EOF').permanent).toBe(false);
});

it('blames memory, and not the last log line, for a step that was killed', () => {
  expect(exitError('machine-config-controller', 137, 'Version: 1').message).toBe(
    'step machine-config-controller was killed, probably for lack of memory',
  );
});
