// What tests and benchmarks may use of the launcher. index.d.ts describes it.
const { guard } = require('./guard');
const { startLocalPostgres } = require('./local-postgres');
const { isMssqlUrl, parseMssqlUrl } = require('./mssql-url');
const { ensureProgram, environmentFor, findProgram } = require('./programs');
const { freePort, serverAccount, serverFolder } = require('./sandbox');

module.exports = {
  ensureProgram,
  environmentFor,
  findProgram,
  freePort,
  guard,
  isMssqlUrl,
  parseMssqlUrl,
  serverAccount,
  serverFolder,
  startLocalPostgres,
};
