const { z } = require('zod');
const { createMessaging, defineMessage, handler } = require('../../../dist');
const { connect } = require('../database');
const { INSERT_EFFECT } = require('../work');

const Bench = defineMessage('bench', { schema: z.object({ n: z.number(), orderId: z.uuid(), note: z.string() }) });

exports.Bench = Bench;

exports.producer = async (dataSource) => {
  const messaging = createMessaging({ dataSource });
  await messaging.migrate();
  return {
    enqueue: (tx, payload) => messaging.queue(tx).enqueue(Bench, payload),
    enqueueMany: (payloads, tx = 'autocommit', options = {}) =>
      messaging.queue(tx).enqueueMany(
        Bench,
        payloads.map((payload) => ({ payload, ...options })),
      ),
    close: async () => {},
  };
};

exports.STORED = 'outbox.pending';
exports.ANY_UNFINISHED = `SELECT 1 FROM outbox.pending
  WHERE stream = 'default' AND type = 'bench' AND priority = 0 AND NOT parked AND ordering_key IS NULL
  ORDER BY available_at DESC, id DESC LIMIT 1`;

exports.worker = async (url, { handlers, prefetch, transactional, streams = [] }, handle) => {
  const dataSource = await connect(url, transactional ? handlers + 1 : 10);
  const consumer = { maxConcurrentHandlers: handlers, prefetch };
  const insert = async ({ payload }, { manager }) => {
    await manager.query(INSERT_EFFECT, [payload.n]);
    handle(payload);
  };
  const messaging = createMessaging({
    dataSource,
    streams,
    consumers: Object.fromEntries(['default', ...streams].map((stream) => [stream, consumer])),
    handlers: [
      transactional ? handler(Bench, insert, { transactional }) : handler(Bench, ({ payload }) => handle(payload)),
    ],
    logger: { warn: (line) => streams.length > 0 || console.warn(line), error: console.error },
  });
  return { start: () => messaging.start(), stop: () => messaging.stop() };
};
