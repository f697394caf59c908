import { checkPayload } from '../../src/ignition/check.ts';
import { composePayload } from '../../src/ignition/compose.ts';
import type { ConfigEngine } from '../../src/ignition/engine.ts';
import { lowerPayload } from '../../src/ignition/lower.ts';
import { checkNodes } from '../../src/ignition/overlay/check-nodes.ts';
import { overlayPayload } from '../../src/ignition/overlay/merge.ts';
import { indexPayload } from '../../src/ignition/overlay/payload-index.ts';

/** The real config engine, on the test's own thread. */
export const engine: ConfigEngine = {
  composePayload: async (...args) => composePayload(...args),
  checkPayload: async (...args) => checkPayload(...args),
  lowerPayload: async (...args) => lowerPayload(...args),
  overlayPayload: async (...args) => overlayPayload(...args),
  indexPayload: async (...args) => indexPayload(...args),
  checkNodes: async (...args) => checkNodes(...args),
};
