import { fork, type ChildProcess } from 'node:child_process';
import { EventEmitter } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import path from 'node:path';
import type { DatabaseProxy } from '../support/proxy';
import { clock, type ChildSettings, type Notice, type Order, type Target } from './contracts';

/** Generous, since it only tells a process that hangs from one on a busy machine. */
const PATIENCE_MS = 90_000;

export interface Kill {
  life: string;
  at: number;
  /** Whether the next process had the same `instanceId`, and so did not have to wait for leases to expire. */
  keptId: boolean;
}

/** The package that a process runs: the last release, or today's code. */
export type Build = 'release' | 'today';

export interface ChildOptions extends Omit<ChildSettings, 'life' | 'instanceId'> {
  program: 'worker' | 'producer';
  /** The `url` leads through it. */
  proxy: DatabaseProxy;
  onViolation(text: string): void;
}

/** A producer or a worker over all its restarts, with the proxy that it reaches the database through. */
export class Child extends EventEmitter {
  readonly kills: Kill[] = [];
  process!: ChildProcess;
  /** Sent again to each new process. */
  private standingOrder: Order | undefined;
  lives = 0;
  private life = '';
  private instanceId = '';
  private mayEnd = false;
  private isDismissed = false;

  /** A new `build` takes effect with the next start. */
  constructor(
    readonly options: ChildOptions,
    public build: Build,
  ) {
    super();
  }

  get isAlive(): boolean {
    return this.process.exitCode === null && this.process.signalCode === null;
  }

  async start(keepsId = false): Promise<void> {
    if (this.isDismissed) return;
    const { program, proxy: _, onViolation, ...fixed } = this.options;
    const { name, folder } = fixed;
    const life = (this.life = `${name}.${++this.lives}`);
    if (!keepsId) this.instanceId = life;
    const settings: ChildSettings = { ...fixed, life, instanceId: this.instanceId };
    const output = openSync(path.join(folder, `${life}.out`), 'a');
    this.mayEnd = false;
    this.process = fork(path.join(folder, this.build, `${program}.js`), {
      execArgv: ['--expose-gc'],
      env: { ...process.env, CHAOS_CHILD: JSON.stringify(settings) },
      stdio: ['ignore', output, output, 'ipc'],
    });
    closeSync(output);
    this.process.on('message', ({ notice, about }: { notice: Notice; about?: unknown }) => this.emit(notice, about));
    this.process.on('exit', (status, signal) => {
      const isOurDoing = this.mayEnd && (status === 0 || signal === 'SIGKILL');
      if (!isOurDoing) onViolation(`${life} ended by itself with ${signal ?? `code ${status}`}. See ${life}.out.`);
      this.emit('exit');
    });
    await this.expect('ready');
    if (this.standingOrder) this.send(this.standingOrder);
  }

  send(order: Order): void {
    if (order.type === 'produceUpTo') this.standingOrder = order;
    this.process.send(order, () => undefined);
  }

  /** Resolves with whether it happened in time, and before the process ended. */
  hears(event: Notice | 'exit', millis: number): Promise<boolean> {
    return new Promise((resolve) => {
      const finish = (happened: boolean): void => {
        clearTimeout(timer);
        this.off(event, onEvent).off('exit', giveUp);
        resolve(happened);
      };
      const onEvent = (): void => finish(true);
      const giveUp = (): void => finish(false);
      const timer = setTimeout(giveUp, millis);
      this.on(event, onEvent).on('exit', giveUp);
    });
  }

  async expect(event: Notice | 'exit'): Promise<void> {
    if (await this.hears(event, PATIENCE_MS)) return;
    throw new Error(`${this.life} never reached '${event}'. See ${path.join(this.options.folder, this.life)}.out.`);
  }

  /** An aimed kill strikes inside a transaction or a handler, if one comes soon. */
  async killAndRestart(isAimed: boolean, keptId: boolean, target?: Target): Promise<void> {
    this.mayEnd = true;
    if (isAimed) {
      this.send({ type: 'aim', signal: 'SIGKILL', target });
      await this.hears('exit', 2000);
    }
    this.kills.push({ life: this.life, at: clock(), keptId });
    await this.end('SIGKILL');
    await this.start(keptId);
  }

  /** Ends it for good, even if a fault that is still under way would start it again. */
  dismiss(): Promise<void> {
    this.isDismissed = true;
    return this.end('SIGKILL');
  }

  async end(signal: 'SIGKILL' | 'SIGTERM'): Promise<void> {
    if (!this.process || !this.isAlive) return;
    this.mayEnd = true;
    this.process.kill(signal);
    await this.expect('exit');
  }
}
