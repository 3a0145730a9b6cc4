import { readFileSync } from 'node:fs';
import path from 'node:path';
import { globSync } from 'tinyglobby';
import { DataSource } from 'typeorm';
import { dialectOf } from '../../lib/messaging/dialects';
import { transactionOn } from '../../lib/typeorm/open-transaction';
import { answer, SCENES, type Scene } from './answers';
import { callsOn } from './calls';
import { stubbedOptions, type Parameter, type Sent } from './driver-stub';

export const DECLARATIVE = path.join(__dirname, '..', '..', 'schema', 'mssql', 'declarative');

/** One batch of T-SQL. */
export interface Statement {
  /** The calls that sent it, or the file that holds it. */
  readonly sources: readonly string[];
  readonly sql: string;
  readonly parameters: readonly Parameter[];
  /** Whether it can run in the application's or a handler's transaction, whose isolation level is not ours. */
  readonly inCaller: boolean;
}

/** Every distinct batch that the SQL Server dialect sends for the calls in calls.ts, migrations included. */
export async function captureStatements(): Promise<Statement[]> {
  const distinct = new Map<string, Statement>();
  for (const scene of SCENES) {
    for (const statement of await captureIn(scene)) {
      const key = JSON.stringify([statement.sql, statement.parameters]);
      const first = distinct.get(key) ?? statement;
      const sources = [...new Set([...first.sources, ...statement.sources])];
      distinct.set(key, { ...first, sources, inCaller: first.inCaller || statement.inCaller });
    }
  }
  return [...distinct.values()];
}

/** The files of the declarative schema, which describe the tables as the last migration leaves them. */
export function declarativeFiles(): Statement[] {
  return globSync('*/**/*.sql', { cwd: DECLARATIVE, ignore: ['bin', 'obj'] })
    .sort()
    .map((source) => ({ sources: [source], sql: readFileSync(path.join(DECLARATIVE, source), 'utf8') }))
    .map((file) => ({ ...file, parameters: [], inCaller: file.sources[0]!.startsWith('Procedures') }));
}

async function captureIn(scene: Scene): Promise<Statement[]> {
  const statements: Statement[] = [];
  const sent: Sent[] = [];
  const record = async <T>(source: string, call: () => Promise<T>): Promise<T> => {
    sent.length = 0;
    const result = await call().catch((cause: unknown) => {
      throw new Error(`${source} failed. Does answers.ts answer this?\n${sent.at(-1)?.sql}`, { cause });
    });
    for (const { sql, parameters, inTransaction } of sent)
      statements.push({ sources: [source], sql, parameters, inCaller: inTransaction });
    return result;
  };

  const dataSource = await new DataSource(
    stubbedOptions((request) => {
      sent.push(request);
      return answer(request, scene);
    }),
  ).initialize();
  const store = dialectOf('mssql').createStore(dataSource, 'outbox');
  const timing = { lease: 30_000, queryTimeout: 30_000, pollInterval: 1000 };
  const worker = await record('openWorker', () =>
    store.openWorker({ instanceId: 'one', bootId: crypto.randomUUID(), ...timing }),
  );
  const runner = dataSource.createQueryRunner();
  await runner.startTransaction();
  try {
    const caller = transactionOn(runner);
    for (const [source, call] of Object.entries(callsOn({ ...scene, store, worker, caller, runner }))) {
      await record(source, call);
      if (sent.length === 0) throw new Error(`${source} sent no statement.`);
    }
    return statements;
  } finally {
    await runner.rollbackTransaction();
    await worker.connections.close();
    await dataSource.destroy();
  }
}
