import { createHash } from 'node:crypto';
import { loadAssets, type Assets } from './assets';
import { HttpError, type Reply } from './http';

const TYPES = new Map([
  ['app.js', 'text/javascript'],
  ['app.css', 'text/css'],
  ['icon.svg', 'image/svg+xml'],
]);

interface Bundle {
  readonly files: Assets;
  /** A hash of the files. It goes in their URLs, so that a browser may cache them for good. */
  readonly version: string;
}

let loaded: Promise<Bundle> | undefined;

function bundle(): Promise<Bundle> {
  loaded ??= loadAssets().then((files) => {
    const version = createHash('sha256').update(JSON.stringify(files)).digest('hex').slice(0, 12);
    return { files, version };
  });
  return loaded;
}

/** The page holds no data. Its links are bare query strings, so they work under any path and behind any proxy. */
export async function page(): Promise<Reply> {
  const { version } = await bundle();
  const link = (name: string): string => `?asset=${name}&amp;v=${version}`;
  const body = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="robots" content="noindex">
<title>Outbox</title>
<link rel="icon" href="${link('icon.svg')}">
<link rel="stylesheet" href="${link('app.css')}">
<script defer src="${link('app.js')}"></script>
</head>
<body><noscript>The dashboard needs JavaScript.</noscript></body>
</html>
`;
  return { type: 'text/html', body };
}

export async function asset(name: string, wantedVersion: string | null): Promise<Reply> {
  const type = TYPES.get(name);
  if (!type) throw new HttpError(404, 'There is no such file.');
  const { files, version } = await bundle();
  // During a rolling deploy, a host with another version may have served the page. The browser must not cache this
  // host's file under that other version's address.
  const caching = wantedVersion === version ? 'private, max-age=31536000, immutable' : 'no-store';
  return { type, body: files[name]!, headers: { 'Cache-Control': caching } };
}
