import * as z from 'zod';
import { fetchFields, flag, nodeTokenBody } from './schemas.ts';
import { unknownMachineSchema, windowSchema } from './window-schemas.ts';

export const MACHINE_STATES = ['new', 'allowed', 'fetched', 'booted', 'overdue'] as const;

const machineSchema = z.object({
  name: z.string(),
  pool: z.string(),
  state: z.enum(MACHINE_STATES),
  outdated: z.boolean().describe('Whether it would get other content now than it fetched.'),
  ...fetchFields,
  address: z.string().optional().describe('Where it fetched from.'),
  mac: z.string().optional(),
  uuid: z.string().optional(),
  window: windowSchema.optional().describe('Its install window, while that is open.'),
  error: z.string().optional().describe('Why it cannot be served, and would get 503.'),
  warning: z.string().optional().describe('Why it keeps an earlier row than the one in the file.'),
});
export type MachineView = z.output<typeof machineSchema>;

export const machineListSchema = z.object({
  machines: z.array(machineSchema).describe('In the order of the inventory.'),
  unknown: z.array(unknownMachineSchema).describe('Clients of network boot that are in no row.'),
  missing: z.array(z.string()).describe('Machines that have tokens and have left the inventory.'),
  errors: z.array(z.string()).describe("Why the inventory's latest edit is not in force."),
});
export type MachineList = z.output<typeof machineListSchema>;

export const machineListQuery = z.strictObject({
  pool: z.string().optional(),
  state: z
    .string()
    .transform((text) => text.split(','))
    .pipe(z.array(z.enum(MACHINE_STATES)))
    .optional()
    .describe('Only the machines in one of these states, joined by commas.'),
  outdated: flag.describe('Only the machines that are outdated.'),
});

export const machineTokenBody = nodeTokenBody.pick({ ttlSeconds: true, maxUses: true });
