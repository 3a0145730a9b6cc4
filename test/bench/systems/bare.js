// The floor for transactional handlers: the same tables and SQL functions from plain `pg`, with no library around them.
const { randomUUID } = require('node:crypto');
const { Pool } = require('pg');
const { INSERT_EFFECT } = require('../work');
const { ANY_UNFINISHED, producer } = require('./outbox');

exports.producer = producer;
exports.ANY_UNFINISHED = ANY_UNFINISHED;

exports.worker = async (connectionString, { handlers, joinsCommit }, handle) => {
  const pool = new Pool({ connectionString, max: handlers });
  const CLAIM = `SELECT id, payload FROM outbox.claim_messages('default', '{bench}', '{50}', 50, 50, $1, 'bare', 30000, 1000000, NULL, NULL)
    WHERE id IS NOT NULL`;

  async function loop() {
    const client = await pool.connect();
    for (
      let token = randomUUID(), rows;
      (rows = (await client.query(CLAIM, [token])).rows).length > 0;
      token = randomUUID()
    ) {
      for (const row of rows) {
        const payload = JSON.parse(row.payload);
        await client.query('BEGIN');
        await client.query(INSERT_EFFECT, [payload.n]);
        if (joinsCommit) {
          await client.query(`SELECT outbox.acknowledge_or_fail('${row.id}', '${token}'); COMMIT`);
        } else {
          await client.query('SELECT outbox.acknowledge($1, $2, NULL)', [`{${row.id}}`, `{${token}}`]);
          await client.query('COMMIT');
        }
        handle(payload);
      }
    }
    client.release();
  }

  let loops;
  return {
    start: async () => void (loops = Promise.all(Array.from({ length: handlers }, loop))),
    stop: () => loops.then(() => pool.end()),
  };
};
