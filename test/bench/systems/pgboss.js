const { PgBoss } = require('pg-boss');

async function open(options) {
  const boss = new PgBoss(options);
  boss.on('error', console.error);
  return boss.start();
}

exports.producer = async (dataSource, connectionString, { notify = true } = {}) => {
  const boss = await open({ connectionString, supervise: false, schedule: false });
  await boss.createQueue('bench', { notify });
  const inTransaction = (tx) => ({ executeSql: async (sql, values) => ({ rows: await tx.query(sql, values) }) });
  return {
    enqueue: (tx, payload) => boss.send('bench', payload, { db: inTransaction(tx) }),
    enqueueMany: (payloads) =>
      boss.insert(
        'bench',
        payloads.map((data) => ({ data })),
      ),
    close: () => boss.stop({ graceful: false }),
  };
};

exports.STORED = `pgboss.job WHERE name = 'bench'`;
exports.ANY_UNFINISHED = `SELECT 1 FROM pgboss.job WHERE name = 'bench' AND state < 'completed' LIMIT 1`;

exports.worker = async (connectionString, settings, handle) => {
  const boss = await open({ connectionString, useListenNotify: true });
  const options = { batchSize: 1000, localConcurrency: 4, burstWhenBatchFull: true, pollingIntervalSeconds: 0.5 };
  return {
    start: () =>
      boss.work('bench', options, (jobs) => Promise.all(jobs.map(({ data }) => handle(data))).then(() => {})),
    stop: () => boss.stop({ graceful: false }),
  };
};
