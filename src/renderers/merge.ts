import { asBuffer, type ConfigEngine, errorLine, warningLines } from '../ignition/engine.ts';
import { mayNameRole } from '../ignition/folder.ts';
import type { MergeSource } from '../pools/source.ts';
import { type Renderer, RenderError, renderKey } from '../render/renderer.ts';

export const REVISION = 'merge 1';

/** Merges Ignition configs and MachineConfigs in this process. */
export function mergeRenderer(engine: Pick<ConfigEngine, 'composePayload'>): Renderer<MergeSource> {
  return {
    plan({ files, roles, folderName }) {
      // The folder's name is left out unless it selects a role, so equal folders share a render.
      const named = folderName !== undefined && mayNameRole(files, folderName);
      const options = { roles, folderName: named ? folderName : undefined };
      const contents = files.flatMap(({ name, bytes }) => [name, bytes]);
      return {
        key: renderKey(REVISION, JSON.stringify(options), ...contents),
        cost: 'local',
        async *render(signal) {
          yield { name: 'merge' };
          const { payload, findings } = await engine.composePayload(files, options, signal);
          if (!payload) {
            throw new RenderError('InvalidConfig', errorLine(findings), { permanent: true });
          }
          return { bytes: asBuffer(payload), warnings: warningLines(findings) };
        },
      };
    },
  };
}
