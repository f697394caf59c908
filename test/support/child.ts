import { spawn, type ChildProcess, type StdioOptions } from 'node:child_process';

export interface ChildOptions {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  /** Kills the program. */
  signal?: AbortSignal;
  wrapper?: Wrapper;
  /** The program inherits this file descriptor as number 3. */
  descriptor?: number;
}

export type Command = readonly [program: string, ...args: string[]];

/** Makes a command run somewhere else, such as on the test node's network. */
export type Wrapper = (command: Command) => Command;

/** This prefix makes the kernel kill a command when its parent ends, even by SIGKILL. */
export const DIE_WITH_PARENT: Command = ['setpriv', '--pdeathsig', 'KILL', '--'];

/** A running program that cannot outlive this process. */
export class Child {
  /** The exit code, or null if it was killed or could not start. Never rejects. */
  readonly exited: Promise<number | null>;
  readonly #process: ChildProcess;
  #output = '';
  #running = true;

  constructor(command: Command, { signal, wrapper, descriptor, ...options }: ChildOptions = {}) {
    const [program, ...args] = [...DIE_WITH_PARENT, ...(wrapper?.(command) ?? command)];
    const stdio: StdioOptions = ['ignore', 'pipe', 'pipe', descriptor ?? 'ignore'];
    this.#process = spawn(program, args, { ...options, stdio });
    for (const stream of [this.#process.stdout, this.#process.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => (this.#output += text));
    }
    this.#process.on('error', (error) => (this.#output += `${error.message}\n`));

    const kill = () => this.#process.kill('SIGKILL');
    if (signal?.aborted) kill();
    signal?.addEventListener('abort', kill);
    this.exited = new Promise((resolve) => {
      this.#process.on('close', (code) => {
        signal?.removeEventListener('abort', kill);
        this.#running = false;
        resolve(this.#process.pid === undefined ? null : code);
      });
    });
  }

  /** Standard output and standard error so far. */
  get output(): string {
    return this.#output;
  }

  /** The end of the output, for an error message. */
  get lastLines(): string {
    return this.#output.split('\n').slice(-10).join('\n');
  }

  get pid(): number | undefined {
    return this.#process.pid;
  }

  get running(): boolean {
    return this.#running;
  }

  /** Stops reading standard output, until the returned function is called. */
  pauseOutput(): () => void {
    this.#process.stdout?.pause();
    return () => void this.#process.stdout?.resume();
  }

  /** Resolves once the program has ended. */
  async kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    this.#process.kill(signal);
    await this.exited;
  }
}

/** Runs a program to its end and gives its output. A failure is an error of one line. */
export async function run(command: Command, options: ChildOptions = {}): Promise<string> {
  const child = new Child(command, options);
  if ((await child.exited) === 0) return child.output;
  options.signal?.throwIfAborted();
  throw new Error(`${command[0]} failed: ${child.output.trim().split('\n').at(-1)}`, {
    cause: child.output,
  });
}
