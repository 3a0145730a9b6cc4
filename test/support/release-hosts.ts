// Hosts of the last release, and the schemas that earlier releases leave behind.
import type { DataSource } from 'typeorm';
import { schemaSql, type MessagingOptions } from 'typeorm-outbox';
import { applySql } from './catalog';
import { dialect } from './database';
import { quickOptions, uniqueName } from './harness';
import { loadRelease } from './release';

interface Owner {
  dataSource: DataSource;
  schema: string;
  onCleanup(cleanup: () => unknown): void;
}

/** The last release's package. Give its hosts definitions and handlers that it made. */
export const release = loadRelease();

/** The schema versions that a database may have before an upgrade. MySQL and MariaDB begin at version 2. */
export const OLDER_VERSIONS = dialect === 'mysql' ? [2] : [1, 2];

/** A host of the last release that is not started, with the defaults of the harness's own. It is stopped after the test. */
export function releasedHost({ dataSource, schema, onCleanup }: Owner, options: Partial<MessagingOptions> = {}) {
  const logs: string[] = [];
  const host = release.createMessaging({
    dataSource,
    schema,
    ...quickOptions(logs),
    ...options,
  });
  onCleanup(() => host.stop());
  return Object.assign(host, { logs });
}

/** Installs an older schema version, or nothing for version 0, and resolves with the schema's name. */
export async function installVersion(dataSource: DataSource, version: number, schema = uniqueName()): Promise<string> {
  if (version > 0) await applySql(dataSource, schemaSql({ database: dialect, schema, to: version }));
  return schema;
}
