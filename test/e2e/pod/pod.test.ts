import { afterAll, beforeAll, describe, it, vi } from 'vitest';
import { canStartKubeNode, type KubeNode, startKubeNode } from '../../support/node/kube-node.ts';
import { findPrograms } from '../../support/programs.ts';
import { installRelease } from '../../support/release/release.ts';
import { newControlPlane } from './control-plane.ts';
import { failureScenarios } from './failures.ts';
import { inputScenarios } from './inputs.ts';
import { lifeScenarios } from './lives.ts';
import { lossScenarios } from './losses.ts';
import { registryScenarios } from './registries.ts';
import { renderScenarios } from './renders.ts';
import type { Scenario } from './scenario.ts';

// Most of a render is waiting for the kubelet, so the tests overlap. They are in one file because
// they share one node.
vi.setConfig({ maxConcurrency: 6, testTimeout: 600_000 });

const canRun = (await canStartKubeNode()) && (await findPrograms('ignition'));

describe.skipIf(!canRun)('the pod renderer, on a real node', () => {
  let node: KubeNode;
  let release: string;
  beforeAll(async () => {
    node = await startKubeNode();
    release = await installRelease(node);
  });
  afterAll(() => node?.stop());

  const scenario: Scenario = (title, body) =>
    it.concurrent(title, async ({ expect, onTestFinished }) => {
      await body(await newControlPlane(node, release, onTestFinished), expect);
    });

  // The longest come first.
  lifeScenarios(scenario);
  inputScenarios(scenario);
  lossScenarios(scenario);
  registryScenarios(scenario);
  renderScenarios(scenario);
  failureScenarios(scenario);
});
