const { Client } = require('pg');
const { DataSource } = require('typeorm');

exports.connect = (url, poolSize = 10) => new DataSource({ type: 'postgres', url, poolSize }).initialize();

/** Runs a trial in a database of its own, so that none inherits another's dead rows or plans. */
exports.inFreshDatabase = async (trial) => {
  const server = new Client({ connectionString: process.env.DATABASE_URL });
  await server.connect();
  const url = new URL(process.env.DATABASE_URL);
  const name = `bench_${process.pid}`;
  url.pathname = `/${name}`;
  await server.query(`CREATE DATABASE ${name}`);
  let dataSource;
  try {
    dataSource = await exports.connect(url.href, 16);
    await dataSource.query('CREATE TABLE effect (id bigserial PRIMARY KEY, n integer NOT NULL)');
    return await trial(dataSource, url.href);
  } finally {
    await dataSource?.destroy();
    await server.query(`DROP DATABASE ${name} WITH (FORCE)`);
    await server.end();
  }
};

/** Keeps the cost of the set-up, its hint bits and dirty pages, out of the timed part. */
exports.settle = async (dataSource) => {
  await dataSource.query('VACUUM ANALYZE');
  await dataSource.query('CHECKPOINT');
};

exports.count = async (dataSource, from) => Number((await dataSource.query(`SELECT count(*) FROM ${from}`))[0].count);

exports.describeServer = async () => {
  const client = new Client({ connectionString: process.env.DATABASE_URL });
  await client.connect();
  const { rows } = await client.query(`SELECT current_setting('server_version') AS version,
    current_setting('fsync') AS fsync, current_setting('synchronous_commit') AS sync,
    current_setting('shared_buffers') AS buffers`);
  await client.end();
  return rows[0];
};
