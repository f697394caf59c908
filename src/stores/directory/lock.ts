import { randomBytes, randomInt } from 'node:crypto';
import { once } from 'node:events';
import { chmod, open, readdir, rm } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasErrno, isAbsent } from '../../base/system-errors.ts';

/** A socket address holds 108 bytes on Linux and 104 on macOS. Node truncates a longer path. */
const MAX_SOCKET_PATH_BYTES = 103;
const NAME_LENGTH = 12;
const SOCKET_NAME = new RegExp(`^[0-9a-f]{${NAME_LENGTH}}$`);
const ATTEMPTS = 5;

export interface Lock {
  /** The path of the holder's socket. If that is deleted, the lock keeps nobody out. */
  socket: string;
  release(): Promise<void>;
}

/**
 * Takes the lock in `dir`. Resolves to undefined if a running process holds it.
 *
 * Each contender listens on a Unix socket of its own in `dir`, and only then connects to the
 * others, so at least one of any two finds the other. The kernel closes a socket however its
 * process ends, so there is no stale pid and no lease to wait out. It works across containers too.
 */
export async function takeLock(dir: string): Promise<Lock | undefined> {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    // Two processes that start together may both back off. A random delay breaks the tie.
    if (attempt > 0) await sleep(randomInt(10, 100));
    const lock = await tryLock(dir);
    if (lock) return lock;
  }
  return undefined;
}

/** Whether a running process holds the lock. Writes nothing. */
export async function isLocked(dir: string): Promise<boolean> {
  try {
    const folder = await openSocketFolder(dir);
    return await anyListening(folder.path, await socketsIn(dir)).finally(folder.close);
  } catch (error) {
    if (isAbsent(error)) return false;
    throw error;
  }
}

async function tryLock(dir: string): Promise<Lock | undefined> {
  const folder = await openSocketFolder(dir);
  const own = randomBytes(NAME_LENGTH / 2).toString('hex');
  const server = createServer((socket) => socket.destroy()).unref();
  const release = async (): Promise<void> => {
    // Closing removes the socket by its path, which may lead through the open folder.
    await new Promise((resolve) => server.close(resolve));
    await folder.close();
  };
  try {
    await once(server.listen(join(folder.path, own)), 'listening');
    // Failing to accept a connection, for lack of file descriptors, does not lose the lock.
    server.on('error', () => undefined);
    const others = (await socketsIn(dir)).filter((name) => name !== own);
    if (!(await anyListening(folder.path, others))) {
      await chmod(join(dir, own), 0o600);
      await Promise.all(others.map((name) => rm(join(dir, name), { force: true })));
      return { socket: join(dir, own), release };
    }
  } catch (error) {
    await release();
    throw error;
  }
  await release();
  return undefined;
}

/** Gives a path to `dir` that is short enough for the sockets in it. It is valid until `close`. */
async function openSocketFolder(
  dir: string,
): Promise<{ path: string; close: () => Promise<void> }> {
  if (Buffer.byteLength(dir) + 1 + NAME_LENGTH <= MAX_SOCKET_PATH_BYTES) {
    return { path: dir, close: () => Promise.resolve() };
  }
  if (process.platform !== 'linux') throw new Error('the path is too long for a Unix socket');
  const handle = await open(dir);
  return { path: `/proc/self/fd/${handle.fd}`, close: () => handle.close() };
}

async function socketsIn(dir: string): Promise<string[]> {
  return (await readdir(dir)).filter((name) => SOCKET_NAME.test(name));
}

async function anyListening(dir: string, names: string[]): Promise<boolean> {
  return (await Promise.all(names.map((name) => isListening(join(dir, name))))).includes(true);
}

/** Needs no deadline: the kernel answers at once, even for a process that is stopped. */
async function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
    return true;
  } catch (error) {
    // The listener's backlog is full, or it is a contender that is backing off.
    if (hasErrno(error, 'EAGAIN', 'ECONNRESET')) return true;
    if (hasErrno(error, 'ECONNREFUSED', 'ENOENT', 'ENOTSOCK')) return false;
    throw error;
  } finally {
    socket.destroy();
  }
}
