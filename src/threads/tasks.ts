/** The tasks that a worker thread can run. Each task's code is loaded there, on first use. */
export const TASKS = {
  composePayload: async () => (await import('../ignition/compose.ts')).composePayload,
  inspectFile: async () => (await import('../ignition/inspect.ts')).inspectFile,
  checkPayload: async () => (await import('../ignition/check.ts')).checkPayload,
  lowerPayload: async () => (await import('../ignition/lower.ts')).lowerPayload,
  overlayPayload: async () => (await import('../ignition/overlay/merge.ts')).overlayPayload,
  indexPayload: async () => (await import('../ignition/overlay/payload-index.ts')).indexPayload,
  checkNodes: async () => (await import('../ignition/overlay/check-nodes.ts')).checkNodes,
  diffRevisions: async () => (await import('../diff/revisions.ts')).diffRevisions,
  parseInventory: async () => (await import('../machines/inventory/parse.ts')).parseInventory,
  createAuthority: async () => (await import('../tls/issue.ts')).createAuthority,
  issueServingCertificate: async () => (await import('../tls/issue.ts')).issueServingCertificate,
} satisfies Record<string, () => Promise<unknown>>;

export type Tasks = { [Name in keyof typeof TASKS]: Awaited<ReturnType<(typeof TASKS)[Name]>> };

export interface TaskRequest {
  name: keyof Tasks;
  args: unknown[];
}

export type TaskReply = { result: unknown } | { error: string };
