import path from 'node:path';
import { readFile } from 'node:fs/promises';
import { build } from 'esbuild';

/** The browser's files, by name. */
export type Assets = Record<string, string>;

const BUNDLED_PACKAGES = ['preact', 'uplot'];

/**
 * Bundles ui/ for the browser. This code runs only in a checkout. `npm run build` calls it once, and replaces this
 * module with one that holds the result (see build.ts), so the package needs neither esbuild nor any file beside its
 * code.
 */
export async function loadAssets(): Promise<Assets> {
  const notice = `/*!\n${(await Promise.all(BUNDLED_PACKAGES.map(licenceOf))).join('\n')}*/`;
  const folder = path.join(__dirname, 'ui');
  const { outputFiles } = await build({
    absWorkingDir: folder,
    entryPoints: { app: 'main.tsx', icon: 'icon.svg' },
    loader: { '.svg': 'copy' },
    outdir: 'out',
    write: false,
    bundle: true,
    minify: true,
    target: ['chrome123', 'firefox120', 'safari17.5'],
    banner: { js: notice, css: notice },
  });
  return Object.fromEntries(outputFiles.map((file) => [path.basename(file.path), file.text]));
}

async function licenceOf(name: string): Promise<string> {
  const folder = path.dirname(require.resolve(`${name}/package.json`));
  return `${name}\n\n${await readFile(path.join(folder, 'LICENSE'), 'utf8')}`;
}
