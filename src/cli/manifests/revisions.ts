// Renders IgnitionPools as one side of `diff --local`.
import { sampleCheckInFor } from '../../check-in/unit.ts';
import { secretSubjectsOf } from '../../diff/revisions.ts';
import type { Inventory } from '../../machines/inventory/inventory.ts';
import { templatesOfSource } from '../../pools/templates.ts';
import type { LocalRevision } from '../local-revisions.ts';
import type { ManifestPool } from './ignition-pool.ts';
import { withoutHash } from './includes.ts';
import type { ManifestSet } from './manifest-set.ts';
import { textsAt } from './objects.ts';

/** What these fields do shows in the payload. */
const RENDERED_FIELDS = ['include', 'config', 'roles'];

export async function revisionOfPool(
  pool: ManifestPool,
  set: ManifestSet,
  inventory: Inventory | undefined,
  roles: string[] | undefined,
): Promise<LocalRevision> {
  const source = await pool.source();
  const { payload, findings } = pool.compose(source, roles);
  const withoutSecrets = pool.compose(await pool.source({ withSecrets: false }), roles).payload;
  const written = Object.entries(textsAt(pool.object.location.at('spec')));
  const settings = Object.fromEntries(written.filter(([key]) => !RENDERED_FIELDS.includes(key)));
  // Nothing else would show that such an object has been added or removed.
  settings['include (not read)'] = pool.unread.join(', ');
  const templates = source ? templatesOfSource(source).files : [];
  return {
    payload,
    // A generated object gets a new name for every edit, which would make each template a new one.
    templates: templates.map((file) => ({ ...file, name: withoutHash(file.name) })),
    machines: set.machinesOf(pool, inventory),
    settings,
    settingsName: 'spec',
    secretSubjects: secretSubjectsOf(payload, withoutSecrets),
    checkInConfig: source && sampleCheckInFor({ source }),
    findings,
  };
}
