import { digestOf } from '../enqueue/groups';
import type { Connection } from '../storage/connection';
import { contains, countOf, selectList } from '../storage/sql';
import type { MaintenanceTask } from './maintenance-task';

/**
 * Decides which worker runs each task that is needed once per schema: of the live workers that have the task, the one
 * that started first.
 *
 * Each worker lists the keys of its tasks in its row of `instance`, which its heartbeat keeps alive. That heartbeat is
 * therefore the lease on the tasks too. A worker that stops deletes its row, and the row of a worker that has crashed
 * expires, so the next in line takes over without anything being handed on.
 */
export class MaintenanceElection {
  /** What this worker must list in its row. */
  readonly keys: readonly string[];
  private reading: Promise<Record<string, number>> | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly bootId: string,
    private readonly tasks: readonly MaintenanceTask[],
  ) {
    this.keys = tasks.map(({ name, every, settings }) => digestOf(JSON.stringify([name, every, settings])));
  }

  /** Whether this worker is the one to run the task just now. Tasks that ask at the same time share one statement. */
  async isElectedFor(task: MaintenanceTask): Promise<boolean> {
    this.reading ??= this.countSeniors().finally(() => (this.reading = undefined));
    return (await this.reading)[`task${this.tasks.indexOf(task)}`] === 0;
  }

  /** For each task, how many live workers have it and started before this one. */
  private async countSeniors(): Promise<Record<string, number>> {
    const [counts] = await this.connection.select<Record<string, number>>((sql) => {
      const columns = this.keys.map((key, n) => [`task${n}`, countOf(contains(sql, sql.json('i.details'), key))]);
      return `SELECT ${selectList(Object.fromEntries(columns))}
        FROM ${sql.scan('instance', 'i')} JOIN ${sql.lookup('instance', 'own')} ON own.boot_id = ${sql.value('id', this.bootId)}
        WHERE i.live_until > ${sql.now}
          AND (i.started_at < own.started_at OR (i.started_at = own.started_at AND i.boot_id < own.boot_id))`;
    });
    return counts!;
  }
}
