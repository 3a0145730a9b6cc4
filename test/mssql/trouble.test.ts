// No test server can fail over, so each test changes what a connection of tedious sends or does.
import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import { defineJob, job } from 'typeorm-outbox';
import { uniqueName, until, useHarness } from '../support/harness';

const harness = useHarness();
const Ship = defineJob<void, string>('ship');

interface Request {
  sqlTextOrProcedure: string;
  readonly parameters: { readonly value: unknown }[];
  callback(error: Error): void;
}
type Connection = EventEmitter & { readonly socket: Socket; execSql(request: Request): void };

/** `intercept` is called for each new connection. What it returns sees each request, and says whether to send it. */
function connect(intercept: (connection: Connection) => (request: Request) => boolean) {
  const beforeConnect = (connection: Connection) => {
    const [execSql, shouldSend] = [connection.execSql.bind(connection), intercept(connection)];
    connection.execSql = (request) => void (shouldSend(request) && execSql(request));
  };
  return harness.connect({ extra: { beforeConnect } });
}

const carries = ({ parameters }: Request, text: string) => parameters.some(({ value }) => String(value).includes(text));

test('an idle worker leaves an old primary that stays up and read-only', async () => {
  const oldPrimary = uniqueName();
  await harness.host({ schema: oldPrimary }).migrate();
  let hasSwitched = false;
  const dataSource = await connect((connection) => {
    const isOld = !hasSwitched;
    return (request) => {
      if (!hasSwitched || !isOld) return true;
      request.sqlTextOrProcedure = request.sqlTextOrProcedure.replaceAll(harness.schema, oldPrimary);
      if (!/UPDATE i SET/.test(request.sqlTextOrProcedure)) return true;
      connection.prependOnceListener('errorMessage', (token) => Object.assign(token, { number: 3906 }));
      request.sqlTextOrProcedure = `THROW 50000, N'The database is read-only.', 1;`;
      return true;
    };
  });
  const worker = await harness.worker([job(Ship, () => 'sent')], { dataSource, lease: '9s' });
  await harness.reaches(await harness.host().jobs('autocommit').schedule(Ship), 'Succeeded');
  const lastClaim = () => worker.status()!.consumers[0]!.lastClaimAt!.getTime();
  const before = lastClaim();
  await until(() => lastClaim() > before);

  hasSwitched = true;
  await harness.reaches(await harness.host().jobs('autocommit').schedule(Ship), 'Succeeded');
}, 120_000);

test('a result is written again after its connection broke', async () => {
  let breaks = 0;
  const dataSource = await connect((connection) => (request) => {
    if (carries(request, 'tracking') && breaks++ < 8) connection.socket.destroy(new Error('Broken on purpose.'));
    return true;
  });
  await harness.worker([job(Ship, () => 'tracking')], { dataSource });
  const id = await harness.host().jobs('autocommit').schedule(Ship);
  expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 1 });
}, 120_000);

test('an error that the driver cannot send is left out, and its job ends', async () => {
  const dataSource = await connect(() => (request) => {
    if (!carries(request, 'tracking')) return true;
    setImmediate(() => request.callback(new RangeError('Invalid string length')));
    return false;
  });
  await harness.worker([job(Ship, () => Promise.reject(new Error('No tracking number.')))], { dataSource });
  await harness.reaches(await harness.host().jobs('autocommit').schedule(Ship), 'Failed');
}, 120_000);
