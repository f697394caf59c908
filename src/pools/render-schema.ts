import * as z from 'zod';
import { SPECS } from '../ignition/spec.ts';
import type { Render } from './pool.ts';

/** A render as it is stored. A change here is a new format of pool records and of revisions. */
export const renderSchema = z.strictObject({
  key: z.string(),
  digest: z.string().regex(/^[0-9a-f]{64}$/),
  bytes: z.number(),
  spec: z.enum(SPECS),
  hasKernelArguments: z.boolean(),
  renderedAt: z.number(),
  warnings: z.array(z.string()),
} satisfies Record<keyof Render, z.ZodType>);
