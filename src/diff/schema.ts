import * as z from 'zod';

export const CHANGE_KINDS = [
  'file',
  'directory',
  'link',
  'unit',
  'user',
  'group',
  'disk',
  'raid',
  'luks',
  'filesystem',
  'section',
  'template',
  'machine',
  'settings',
] as const;
export type ChangeKind = (typeof CHANGE_KINDS)[number];

const dataSchema = z.object({
  bytes: z.number(),
  digest: z.string().describe('The SHA-256 of the decoded data.'),
});

const fieldChangeSchema = z.object({
  path: z.string().describe('Such as `mode` or `dropins[10-env.conf].contents`.'),
  action: z.enum(['added', 'removed', 'changed', 'reordered']),
  from: z.string().optional().describe('The old value. A mode is in octal.'),
  to: z.string().optional(),
  fromData: dataSchema.optional().describe('The old value, where that is text or binary data.'),
  toData: dataSchema.optional(),
  lines: z.array(z.string()).optional().describe('The hunks of a unified diff of the text.'),
  omitted: z
    .enum(['masked', 'binary', 'too-large'])
    .optional()
    .describe('Why there are no lines. A masked field has no value, size or digest either.'),
});
export type FieldChange = z.output<typeof fieldChangeSchema>;

const subjectSchema = z.object({
  kind: z
    .enum(CHANGE_KINDS)
    .describe('A `section` is any other part of a config, and a `machine` is an inventory row.'),
  name: z.string(),
});
export type Subject = z.output<typeof subjectSchema>;

const changeSchema = subjectSchema.extend({
  action: z.enum(['added', 'removed', 'changed']),
  fields: z.array(fieldChangeSchema),
});
export type Change = z.output<typeof changeSchema>;

const machineGroupSchema = z.object({
  machines: z.array(z.string()),
  changes: z.array(changeSchema).describe("These replace the pool's changes of the same subject."),
  overridden: z.array(subjectSchema).describe("The pool's changes that their templates undo."),
  errors: z.array(z.string()).describe('Why the new revision cannot be served to them.'),
});
export type MachineGroup = z.output<typeof machineGroupSchema>;

export const diffSchema = z.object({
  differs: z.boolean().describe('Whether there is any change, for the pool or for a machine.'),
  samePayload: z
    .boolean()
    .describe('Whether the bytes are equal. Another encoding is other bytes, but no change.'),
  changes: z.array(changeSchema).describe('Of the payload, the templates and the inventory.'),
  affected: z.array(z.string()).describe('The machines that get something else.'),
  unaffected: z.array(z.string()),
  machineGroups: z
    .array(machineGroupSchema)
    .describe("Where machines depart from the pool's changes. A machine may be in several groups."),
});
export type Diff = z.output<typeof diffSchema>;

/** `list` names what changed, and holds no value. `masked` has all values but the secret ones. */
export type Detail = 'list' | 'masked' | 'secrets';
