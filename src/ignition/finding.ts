import { printable } from '../base/escape.ts';

/** A problem in a config. It names keys and locations, and never quotes a value. */
export interface Finding {
  /** An error keeps the payload from being served; a warning does not. */
  severity: 'error' | 'warning';
  /** The broken rule, such as `path-not-absolute`. */
  code: string;
  message: string;
  file?: string;
  /** Lines and columns count from 1. */
  line?: number;
  column?: number;
  /** The path within the document, such as `storage.files[2].path`. */
  path?: string;
}

/** One line that is safe for a terminal: `a.ign:4:15: error: storage.files[0].path: …`. */
export function formatFinding({ severity, message, file, line, column, path }: Finding): string {
  const location = [file, line, column].filter((part) => part !== undefined).join(':');
  return printable([location, severity, path, message].filter(Boolean).join(': '));
}
