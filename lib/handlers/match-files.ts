import { existsSync } from 'node:fs';
import { escapePath, glob } from 'tinyglobby';

/** A backslash that cannot be an escape, because what follows it needs none or is a wildcard. */
const SEPARATOR = /\\(?![()[\]{}!+@|. ])/;

/**
 * The absolute paths that a glob matches. A glob is mostly built from `__dirname` or by `path.join`. So its leading
 * folders that exist on disk are taken literally, whatever characters they hold, and backslashes may separate them.
 */
export function matchFiles(pattern: string): Promise<string[]> {
  const hasEscapes = pattern.includes('/') && !SEPARATOR.test(pattern);
  const parts = pattern.split(hasEscapes ? '/' : /[\\/]/);
  const upTo = (count: number): string => parts.slice(0, count).join('/');
  // At least the last name is left for the pattern, also when a slash follows it.
  const last = parts.findLastIndex(Boolean);
  const folders = parts.findLastIndex((_, count) => count === 0 || (count <= last && existsSync(`${upTo(count)}/`)));
  const rest = parts.slice(folders).join('/');
  const cwd = folders === 0 ? process.cwd() : `${upTo(folders)}/`;
  return glob(existsSync(upTo(parts.length)) ? escapePath(rest) : rest, { cwd, absolute: true });
}
