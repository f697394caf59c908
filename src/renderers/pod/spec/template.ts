import { posix } from 'node:path';
import { parse } from 'yaml';
import * as z from 'zod';
import { PREFIX } from '../../../kube/objects.ts';
import { POD_LABELS } from './labels.ts';
import { INPUTS_DIR, TMP_DIR, WORK_DIR } from './steps.ts';

const RESERVED = 'is set by Pilotlight';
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
    if (Object.hasOwn(POD_LABELS, key) || key.startsWith(PREFIX)) refuse(RESERVED);
    if (key === 'app' && value === 'ignition-server')
      refuse("would make render pods receive the server's own traffic");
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

const optional = z.boolean().optional();
const keyRef = z.strictObject({ name: z.string(), key: z.string(), optional });
/** The fields of a rarely used source are left for the API server to check. */
const otherSource = z.record(z.string(), z.unknown());

const variable = z
  .strictObject({
    name: z.string().regex(/^[A-Za-z_][\w.-]*$/, 'not a variable name'),
    value: z.string().optional(),
    valueFrom: z
      .strictObject({
        secretKeyRef: keyRef,
        configMapKeyRef: keyRef,
        fieldRef: z.looseObject({ fieldPath: z.string() }),
        resourceFieldRef: z.looseObject({ resource: z.string() }),
      })
      .partial()
      .optional(),
  })
  .refine(({ value, valueFrom }) => !(value && valueFrom), 'has both value and valueFrom');

const keysAsFiles = {
  items: z
    .array(z.strictObject({ key: z.string(), path: z.string(), mode: id.optional() }))
    .optional(),
  defaultMode: id.optional(),
  optional,
};

const volume = z
  .strictObject({
    configMap: z.strictObject({ name: z.string(), ...keysAsFiles }),
    secret: z.strictObject({ secretName: z.string(), ...keysAsFiles }),
    projected: otherSource,
    downwardAPI: otherSource,
    emptyDir: otherSource,
    persistentVolumeClaim: z.looseObject({ claimName: z.string() }),
    ephemeral: otherSource,
    csi: z.looseObject({ driver: z.string() }),
    hostPath: z.looseObject({ path: z.string() }),
  })
  .partial()
  .extend({
    name: z.string().refine((name) => !['work', 'tmp', 'inputs'].includes(name), RESERVED),
  })
  .refine(
    (given) => Object.keys(given).length === 2,
    'needs exactly one source, such as configMap',
  );

const volumeMount = z.strictObject({
  name: z.string(),
  mountPath: z
    .string()
    .startsWith('/', 'not an absolute path')
    .refine((path) => ![INPUTS_DIR, WORK_DIR, TMP_DIR].includes(posix.resolve(path)), RESERVED),
  subPath: z.string().optional(),
  readOnly: z.boolean().optional(),
});

const schema = z
  .strictObject({
    labels,
    nodeSelector: z.record(labelKey, labelValue),
    tolerations: z.array(toleration.partial()),
    priorityClassName: z.string().regex(new RegExp(`^(${DOMAIN})?$`), 'not a name'),
    resources: z.strictObject({ requests: amounts, limits: amounts }).partial(),
    securityContext: securityContext.partial(),
    env: z.array(variable),
    volumes: z.array(volume),
    volumeMounts: z.array(volumeMount),
  })
  .partial()
  .superRefine(({ volumes = [], volumeMounts = [] }, context) => {
    for (const [index, mount] of volumeMounts.entries()) {
      if (volumes.some(({ name }) => name === mount.name)) continue;
      const path = ['volumeMounts', index, 'name'];
      context.addIssue({ code: 'custom', path, message: 'is not among the volumes' });
    }
  });

/** What `--pod-template` adds to every pod. */
export type PodTemplate = z.infer<typeof schema>;

/** Throws one line that lists every mistake. The API server would silently drop a misspelt key. */
export function parseTemplate(text: string): PodTemplate {
  const { data, error } = schema.safeParse(parse(text, { prettyErrors: false }) ?? {});
  if (data) return data;
  const lines = error.issues.map(({ path, message }) =>
    path.length > 0 ? `${path.join('.')}: ${message}` : message,
  );
  throw new Error(lines.join('; '));
}
