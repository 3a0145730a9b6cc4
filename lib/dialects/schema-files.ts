import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';

/** The scripts that take a database from version `from` to version `to`. A file's name starts with its version. */
export function schemaScripts(database: 'postgres' | 'mssql', from: number, to: number): string[] {
  const folder = path.join(__dirname, '..', '..', 'schema', database);
  return readdirSync(folder)
    .filter((file) => file.endsWith('.sql') && parseInt(file, 10) > from && parseInt(file, 10) <= to)
    .sort()
    .map((file) => readFileSync(path.join(folder, file), 'utf8'));
}
