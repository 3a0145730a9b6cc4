import { createInterface } from 'node:readline';
import { UsageError, withoutPasswords } from './errors';
import { printable } from './text';

/** The streams and the environment of the process, which a test replaces with its own. */
export interface ProcessIo {
  readonly stdin: NodeJS.ReadableStream & { isTTY?: boolean };
  readonly stdout: NodeJS.WritableStream;
  readonly stderr: NodeJS.WritableStream & { isTTY?: boolean };
  readonly env: Record<string, string | undefined>;
}

/** Results go to stdout. Questions, progress and errors go to stderr, so that they never spoil `--json`. */
export class Terminal {
  private progressAt = 0;
  private isMidLine = false;

  constructor(private readonly io: ProcessIo) {}

  print(text: string): void {
    this.endLine();
    this.io.stdout.write(`${text.replaceAll('\t', '  ').split(/\r?\n/).map(printable).join('\n')}\n`);
  }

  note(line: string): void {
    this.endLine();
    this.io.stderr.write(`${printable(line)}\n`);
  }

  error(line: string): void {
    this.note(`error: ${withoutPasswords(line)}`);
  }

  /**
   * Shows progress. On a terminal it rewrites one line. In a file or a pipe it adds a line at most every two seconds.
   */
  progress(line: string): void {
    const { stderr } = this.io;
    if (Date.now() - this.progressAt < (stderr.isTTY ? 100 : 2000)) return;
    this.progressAt = Date.now();
    this.isMidLine = stderr.isTTY === true;
    stderr.write(stderr.isTTY ? `\r${line}` : `${line}\n`);
  }

  /** Resolves with whether the answer was yes. Throws if there is nobody to ask. */
  async confirm(statement: string): Promise<boolean> {
    const { stdin, stderr } = this.io;
    if (!stdin.isTTY) throw new UsageError(`${statement} Pass --yes to go ahead.`);
    stderr.write(`${statement} Go ahead? [y/N] `);
    const lines = createInterface({ input: stdin, terminal: false });
    try {
      for await (const answer of lines) return /^y(es)?$/i.test(answer.trim());
      return false;
    } finally {
      lines.close();
    }
  }

  private endLine(): void {
    if (this.isMidLine) this.io.stderr.write('\n');
    this.isMidLine = false;
  }
}
