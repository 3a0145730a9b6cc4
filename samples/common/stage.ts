// What the demos use to run a sample's processes and watch them. An application needs none of it.
import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

const PATIENCE_MS = 90_000;
const running = new Set<Program>();

/** Resolves with the first truthy answer. */
export async function until<T>(what: string, read: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(50)) {
    const value = await read();
    if (value) return value;
  }
  throw new Error(`Gave up waiting for ${what}.`);
}

export function heading(text: string): void {
  console.log(`\n${text}`);
}

export function say(who: string, text: string): void {
  console.log(`  ${who.padEnd(7)} | ${text}`);
}

/** A file beside the main script, run in a process of its own. Its output is shown under its name. */
export class Program {
  /** Resolves with the exit code, or the signal that ended it. */
  readonly ended: Promise<number | string>;
  private readonly child: ChildProcess;
  private readonly lines: string[] = [];

  constructor(
    private readonly name: string,
    env: NodeJS.ProcessEnv = {},
  ) {
    const main = path.parse(process.argv[1]!);
    this.child = fork(path.join(main.dir, name + main.ext), { env: { ...process.env, ...env }, silent: true });
    for (const input of [this.child.stdout!, this.child.stderr!]) {
      createInterface({ input }).on('line', (line) => {
        this.lines.push(line);
        say(name, line);
      });
    }
    running.add(this);
    this.ended = once(this.child, 'close').then(([code, signal]) => {
      running.delete(this);
      return (code ?? signal) as number | string;
    });
  }

  /** Resolves with the first line, past or future, that holds the text. */
  prints(text: string): Promise<string> {
    return until(`${this.name} to print "${text}"`, () => {
      const line = this.lines.find((candidate) => candidate.includes(text));
      if (!line && !running.has(this)) throw new Error(`${this.name} ended before it printed "${text}".`);
      return line;
    });
  }

  stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | string> {
    this.child.kill(signal);
    return this.ended;
  }
}

/** Runs a demo, and leaves none of its programs behind. An error gives exit code 1. */
export function perform(demo: () => Promise<void>): void {
  void demo()
    .catch((error: unknown) => {
      console.error(error);
      process.exitCode = 1;
    })
    .finally(() => Promise.all([...running].map((program) => program.stop('SIGKILL'))));
}
