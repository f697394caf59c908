import type { Diagnostics, Report } from '../diagnostics.ts';
import { type ConfigFile, isButaneName } from '../folder.ts';
import { CONFIG } from '../schema.ts';
import { SourceLocation } from '../syntax/source-location.ts';
import { childOf } from '../syntax/tree.ts';
import { bootDeviceStorage } from './boot-device.ts';
import type { Context } from './context.ts';
import { decodeButane } from './decode.ts';
import { embedContents } from './embed.ts';
import { encode } from './encode.ts';
import { grubStorage } from './grub.ts';
import type { LocalFiles } from './local-files.ts';
import { mountUnits } from './mount-units.ts';
import { toMachineConfig } from './openshift.ts';
import { checkCoreOsPartitions } from './partitions.ts';
import { checkRestrictions } from './restrictions.ts';
import { specOf } from './specs.ts';
import { embedTrees } from './trees.ts';
import { underlay } from './underlay.ts';

/** An Ignition config or a Kubernetes object with a stray `variant` key is not Butane. */
export function isButane({ tree }: SourceLocation, { name }: Pick<ConfigFile, 'name'>): boolean {
  if (isButaneName(name)) return true;
  const isOther = childOf(tree, 'kind') ?? childOf(childOf(tree, 'ignition'), 'version');
  return childOf(tree, 'variant') !== undefined && !isOther;
}

/**
 * Translates a parsed Butane document to an Ignition config or, for the `openshift` variant, a
 * MachineConfig. Ignition's own rules are left to whoever reads the result, whose locations all
 * lead to the Butane source. Returns undefined after an error. The document is not changed.
 */
export function translateButane(
  document: SourceLocation,
  local: LocalFiles | undefined,
  diagnostics: Diagnostics,
): SourceLocation | undefined {
  const spec = specOf(document, diagnostics);
  if (!spec) return undefined;
  let errors = 0;
  const error: Report['error'] = (...finding) => {
    errors++;
    diagnostics.error(...finding);
  };
  const { warn, budget } = diagnostics;
  const translated = translate(document, { spec, local, budget, error, warn });
  return errors === 0 ? translated : undefined;
}

function translate(document: SourceLocation, context: Context): SourceLocation {
  const butane = decodeButane(document, context);
  embedContents(butane, context);
  embedTrees(butane, context);
  let config = underlay(mountUnits(butane, context), butane);
  config = underlay(bootDeviceStorage(butane, context), config);
  config = underlay(grubStorage(butane, context), config);
  if (context.spec.isCoreOs) checkCoreOsPartitions(config, context);

  const isOpenShift = context.spec.variant === 'openshift';
  const tree = isOpenShift
    ? toMachineConfig(butane, config, context)
    : encode(CONFIG, config, () => document);
  const root = new SourceLocation(document, tree);
  checkRestrictions(isOpenShift ? root.at('spec', 'config') : root, context);
  return root;
}
