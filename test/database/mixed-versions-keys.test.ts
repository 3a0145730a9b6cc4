// During a deploy, a repeat of a key may reach a host of the last release or one of today's.
import { setTimeout as sleep } from 'node:timers/promises';
import * as today from 'typeorm-outbox';
import { uniqueName, useHarness } from '../support/harness';
import { release } from '../support/release-hosts';

const t = useHarness();

type Library = typeof today;
type Scope = Parameters<today.Messaging['queue']>[0];

const queueOf = (library: Library, scope: Scope = 'autocommit') =>
  library.createMessaging({ dataSource: t.dataSource, schema: t.schema }).queue(scope);

/** The ways to send the idempotency key 'k'. Each resolves with the id that holds the key. */
const WAYS = {
  enqueue: (library: Library, tenantId?: string, scope?: Scope) =>
    queueOf(library, scope).enqueue(library.defineMessage<number>('hook'), 1, { idempotencyKey: 'k', tenantId }),
  async enqueueMany(library: Library, tenantId?: string, scope?: Scope) {
    const items = ['k', uniqueName()].map((idempotencyKey) => ({ payload: 1, idempotencyKey, tenantId }));
    return (await queueOf(library, scope).enqueueMany(library.defineMessage<number>('hook'), items))[0]!;
  },
  publish: (library: Library, tenantId?: string, scope?: Scope) =>
    queueOf(library, scope).publish(library.defineEvent<number>('placed'), 1, { idempotencyKey: 'k', tenantId }),
};

/** With innodb_snapshot_isolation, MariaDB refuses a racing caller of the last release, which then sends again. */
const isSnapshotConflict = (error: { errno?: number }) => error.errno === 1020;

describe.each([
  ["today's host", 'the release', today, release],
  ['the release', "today's host", release, today],
])('an idempotency key that %s sends, and %s repeats', (_first, _second, first, second) => {
  describe.each(Object.entries(WAYS))('by %s', (way, send) => {
    test.each([undefined, 'acme'])('holds for the tenant %s', async (tenantId) => {
      const id = await send(first, tenantId);
      expect(await send(second, tenantId)).toBe(id);
      expect(await send(first, tenantId)).toBe(id);
    });

    // The release's enqueueMany takes its keys without naming their tenants, so it cannot share a tenant's lock.
    const racingTenants = way === 'enqueueMany' ? [undefined] : [undefined, 'acme'];

    test.each(racingTenants)('holds for the tenant %s while the first has yet to commit', async (tenantId) => {
      let repeat!: Promise<string>;

      const id = await t.dataSource.transaction(async (tx) => {
        const id = await send(first, tenantId, tx);
        repeat = send(second, tenantId).catch((error) =>
          second === release && isSnapshotConflict(error) ? send(second, tenantId) : Promise.reject(error),
        );
        // A repeat that does not wait for this transaction has answered by then.
        await Promise.race([repeat, sleep(500)]);
        return id;
      });

      expect(await repeat).toBe(id);
    });
  });
});

test("a replace by the release leaves the message that today's host stored under another tenant's key", async () => {
  const id = await queueOf(today).enqueue(today.defineMessage('note'), 'of acme', { key: 'k', tenantId: 'acme' });

  const replace = { key: 'k', tenantId: 'globex', onConflict: 'replace' } as const;
  await queueOf(release).enqueue(release.defineMessage('note'), 'of globex', replace);

  expect(await t.get(id)).toMatchObject({ payload: 'of acme' });
  expect(await t.count('body')).toBe(2);
});
