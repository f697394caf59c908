// `npm run bench [SCENARIO…]`: measures the built server on loopback, and marks each target.
import { availableParallelism, cpus, loadavg } from 'node:os';
import { Fixture, IMAGE_ENV } from './fixture.ts';
import { cpu } from './scenarios/cpu.ts';
import { diff } from './scenarios/diff.ts';
import { idle } from './scenarios/idle.ts';
import { inventory } from './scenarios/inventory.ts';
import { kubePools } from './scenarios/kube-pools.ts';
import { kubeUnknown } from './scenarios/kube-unknown.ts';
import { namespaces } from './scenarios/namespaces.ts';
import { nodeBodies } from './scenarios/node-bodies.ts';
import { payloads } from './scenarios/payloads.ts';
import { rotation } from './scenarios/rotation.ts';
import { scale } from './scenarios/scale.ts';
import { storm } from './scenarios/storm.ts';
import { trees } from './scenarios/trees.ts';
import { waiting } from './scenarios/waiting.ts';

const SCENARIOS: Record<string, (fixture: Fixture) => Promise<void>> = {
  cpu,
  storm,
  waiting,
  idle,
  scale,
  payloads,
  'node-bodies': nodeBodies,
  trees,
  diff,
  inventory,
  'kube-pools': kubePools,
  'kube-unknown': kubeUnknown,
  namespaces,
  rotation,
};
const DEADLINE_MS = 30 * 60_000;

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SCENARIOS);
if (!names.every((name) => Object.hasOwn(SCENARIOS, name))) {
  console.error(`Usage: npm run bench [${Object.keys(SCENARIOS).join('] [')}]`);
  process.exit(2);
}

// The servers die with this process.
setTimeout(() => {
  throw new Error(`the benchmark took over ${DEADLINE_MS / 60_000} minutes`);
}, DEADLINE_MS).unref();

const settings = Object.entries(IMAGE_ENV).map((pair) => pair.join('='));
console.log(`Node.js ${process.version}, ${availableParallelism()} × ${cpus()[0]?.model}`);
console.log(`Load average ${loadavg()[0]}; Pilotlight has ${settings.join(' ')}`);

for (const name of names) {
  console.log(`\n== ${name}`);
  const fixture = await Fixture.open();
  try {
    await SCENARIOS[name](fixture);
  } finally {
    await fixture.close();
  }
}
