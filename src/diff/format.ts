import { printable } from '../base/escape.ts';
import { formatSize } from '../base/size.ts';
import type { Change, Diff, FieldChange, MachineGroup } from './schema.ts';

const NAMES_SHOWN = 20;
const MASK_NOTE = 'Secrets are masked; --show-secrets shows them.';
const OMISSIONS = { masked: 'masked', binary: 'binary', 'too-large': 'too large to show' };

/** Writes a diff for people. No line holds a control character other than a tab. */
export function formatDiff(diff: Diff): string[] {
  if (!diff.differs) {
    return [diff.samePayload ? 'No changes.' : 'No changes: only encoding or order differs.'];
  }
  const all = [diff, ...diff.machineGroups].flatMap(({ changes }) => changes);
  const isMasked = all.some(({ fields }) => fields.some(({ omitted }) => omitted === 'masked'));
  const lines = [
    ...diff.changes.flatMap(changeLines),
    ...diff.machineGroups.flatMap(groupLines),
    '',
    summary(diff),
    ...(isMasked ? [MASK_NOTE] : []),
  ];
  return lines.map((line) => line.split('\t').map(printable).join('\t'));
}

function summary({ changes, affected, unaffected }: Diff): string {
  const count = `${changes.length} change${changes.length === 1 ? '' : 's'}.`;
  const total = affected.length + unaffected.length;
  if (total === 0) return count;
  if (affected.length === 0) return `${count} No machine is affected.`;
  return `${count} Machines affected, ${affected.length} of ${total}: ${nameList(affected)}`;
}

function groupLines({ machines, changes, overridden, errors }: MachineGroup): string[] {
  return [
    '',
    `On ${nameList(machines)}:`,
    ...errors.map((error) => `cannot be served: ${error}`),
    ...overridden.map(({ kind, name }) => `unchanged ${kind} ${name}, as a template sets it`),
    ...changes.flatMap(changeLines),
  ];
}

function changeLines({ action, kind, name, fields }: Change): string[] {
  return [`${action} ${kind} ${name}`, ...fields.flatMap(fieldLines)];
}

/** The lines of a hunk are not indented, so that whatever colours unified diffs colours these. */
function fieldLines(field: FieldChange): string[] {
  const { path, action, lines = [], omitted } = field;
  const from = sideText(field.from, field.fromData, omitted !== undefined);
  const to = sideText(field.to, field.toData, omitted !== undefined);
  const values = [from, to].filter((side) => side !== undefined).join(' -> ');
  const words = [
    action === 'changed' && values ? '' : action,
    values,
    omitted && `(${OMISSIONS[omitted]})`,
  ];
  return [`  ${path || 'value'}: ${words.filter(Boolean).join(' ')}`, ...lines];
}

function sideText(
  value: string | undefined,
  data: FieldChange['toData'],
  withDigest: boolean,
): string | undefined {
  if (data) return `${formatSize(data.bytes)}${withDigest ? ` sha256:${data.digest}` : ''}`;
  return value !== undefined && /^$|^\s|\s$/.test(value) ? JSON.stringify(value) : value;
}

function nameList(names: string[]): string {
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : '';
  return names.slice(0, NAMES_SHOWN).join(', ') + more;
}
