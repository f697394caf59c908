import { resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { type Finding, formatFinding } from '../../ignition/finding.ts';
import { text, toggle } from '../../settings/values.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import {
  composeFiles,
  CONFIG_FLAGS,
  type ConfigSettings,
  looksLikePool,
  poolsIn,
  readConfigFiles,
  type Target,
  targetsOf,
} from '../config-paths.ts';
import { loadInventory, MACHINES_FLAG } from '../inventory.ts';
import { checkManifests } from '../manifests/check.ts';
import { targetsWithManifests } from '../manifests/folders.ts';
import { SEALED } from '../manifests/includes.ts';
import { JSON_FLAG, print } from '../output.ts';
import { checkFolders, withFolderForInventory, withoutInventory } from '../validate-pools.ts';

export const command: CommandSpec = defineCommand({
  usage: 'validate [path...]',
  summary: 'List the errors and warnings of pools, config files or Kubernetes manifests',
  examples: ['--strict pools', 'pools/worker', '- < manifests.yaml'],
  flags: {
    strict: toggle('Fail on warnings too'),
    pools: {
      value: 'DIR',
      help: 'With no path, check each subfolder of DIR as a pool',
      parse: text,
    },
    ...MACHINES_FLAG,
    ...CONFIG_FLAGS,
    ...JSON_FLAG,
  },
  async run(settings, ...paths) {
    const { pools } = settings;
    const named = await (paths.length === 0 && pools
      ? targetsOf([pools])
      : targetsWithManifests(withFolderForInventory(paths)));
    const expanded = await expandPoolsFolder(named, pools, settings);
    const targets = withoutInventory(expanded);
    const folders = targets.flatMap((one) => ('folder' in one ? one.folder : []));
    const files = targets.find((one) => 'files' in one);
    const isWhole = expanded !== named || !isDeepStrictEqual(targets, named);
    const all = [
      ...(await checkFolders(folders, isWhole, settings)),
      ...(files ? await checkFiles(files, settings) : []),
    ];
    // A file that several pools include has its findings listed once.
    const findings = [...new Map(all.map((one) => [formatFinding(one), one])).values()];
    // No edit could take away the warning that only a server can read a url, a pod or a sealed Secret.
    const fails = ({ severity, code }: Finding) =>
      severity === 'error' || (settings.strict && code !== 'not-merged' && code !== SEALED);
    const valid = !findings.some(fails);
    const summary = `${valid ? 'Valid' : 'Not valid'}: ${summarize(findings)}`;
    if (settings.json) print(JSON.stringify({ valid, findings }));
    else for (const line of [...findings.map(formatFinding), summary]) print(line);
    return valid ? 0 : 1;
  },
});

/**
 * Replaces a folder of pools with those pools. Among several folders, as in `pools/*`, one without
 * configs is a broken pool, so only a lone folder is recognised by its contents.
 */
async function expandPoolsFolder(
  targets: Target[],
  poolsDir: string | undefined,
  settings: ConfigSettings,
): Promise<Target[]> {
  const [folder, ...others] = targets.flatMap((one) => ('folder' in one ? one.folder : []));
  if (folder === undefined || others.length > 0) return targets;
  const isNamed = poolsDir !== undefined && resolve(poolsDir) === resolve(folder);
  if (!isNamed && (await looksLikePool(folder))) return targets;
  const pools = await poolsIn(folder, settings);
  if (pools.length === 0) return targets;
  return [...pools.map((pool) => ({ folder: pool })), ...targets.filter((one) => 'files' in one)];
}

/** Checks each pool among the manifests by itself, and merges all other configs as one pool. */
async function checkFiles(
  { files: paths, inventoryFolder }: Extract<Target, { files: string[] }>,
  settings: ConfigSettings & { machines: string | undefined },
): Promise<Finding[]> {
  const inventory = await loadInventory({ machines: settings.machines, pools: inventoryFolder });
  const { files, failures } = await readConfigFiles(paths);
  const {
    findings: ofPools,
    read,
    configs,
  } = await checkManifests(files, inventory, settings.roles);
  const { findings } = await composeFiles(configs, failures, settings);
  const ofInventory = inventory?.findings ?? [];
  if (read.length === 0) return [...findings, ...ofInventory];
  // Manifests are full of objects that are not configs, and a pool's Secret wraps one.
  const isExpected = ({ code, file = '' }: Finding) =>
    code === 'wrapped-config' ? read.includes(file) : ['kind-ignored', 'no-config'].includes(code);
  return [...ofPools, ...ofInventory, ...findings.filter((finding) => !isExpected(finding))];
}

function summarize(findings: Finding[]): string {
  const counts = ['error', 'warning'].map((word) => {
    const listed = findings.filter(({ severity }) => severity === word);
    const isTruncated = listed.some(({ code }) => code === 'more-findings');
    if (isTruncated) return `many ${word}s`;
    return `${listed.length} ${word}${listed.length === 1 ? '' : 's'}`;
  });
  return counts.join(', ');
}
