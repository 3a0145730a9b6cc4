import type { DataSource } from 'typeorm';
import { quote } from '../support/text';

/** The options with which applications or tenants keep their entities apart in one database. */
interface Options {
  readonly schema?: string;
  readonly entityPrefix?: string;
  readonly url?: string;
  readonly extra?: { readonly options?: string };
}

/** Schemas that say nothing of whom a DataSource serves. */
const USUAL_SCHEMAS = ['public', 'dbo'];
const SEARCH_PATH = /search_path(?:=|%3D)([^&\s]*)/i;

/** In words, all that keeps a DataSource's entities apart from those of others. It is empty if nothing does. */
export function separationOf(dataSource: DataSource, ownSchema: string): string {
  const { schema, entityPrefix, url = '', extra } = dataSource.options as Options;
  const searchPath = SEARCH_PATH.exec(`${extra?.options ?? ''} ${url.split('?').slice(1).join('?')}`)?.[1];
  return [
    schema && ![...USUAL_SCHEMAS, ownSchema].includes(schema) && `the schema ${quote(schema)}`,
    entityPrefix && `the entityPrefix ${quote(entityPrefix)}`,
    searchPath !== undefined && `the search_path ${quote(searchPath)}`,
  ]
    .filter(Boolean)
    .join(' and ');
}
