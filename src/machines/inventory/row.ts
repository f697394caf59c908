/** One machine as its file has it, before it is checked. */
export interface RawRow {
  line: number;
  /** The cells, by the name of their column in lower case. */
  cells: Map<string, string>;
}

/** Receives an error in the inventory. The message quotes no value but a name or an identifier. */
export type ReportError = (line: number | undefined, message: string) => void;

/** The columns that mean something to the server. */
export const OWN_COLUMNS = ['name', 'pool', 'mac', 'uuid'];

export function columnName(heading: string): string {
  return heading.trim().toLowerCase();
}
