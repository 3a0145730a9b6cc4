// This package uses members of TypeORM and of the drivers that are not part of their public API, while its peer ranges
// are open. An update of theirs could then silently change what a rollback means. So each such member is checked
// before it is relied on, and a missing one is refused with an error that names the package and its version.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { ConfigurationError } from '../contracts/errors';

export type Library = 'TypeORM' | 'pg' | 'mysql2' | 'mssql' | 'tedious';

/** The error for an internal of TypeORM or a driver that is not as this package knows it. */
export function changedInternals(library: Library, what: string): ConfigurationError {
  const version = installedVersion(library.toLowerCase());
  const earlier = version ? `a version before ${library} ${version}` : `an earlier ${library}`;
  return new ConfigurationError(
    `typeorm-outbox cannot work with this version of ${library}, because ${what}. ` +
      `Update typeorm-outbox, or go back to ${earlier}.`,
  );
}

/** Refuses an object that lacks one of the methods that we call or replace. `name` is what the error calls it. */
export function requireMethods(library: Library, name: string, object: unknown, methods: readonly string[]): void {
  const missing = methods.find((method) => typeof Reflect.get(Object(object) as object, method) !== 'function');
  if (missing) throw changedInternals(library, `${name}.${missing}() is gone`);
}

/** Refuses an object that lacks one of the fields that we read or set. A field may hold any value. */
export function requireFields(library: Library, name: string, object: unknown, fields: readonly string[]): void {
  const missing = fields.find((field) => !(field in Object(object)));
  if (missing) throw changedInternals(library, `${name}.${missing} is gone`);
}

/** Reads the manifest as a file, since not every package exports it. A bundled application has none to read. */
function installedVersion(name: string): string | undefined {
  const folders = typeof module === 'undefined' ? [] : (module.paths ?? []);
  for (const folder of folders) {
    try {
      return (JSON.parse(readFileSync(path.join(folder, name, 'package.json'), 'utf8')) as { version: string }).version;
    } catch {
      // The package may be in the next folder.
    }
  }
  return undefined;
}
