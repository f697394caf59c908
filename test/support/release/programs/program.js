// What the three machine-config programs share: their log format, their flags, their ways to die.
import { readFileSync, writeSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import process from 'node:process';
import { parseArgs } from 'node:util';

// A Go program ends on this signal even as process 1 of its container.
process.on('SIGTERM', () => process.exit(2));

/** One line in glog's format. `level` is I, E or F. */
export function log(level, message) {
  const [, month, day, time] = /-(\d+)-(\d+)T(.*)Z/.exec(new Date().toISOString());
  const pid = String(process.pid).padStart(7);
  writeSync(2, `${level}${month}${day} ${time}000 ${pid} bootstrap.go:47] ${message}\n`);
}

export function fatal(message, exitCode = 255) {
  log('F', message);
  process.exit(exitCode);
}

/** The flags of `PROGRAM bootstrap`. Some that the real programs can do without are required. */
export function bootstrapFlags(required, defaults = {}) {
  const names = [...required, ...Object.keys(defaults)];
  try {
    const { values, positionals } = parseArgs({
      options: Object.fromEntries(names.map((name) => [name, { type: 'string' }])),
      allowPositionals: true,
    });
    if (positionals.join(' ') !== 'bootstrap') throw new Error(`unknown command "${positionals}"`);
    const missing = required.find((name) => !values[name]);
    if (missing) throw new Error(`required flag --${missing} not set`);
    log('I', 'Version: stand-in');
    return { ...defaults, ...values };
  } catch (error) {
    writeSync(2, `Error: ${error.message}\n`);
    process.exit(1);
  }
}

export function read(path, exitCode) {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    const cause = error.code === 'ENOENT' ? 'no such file or directory' : error.code;
    return fatal(`open ${path}: ${cause}`, exitCode);
  }
}

/** JSON is YAML too. */
export async function write(path, value) {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, typeof value === 'string' ? value : JSON.stringify(value));
}

export const ignitionFile = (path, text) => ({
  path,
  mode: 0o644,
  overwrite: true,
  contents: { source: `data:,${encodeURIComponent(text)}` },
});
