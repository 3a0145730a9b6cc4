// The last step of `npm run build`: writes the browser's files into the compiled package, as the module `assets`.
// Usage: tsx lib/dashboard/build.ts <the compiler's outDir>
import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import { loadAssets } from './assets';

async function main(outDir = 'dist'): Promise<void> {
  const code = `'use strict';\nexports.loadAssets = async () => (${JSON.stringify(await loadAssets(), null, 2)});\n`;
  await writeFile(path.join(outDir, 'dashboard', 'assets.js'), code);
}

void main(process.argv[2]);
