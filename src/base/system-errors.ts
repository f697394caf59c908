import { getSystemErrorMap } from 'node:util';
import { messageOf } from './errors.ts';

export function hasErrno(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && 'code' in error && codes.includes(String(error.code));
}

/** Whether the error says that nothing is at the path, or that a parent is not a folder. */
export function isAbsent(error: unknown): boolean {
  return hasErrno(error, 'ENOENT', 'ENOTDIR');
}

/** Words a file error without its system call and path, such as `no space left on device`. */
export function causeOf(error: unknown): string {
  if (hasErrno(error, 'EISDIR')) return 'it is a folder';
  const errno = error instanceof Error && 'errno' in error ? Number(error.errno) : 0;
  return getSystemErrorMap().get(errno)?.[1] ?? messageOf(error);
}
