import * as z from 'zod';
import { nodeTokenBody } from './schemas.ts';

const DEFAULT_WINDOW_SECONDS = 4 * 3600;
const time = z.iso.datetime();

export const allowBody = z.strictObject({
  ttlSeconds: nodeTokenBody.shape.ttlSeconds
    .unwrap()
    .default(DEFAULT_WINDOW_SECONDS)
    .describe('How long the window, and the token that it gives out, last.'),
});

export const windowSchema = z.object({
  openedAt: time,
  expiresAt: time,
  takenBy: z.string().optional().describe('The address that took the user data.'),
  takenAt: time.optional(),
  refused: z
    .object({ address: z.string(), lastSeen: time })
    .optional()
    .describe('The last other address that asked for the user data.'),
});
export type WindowView = z.output<typeof windowSchema>;

export const unknownMachineSchema = z.object({
  mac: z.string().optional(),
  uuid: z.string().optional(),
  address: z.string(),
  lastSeen: time,
});
export type UnknownMachine = z.output<typeof unknownMachineSchema>;
