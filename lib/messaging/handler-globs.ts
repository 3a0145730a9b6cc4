import { ConfigurationError } from '../contracts/errors';
import type { HandlerSource } from '../contracts/options';
import { handlersIn } from '../handlers/discovery';
import { matchFiles } from '../handlers/match-files';
import { quote } from '../support/text';
import { loadFile } from '../typeorm/load-file';

const CODE_FILE = /(?<!\.d)\.[cm]?[jt]s$/;

/**
 * Replaces each glob by the handlers that its files export. The files are loaded in the way that TypeORM loads
 * entities.
 */
export async function expandGlobs(sources: readonly HandlerSource[]): Promise<HandlerSource[]> {
  const expanded: HandlerSource[] = [];
  for (const source of sources) {
    if (typeof source === 'string') expanded.push(...(await loadGlob(source)));
    else expanded.push(source);
  }
  return expanded;
}

async function loadGlob(pattern: string): Promise<object[]> {
  const matches = await matchFiles(pattern.trim());
  const files = matches.filter((file) => CODE_FILE.test(file)).sort();
  const handlers: object[] = [];
  for (const file of files) handlers.push(...handlersIn(await loadFile(file)));
  if (handlers.length > 0) return handlers;
  const problem =
    files.length === 0 ? `matches no file from ${process.cwd()}` : 'matches no file that exports a handler';
  throw new ConfigurationError(`The handlers glob ${quote(pattern)} ${problem}.`);
}
