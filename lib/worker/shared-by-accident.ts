import { ConfigurationError } from '../contracts/errors';
import { quote } from '../support/text';
import { liveWorkers, shareStream, type WorkerDetails } from './details';
import type { WorkerServices } from './services';

/**
 * Refuses to start beside a worker that takes the same messages but writes to other tables, as when each tenant has a
 * DataSource of its own. Each would run the other's messages. A worker that was given a `schema` shares it on purpose.
 * Call this after the first heartbeat, so that of two workers that start together, at least one sees the other.
 */
export async function refuseAccidentalSharing(
  { settings, workerStore }: WorkerServices,
  own: WorkerDetails,
): Promise<void> {
  if (own.separation === undefined) return;
  const other = (await liveWorkers(workerStore.connections.in('autocommit'))).find(
    (worker) =>
      worker.separation !== undefined &&
      worker.separation !== own.separation &&
      own.types.some((type) => worker.types.includes(type)) &&
      shareStream(own, worker),
  );
  if (!other) return;
  await workerStore.deregister();
  throw new ConfigurationError(
    `This DataSource has ${own.separation || 'the default schema'}, and that of the live worker ` +
      `${quote(other.instanceId)} has ${other.separation || 'the default schema'}. Both would run the same messages. ` +
      `Give each application or tenant its own 'schema' option, or set schema: '${settings.schema}' to share them.`,
  );
}
