import { PilotlightError } from '../base/errors.ts';

/** Parses an optional argument that names a revision. */
export function parseRevision(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  const message = `${JSON.stringify(text)} is no revision number; "pilotlight pool history" lists them`;
  throw new PilotlightError('BadSetting', message);
}
