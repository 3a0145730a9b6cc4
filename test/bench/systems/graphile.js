const { Logger, makeWorkerUtils, run } = require('graphile-worker');

const logger = new Logger(() => (level, message) => level === 'error' && console.error(message));

exports.producer = async (dataSource, connectionString) => {
  const utils = await makeWorkerUtils({ connectionString, logger });
  await utils.migrate();
  return {
    enqueue: (tx, payload) =>
      tx.query(`SELECT id FROM graphile_worker.add_job('bench', $1::json)`, [JSON.stringify(payload)]),
    enqueueMany: (payloads) => utils.addJobs(payloads.map((payload) => ({ identifier: 'bench', payload }))),
    close: () => utils.release(),
  };
};

exports.STORED = 'graphile_worker._private_jobs';
exports.ANY_UNFINISHED = 'SELECT 1 FROM graphile_worker._private_jobs ORDER BY id DESC LIMIT 1';

exports.worker = async (connectionString, { tuned }, handle) => {
  const batching = { localQueue: { size: 1000 }, completeJobBatchDelay: 50, failJobBatchDelay: 50 };
  const worker = { connectionString, concurrentJobs: 24, maxPoolSize: 25, ...(tuned && batching) };
  let runner;
  return {
    start: async () =>
      (runner = await run({ preset: { worker }, taskList: { bench: handle }, logger, noHandleSignals: true })),
    stop: () => runner.stop(),
  };
};
