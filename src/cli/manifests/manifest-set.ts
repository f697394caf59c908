import { PilotlightError } from '../../base/errors.ts';
import type { Finding } from '../../ignition/finding.ts';
import type { ConfigFile } from '../../ignition/folder.ts';
import { textOf } from '../../ignition/syntax/tree.ts';
import type { Inventory } from '../../machines/inventory/inventory.ts';
import { KIND } from '../../pools/ignition-pool/spec.ts';
import type { Machine } from '../../pools/machine.ts';
import { ManifestPool } from './ignition-pool.ts';
import {
  inObject,
  isBareConfig,
  isIgnitionPool,
  type Manifest,
  type ManifestObject,
  mentionsIgnitionPool,
  readManifest,
  warningAt,
} from './objects.ts';
import { isPoolSecret } from './pool-secrets.ts';

const READ_KINDS = [KIND, 'ConfigMap', 'Secret'];

/** Manifests that are applied together, and the IgnitionPools among them. */
export class ManifestSet {
  readonly manifests: Manifest[];
  readonly pools: ManifestPool[];
  /** Warns of each object that a later one replaces, and of a user-data Secret of two pools. */
  readonly repeats: Finding[] = [];

  /** Gives undefined if the files hold no IgnitionPool. */
  static withPools(files: ConfigFile[]): ManifestSet | undefined {
    const set = files.some(mentionsIgnitionPool) ? new ManifestSet(files) : undefined;
    return set?.pools.length ? set : undefined;
  }

  constructor(files: ConfigFile[]) {
    this.manifests = files.map(readManifest);
    const byIdentity = new Map<string, ManifestObject>();
    for (const object of this.manifests.flatMap(({ objects }) => objects)) {
      const { kind = '', namespace, name } = object;
      const identity = JSON.stringify([kind, namespace, name]);
      const earlier = byIdentity.get(identity);
      if (earlier && READ_KINDS.includes(kind)) this.repeats.push(replacedWarning(earlier, object));
      byIdentity.set(identity, object);
    }
    const objects = [...byIdentity.values()];
    this.pools = objects.filter(isIgnitionPool).map((object) => new ManifestPool(object, objects));
    this.repeats.push(...sharedUserDataWarnings(this.pools));
  }

  /** The findings for a command that reads the IgnitionPools alone. */
  get findingsBesidePools(): Finding[] {
    const message = 'is left out, as it is no part of an IgnitionPool';
    const others = this.manifests
      .flatMap(({ objects }) => objects)
      .filter((object) => isBareConfig(object) || isPoolSecret(object));
    return [
      ...this.manifests.flatMap(({ errors }) => errors),
      ...this.repeats,
      ...others.map((object) =>
        inObject(object, warningAt(object.location, 'not-merged', message)),
      ),
    ];
  }

  /**
   * Finds the pools that `NAME` or `NAMESPACE:NAME` can mean. A pool without a namespace may be
   * applied in any.
   */
  named(wanted: string): ManifestPool[] {
    const [name, namespace] = wanted.split(/[:/]/).reverse();
    const namesakes = this.pools.filter(({ object }) => object.name === name);
    const exact = namesakes.filter(({ object }) => object.namespace === namespace);
    return exact.length > 0
      ? exact
      : namesakes.filter(({ object }) => !namespace || !object.namespace);
  }

  /** Gives the one pool of that name, or without a name the only pool. */
  choose(wanted: string | undefined, advice: string): ManifestPool {
    const [pool, ...others] = wanted === undefined ? this.pools : this.named(wanted);
    if (pool && others.length === 0) return pool;
    const all = this.pools.map(({ fullName }) => fullName).join(', ');
    throw pool
      ? new PilotlightError('BadSetting', `the manifests hold the pools ${all}; ${advice}`)
      : new PilotlightError('NotFound', `the manifests hold no pool ${wanted}, only ${all}`);
  }

  machinesOf(pool: ManifestPool, inventory: Inventory | undefined): Machine[] {
    const machines = inventory?.rows.map(({ machine }) => machine) ?? [];
    const names = new Set(machines.map((machine) => machine.pool));
    const own = new Set([...names].filter((name) => this.named(name).includes(pool)));
    return machines.filter((machine) => own.has(machine.pool));
  }
}

function replacedWarning(earlier: ManifestObject, later: ManifestObject): Finding {
  const { file = '', line = 1 } = later.location.locate();
  const message = `is left out, because the one at ${file}:${line} replaces it`;
  return inObject(earlier, warningAt(earlier.location, 'repeated-object', message));
}

/** This is no error, since pools without a namespace may each be applied in another. */
function sharedUserDataWarnings(pools: ManifestPool[]): Finding[] {
  const owners = new Map<string, string>();
  return pools.flatMap(({ object }) => {
    const at = object.location.at('spec', 'userDataSecret');
    if (!at.tree) return [];
    const secret = JSON.stringify([object.namespace, textOf(at.tree)]);
    const owner = owners.get(secret);
    owners.set(secret, object.name);
    if (owner === undefined) return [];
    const message = `pool ${owner} names this Secret too, so only one of them can become Ready`;
    return inObject(object, warningAt(at, 'user-data-conflict', message));
  });
}
