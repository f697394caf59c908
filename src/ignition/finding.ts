import { printable } from '../base/escape.ts';

/** Something wrong with a config. It names keys and places, and never quotes a value. */
export interface Finding {
  /** An error keeps the payload from being served; a warning does not. */
  severity: 'error' | 'warning';
  /** The broken rule, such as `path-not-absolute`. */
  code: string;
  message: string;
  file?: string;
  /** Counted from 1, as is `column`. */
  line?: number;
  column?: number;
  /** Within the document, such as `storage.files[2].path`. */
  path?: string;
}

/** One line that is safe for a terminal: `a.ign:4:15: error: storage.files[0].path: …`. */
export function formatFinding({ severity, message, file, line, column, path }: Finding): string {
  const place = [file, line, column].filter((part) => part !== undefined).join(':');
  return printable([place, severity, path, message].filter(Boolean).join(': '));
}
