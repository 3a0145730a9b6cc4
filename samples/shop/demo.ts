// `npm start`: runs the web host and the worker as separate processes, plays the customer, and checks each outcome.
import assert from 'node:assert/strict';
import { heading, perform, Program, say, until } from '../common/stage.js';
import type { Card } from './contracts.js';
import { dataSource } from './database.js';
import { Order, type OrderStatus } from './entities.js';

type Answer = Partial<{ id: string; status: OrderStatus; payments: number; error: string }>;

let address: string;

async function call(method: string, path: string, body?: object, tenant = 'acme'): Promise<Answer> {
  const response = await fetch(address + path, { method, body: JSON.stringify(body), headers: { 'x-tenant': tenant } });
  const answer = (await response.json()) as Answer;
  if (body) say('demo', `${method} ${path} ${JSON.stringify(body)} -> ${response.status} ${answer.error ?? 'OK'}`);
  return answer;
}

async function order(card: Card): Promise<string> {
  const { id, error } = await call('POST', '/orders', { item: 'teapot', quantity: 1, card });
  assert.ok(id, error);
  return id;
}

async function expectOrder(id: string, status: OrderStatus, payments: number): Promise<void> {
  await until(`order ${id} to be ${status}`, async () => (await call('GET', `/orders/${id}`)).status === status);
  assert.equal((await call('GET', `/orders/${id}`)).payments, payments);
  say('demo', `order ${id} is ${status}; payments recorded: ${payments}`);
}

async function countRows(): Promise<string> {
  const [{ n }] = await dataSource.query('SELECT count(*) AS n FROM outbox.message');
  return `orders: ${await dataSource.manager.count(Order)}, messages: ${n}`;
}

const startWorker = (): Program => new Program('worker', { MESSAGING_INSTANCE_ID: 'worker-1' });

async function demo(): Promise<void> {
  heading('Starting a web host and a worker, which also runs a periodic stock check');
  assert.equal(await new Program('migrate').ended, 0);
  const web = new Program('web', { PORT: '0' });
  let worker = startWorker();
  address = (await web.prints('listening on')).split(' ').at(-1)!;
  await Promise.all([worker.prints('ready'), worker.prints('low stock')]);

  heading('1. An order and its message commit together, and the worker handles it');
  const first = await order('good');
  await expectOrder(first, 'paid', 1);

  heading('2. A rollback leaves neither the order nor its message');
  const before = await countRows();
  assert.ok((await call('POST', '/orders', { item: 'samovar', quantity: 2, card: 'good' })).error);
  assert.equal(await countRows(), before);
  say('demo', `${before}, as before`);

  heading('3. A failure is retried, then surfaces through MessageFailed');
  await expectOrder(await order('bank-down'), 'payment-failed', 0);

  heading('4. A worker killed mid-message loses nothing');
  const interrupted = await order('hangs-once');
  await worker.prints(`charging order ${interrupted}`);
  say('demo', `the worker ended with ${await worker.stop('SIGKILL')}; starting it again`);
  worker = startWorker();
  await expectOrder(interrupted, 'paid', 1);

  heading('5. A delayed job runs, then its continuation');
  await call('POST', `/orders/${first}/shipment`, { delay: '1s' });
  await worker.prints(`acme asks for a review of order ${first}`);
  await expectOrder(first, 'shipped', 1);

  heading('6. Each tenant has a schedule of its own');
  const tenants = ['acme', 'globex'];
  for (const tenant of tenants) await call('PUT', '/sales-report', { cron: '*/2 * * * * *' }, tenant);
  for (const tenant of tenants) await worker.prints(`sales report for ${tenant}`);

  heading('7. SIGTERM stops both hosts cleanly');
  assert.deepEqual(await Promise.all([web.stop(), worker.stop()]), [0, 0]);
  say('demo', 'both exited with code 0');
}

perform(async () => {
  await dataSource.initialize();
  await demo().finally(() => dataSource.destroy());
});
