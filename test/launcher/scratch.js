const { randomBytes } = require('node:crypto');

/** The name and the URL for a new database on the same server. */
function scratchBeside(serverUrl) {
  if (!URL.canParse(serverUrl)) {
    throw new Error('The database URL is not of the form scheme://user:password@host:port/database.');
  }
  const name = `outbox_scratch_${randomBytes(6).toString('hex')}`;
  const url = new URL(serverUrl);
  url.pathname = `/${name}`;
  return { name, url: url.href };
}

/** Names the server without its password. */
function cannotCreate(serverUrl, cause) {
  const reason = cause.message || cause.code;
  const fix = 'The server must be running, and the user must be allowed to create databases.';
  return new Error(`Could not create a scratch database on ${new URL(serverUrl).host}: ${reason}. ${fix}`, { cause });
}

module.exports = { cannotCreate, scratchBeside };
