// What a drain may find beside its own messages. Each returns an optional function that ends it.
const { payload, payloads } = require('./work');

/** Ids that sort before any that is made today, as those of older messages do. */
const OLD_ID = `(lpad(to_hex(i), 12, '0') || '70008000000000000000')::uuid`;

function insertBodies(dataSource, count, type, priority, due) {
  return dataSource.query(
    `INSERT INTO outbox.body (id, created_at, scheduled_at, priority, content_length, type, stream, entity_id, payload)
     SELECT ${OLD_ID}, ${due}, ${due}, ${priority}, 200, '${type}', 'default', 'order-' || i, $1 FROM generate_series(1, ${count}) i`,
    [JSON.stringify(payload(-1))],
  );
}

async function waiting(dataSource, type, priority, due) {
  await insertBodies(dataSource, 500_000, type, priority, due);
  await dataSource.query(`INSERT INTO outbox.pending (id, available_at, priority, stream, type)
    SELECT id, scheduled_at, priority, stream, type FROM outbox.body`);
}

/** A million messages that finished over the last twelve days, one in a thousand of them Failed. */
exports.finished = async (dataSource) => {
  await insertBodies(dataSource, 1_000_000, 'bench', 0, `now() - (1000001 - i) * interval '1 second'`);
  await dataSource.query(`INSERT INTO outbox.outcome (id, finished_at, attempts, state, stream, type, error_name, error_message)
    SELECT id, created_at + interval '20 ms', 1, CASE WHEN failed THEN 'Failed' ELSE 'Succeeded' END, stream, type,
      CASE WHEN failed THEN 'Error' END, CASE WHEN failed THEN 'The card was declined.' END
    FROM (SELECT *, entity_id LIKE '%000' AS failed FROM outbox.body) b`);
};

exports.delayed = (dataSource) => waiting(dataSource, 'bench', 10, `now() + interval '1 day'`);

exports.unhandled = (dataSource) => waiting(dataSource, 'other', 0, `now() - interval '1 hour'`);

/** 100,000 messages on one ordering key, behind a head that is not yet due. */
exports.parked = async (dataSource, producer) => {
  await producer.enqueueMany([payload(-1)], 'autocommit', { orderingKey: 'hot', delay: '1d' });
  await producer.enqueueMany(payloads(-100_000, 100_000), 'autocommit', { orderingKey: 'hot' });
};

/** An open snapshot, which keeps vacuum and page pruning from removing anything that the drain leaves behind. */
exports.longTransaction = async (dataSource) => {
  const runner = dataSource.createQueryRunner();
  await runner.startTransaction('REPEATABLE READ');
  await runner.query('SELECT txid_current()');
  return () => runner.rollbackTransaction().then(() => runner.release());
};
