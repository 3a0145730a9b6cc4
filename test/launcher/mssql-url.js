const isMssqlUrl = (url) => /^mssql:/i.test(url ?? '');

function parseValue(text) {
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === 'true';
  return /^\d+$/.test(text) ? Number(text) : text;
}

/** Reads `mssql://user:password@host:port/database?encrypt=false`. Query parameters become the driver's options. */
function parseMssqlUrl(text) {
  const url = new URL(text);
  return {
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port: Number(url.port || 1433),
    username: decodeURIComponent(url.username),
    password: decodeURIComponent(url.password),
    database: decodeURIComponent(url.pathname.slice(1)) || 'master',
    options: Object.fromEntries([...url.searchParams].map(([name, value]) => [name, parseValue(value)])),
  };
}

module.exports = { isMssqlUrl, parseMssqlUrl };
