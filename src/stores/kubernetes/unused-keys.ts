import type { Finding } from '../../ignition/finding.ts';
import { belongsToPool, isTemplateName } from '../../ignition/folder.ts';
import { RECORD_KEY, type Secret, textAt } from './secret.ts';

/** The keys that hold a config or a record, and are either read or written by the server. */
const USED_KEYS = ['config', 'payload', 'message', RECORD_KEY];
const CONFIG_TEXT = /\b(ignition|variant)["']?\s*:|\bkind["']?\s*:\s*["']?MachineConfig\b/;

/** Lists the keys that look as if they held a config, which only `config` may. */
export function unusedConfigKeys(secret: Secret): string[] {
  const holdsConfig = (key: string): boolean =>
    belongsToPool(key) || /^config/i.test(key) || CONFIG_TEXT.test(textAt(secret, key) ?? '');
  const keys = Object.keys(secret.data ?? {}).filter((key) => !isTemplateName(key));
  return keys.filter((key) => !USED_KEYS.includes(key) && holdsConfig(key)).sort();
}

export function unusedKeyWarning(key: string): Finding {
  const message =
    "is left out: a pool's Secret has no include, and only its key `config` is read; " +
    'add this to `config` as a further YAML document';
  return { severity: 'warning', code: 'unused-key', message, file: key };
}
