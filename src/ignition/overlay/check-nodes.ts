import type { Finding } from '../finding.ts';
import type { ConfigFile } from '../folder.ts';
import { MAX_CONFIG_BYTES } from '../limits.ts';
import { BootTemplate } from '../templates/boot-script.ts';
import { TemplateSet } from '../templates/template-set.ts';
import type { Overlay } from './fragment.ts';
import { overlayPayload } from './merge.ts';
import { indexPayload, type PayloadIndex } from './payload-index.ts';
import { Splice } from './splice.ts';

const MAX_SPLICE_BYTES = MAX_CONFIG_BYTES / 8;

/** Returns the findings about each overlay. The payload and the templates are read once for all. */
export function checkNodes(
  payload: Uint8Array,
  templateFiles: ConfigFile[],
  overlays: Overlay[],
): Finding[][] {
  const templates = new TemplateSet(templateFiles);
  const boot = BootTemplate.among(templateFiles);
  const indexes = new Map<string, PayloadIndex | undefined>();
  return overlays.map((overlay) => {
    const splice = new Splice(overlay, templates, MAX_SPLICE_BYTES);
    const form = { spec: splice.spec, extra: overlay.extra };
    const key = form.spec + (form.extra ?? '');
    if (!indexes.has(key)) indexes.set(key, indexPayload(payload, form));
    const index = indexes.get(key);
    const { findings } =
      (index && splice.apply(index)) ?? overlayPayload(payload, overlay, templateFiles);
    return boot && overlay.machine
      ? [...findings, ...boot.check(overlay.machine.variables)]
      : findings;
  });
}
