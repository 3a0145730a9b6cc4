import { hostname } from 'node:os';
import type { ThrottleDefinition } from '../contracts/throttles';
import { ownDefinition, type HandlerFingerprint, type Registry } from '../handlers/registry';
import type { ApplicationPool } from '../storage/application-pool';
import type { Connection } from '../storage/connection';
import { liveInstances } from '../storage/instances';
import { SCHEMA_VERSION } from '../storage/schema-version';
import { readJson } from '../support/read-json';
import type { Settings } from '../support/settings';
import { retainedStreams } from './retention';

/** What a worker says of itself to operators and to other workers, in its row of `instance`. */
export interface WorkerDetails {
  /** The schema version that its code needs. Workers of version 2 leave it out. */
  readonly schemaVersion?: number;
  /**
   * What keeps its application's tables apart from those of others, such as a schema or a prefix. It is absent if the worker
   * was given a `schema` option, and so shares its messages on purpose.
   */
  readonly separation?: string;
  readonly host: string;
  readonly pid: number;
  readonly consumers: Settings['consumers'];
  readonly types: readonly string[];
  /** The handlers of each message type and subscription. */
  readonly handlers: readonly (readonly [type: string, fingerprints: readonly HandlerFingerprint[]])[];
  /** For how long it keeps finished messages. */
  readonly keepFor: number;
  /** The streams whose finished messages it purges. */
  readonly retains: readonly string[];
  /** The throttle of each type that has one. */
  readonly throttles: readonly (readonly [type: string, throttle: ThrottleDefinition])[];
  /** The keys of the maintenance tasks that it would run for the whole schema. */
  readonly sweeps?: readonly string[];
}

export function detailsOf(settings: Settings, { routes }: Registry, pool: ApplicationPool): WorkerDetails {
  const ofMessages = [...routes].filter(([, { definition }]) => definition.kind === 'message');
  return {
    schemaVersion: SCHEMA_VERSION,
    separation: settings.isSchemaChosen ? undefined : pool.separation(settings.schema),
    host: hostname(),
    pid: process.pid,
    consumers: settings.consumers,
    types: [...routes.keys()],
    handlers: ofMessages.map(([type, { handlers }]) => [type, handlers.map(({ fingerprint }) => fingerprint)]),
    keepFor: settings.retention.keepFor,
    retains: [...retainedStreams(settings).keys()],
    throttles: [...routes].flatMap(([type, route]) => {
      const throttle = ownDefinition(route)?.throttle;
      return throttle ? [[type, throttle] as const] : [];
    }),
  };
}

/** Stands in for the fields that the worker of an earlier release does not give. */
const NO_DETAILS: WorkerDetails = {
  host: '',
  pid: 0,
  consumers: {},
  types: [],
  handlers: [],
  keepFor: 0,
  retains: [],
  throttles: [],
};

export interface LiveWorker extends WorkerDetails {
  readonly instanceId: string;
  readonly startedAt: number;
}

/** The workers whose last heartbeat still holds. */
export async function liveWorkers(connection: Connection): Promise<LiveWorker[]> {
  const rows = await liveInstances(connection);
  return rows.map(({ instanceId, startedAt, details }) => ({
    ...NO_DETAILS,
    ...(readJson(details) as Partial<WorkerDetails>),
    instanceId,
    startedAt,
  }));
}

/** Whether a worker takes the messages of this type that wait in this stream. */
export function takes({ types, consumers }: LiveWorker, type: string, stream: string): boolean {
  return types.includes(type) && Object.hasOwn(consumers, stream);
}

/** Whether two workers consume a stream in common. */
export function shareStream(one: WorkerDetails, other: WorkerDetails): boolean {
  return Object.keys(one.consumers).some((stream) => Object.hasOwn(other.consumers, stream));
}
