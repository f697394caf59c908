import { parse } from 'yaml';
import * as z from 'zod';
import { PREFIX } from '../../kube/objects.ts';
import { POD_LABELS } from './labels.ts';

const NAME = '[A-Za-z0-9]([\\w.-]{0,61}[A-Za-z0-9])?';
const DOMAIN = '[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?';

const labelKey = z.string().regex(new RegExp(`^(${DOMAIN}/)?${NAME}$`), 'not a label name');
const labelValue = z.string().regex(new RegExp(`^(${NAME})?$`), 'not a label value');
const id = z.int().min(0);
const quantity = z
  .union([z.string(), z.number().transform(String)])
  .pipe(z.string().regex(/^(\d+\.?\d*|\.\d+)([KMGTPE]i|[mkMGTPE]|[eE]\d+)?$/, 'not a quantity'));
const amounts = z.partialRecord(z.enum(['cpu', 'memory', 'ephemeral-storage']), quantity);
const profile = z.strictObject({
  type: z.enum(['RuntimeDefault', 'Localhost', 'Unconfined']),
  localhostProfile: z.string().optional(),
});

const labels = z.record(labelKey, labelValue).superRefine((given, context) => {
  for (const [key, value] of Object.entries(given)) {
    const refuse = (message: string) => context.addIssue({ code: 'custom', path: [key], message });
    if (Object.hasOwn(POD_LABELS, key) || key.startsWith(PREFIX)) refuse('is set by Pilotlight');
    if (key === 'app' && value === 'ignition-server') refuse("would draw the server's own traffic");
  }
});

const toleration = z.strictObject({
  key: labelKey.or(z.literal('')),
  operator: z.enum(['Equal', 'Exists']),
  value: labelValue,
  effect: z.enum(['', 'NoSchedule', 'PreferNoSchedule', 'NoExecute']),
  tolerationSeconds: z.int(),
});

const securityContext = z.strictObject({
  runAsUser: id,
  runAsGroup: id,
  runAsNonRoot: z.boolean(),
  fsGroup: id,
  fsGroupChangePolicy: z.enum(['Always', 'OnRootMismatch']),
  supplementalGroups: z.array(id),
  seLinuxOptions: z.partialRecord(z.enum(['user', 'role', 'type', 'level']), z.string()),
  seccompProfile: profile,
  appArmorProfile: profile,
});

const schema = z
  .strictObject({
    labels,
    nodeSelector: z.record(labelKey, labelValue),
    tolerations: z.array(toleration.partial()),
    priorityClassName: z.string().regex(new RegExp(`^(${DOMAIN})?$`), 'not a name'),
    resources: z.strictObject({ requests: amounts, limits: amounts }).partial(),
    securityContext: securityContext.partial(),
  })
  .partial();

/** What `--pod-template` adds to every pod. */
export type PodTemplate = z.infer<typeof schema>;

/** Throws one line that lists every mistake. The API server would drop a misspelt key unsaid. */
export function parseTemplate(text: string): PodTemplate {
  const { data, error } = schema.safeParse(parse(text, { prettyErrors: false }) ?? {});
  if (data) return data;
  const lines = error.issues.map(({ path, message }) =>
    path.length > 0 ? `${path.join('.')}: ${message}` : message,
  );
  throw new Error(lines.join('; '));
}
