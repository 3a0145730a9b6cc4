const { setTimeout: sleep } = require('node:timers/promises');
const { isMssqlUrl, parseMssqlUrl } = require('./mssql-url');
const { cannotCreate, scratchBeside } = require('./scratch');
const { dockerAnswers, say } = require('./shell');

const IMAGE = 'mcr.microsoft.com/mssql/server:2022-latest';
const EXAMPLE_URL = 'mssql://sa:password@localhost:1433/master?trustServerCertificate=true';

async function execute(url, sql) {
  const { ConnectionPool } = require('mssql');
  const { host, username, ...rest } = parseMssqlUrl(url);
  const pool = new ConnectionPool({ server: host, user: username, ...rest, requestTimeout: 120_000 });
  pool.on('error', () => {}); // The request rejects with the same error.
  await pool.connect();
  try {
    return (await pool.request().batch(sql)).recordset;
  } finally {
    await pool.close();
  }
}

async function retry(times, work) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      if (attempt === times) throw error;
      await sleep(1000);
    }
  }
}

async function startContainer() {
  say(`Starting ${IMAGE} with testcontainers, which accepts Microsoft's licence for the Developer edition.`);
  const { MSSQLServerContainer } = require('@testcontainers/mssqlserver');
  const container = await new MSSQLServerContainer(IMAGE).acceptLicense().start();
  const login = `${container.getUsername()}:${encodeURIComponent(container.getPassword())}`;
  // Unencrypted, because the fault proxy has to read the traffic.
  const url = `mssql://${login}@${container.getHost()}:${container.getPort()}/master?encrypt=false&trustServerCertificate=true`;
  try {
    // The server logs that it is ready a little before it accepts logins.
    await retry(60, () => execute(url, 'SELECT 1'));
  } catch (error) {
    await container.stop();
    throw error;
  }
  return { url, stop: () => container.stop() };
}

/** Resolves with the function that starts the server. */
async function prepareServer() {
  if (dockerAnswers()) return startContainer;
  throw new Error(`SQL Server is needed: set MSSQL_URL (such as ${EXAMPLE_URL}), or start Docker.`);
}

async function createScratchDatabase(serverUrl) {
  if (!isMssqlUrl(serverUrl)) throw new Error(`MSSQL_URL must look like ${EXAMPLE_URL}.`);
  const { name, url } = scratchBeside(serverUrl);
  await execute(serverUrl, `CREATE DATABASE ${name}`).catch((error) => {
    throw cannotCreate(serverUrl, error);
  });
  const [{ version }] = await execute(serverUrl, 'SELECT @@VERSION AS version');
  const isBabelfish = version.includes('Babelfish');
  if (isBabelfish) say('This server is Babelfish, so the tests of locking are skipped.');
  // Ordering keys need it, and Babelfish always reads that way. test/mssql makes a database without it.
  else await execute(serverUrl, `ALTER DATABASE ${name} SET READ_COMMITTED_SNAPSHOT ON`);
  const drop = async () => {
    // Ends the sessions that are left. Not every edition allows it, and the drop may well succeed without.
    await execute(serverUrl, `ALTER DATABASE ${name} SET SINGLE_USER WITH ROLLBACK IMMEDIATE`).catch(() => {});
    await retry(5, () => execute(serverUrl, `DROP DATABASE ${name}`));
  };
  return { name, url, drop, env: { TEST_ON_BABELFISH: isBabelfish ? '1' : '' } };
}

module.exports = { createScratchDatabase, prepareServer };
