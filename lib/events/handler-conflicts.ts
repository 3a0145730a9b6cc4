import { isSubscription } from '../enqueue/define-message';
import type { HandlerFingerprint } from '../handlers/registry';
import { quote } from '../support/text';
import { detailsOf, liveWorkers, shareStream, type WorkerDetails } from '../worker/details';
import type { FeatureServices } from '../worker/extension';
import { readSubscriptions } from './subscriptions';

type ConflictServices = Pick<
  FeatureServices,
  'connections' | 'settings' | 'registry' | 'instanceId' | 'outbox' | 'reporter'
>;

/**
 * Warns of handlers that will not get the messages that they expect. It runs after this worker's first heartbeat, so of
 * two workers that start together, at least one sees the other.
 */
export async function warnOfConflicts(services: ConflictServices): Promise<void> {
  try {
    await warnOfCompetingHandlers(services);
    await warnOfTakenNames(services);
  } catch (error) {
    services.reporter.problem("compare the workers' handlers", error);
  }
}

/**
 * Warns if another live worker has different handlers for one of this worker's types, in a stream that both consume.
 */
async function warnOfCompetingHandlers({
  outbox,
  connections,
  settings,
  registry,
  instanceId,
}: ConflictServices): Promise<void> {
  const own = detailsOf(settings, registry, outbox.store.pool);
  const others = (await liveWorkers(connections.in('autocommit'))).filter(
    (other) => other.instanceId !== instanceId && shareStream(own, other),
  );
  for (const [type, fingerprints] of own.handlers) {
    const competitor = others.find((other) => {
      const theirs = other.handlers.find(([name]) => name === type)?.[1];
      return theirs?.every((a) => fingerprints.every((b) => differ(a, b, areDifferentServices(own, other))));
    });
    if (!competitor) continue;
    const fix = isSubscription(registry.routes.get(type)!.definition)
      ? "If each should get every event, give each a subscription of its own: event.subscription('name')."
      : 'If each should get every one, publish an event (defineEvent), and give each handler a subscription of its own.';
    settings.logger.warn(
      `'${type}' has a different handler in the live worker ${quote(competitor.instanceId)}, and each message goes to only one of the two. ${fix}`,
    );
  }
}

/**
 * Whether two handlers are different ones. Names decide if both have a name. Otherwise the digests of their texts
 * decide, but only between different services, since a deploy of one service changes a function's text too.
 */
function differ(a: HandlerFingerprint, b: HandlerFingerprint, areDifferentServices: boolean): boolean {
  return a.name && b.name ? a.name !== b.name : areDifferentServices && a.digest !== b.digest;
}

/** Two workers count as different services if each handles a type that the other does not. */
function areDifferentServices(a: WorkerDetails, b: WorkerDetails): boolean {
  return a.types.some((type) => !b.types.includes(type)) && b.types.some((type) => !a.types.includes(type));
}

/**
 * Warns if this worker handles a message type that has the name of an event. That is not an error, since a message type
 * that has become an event may still have messages left to run.
 */
async function warnOfTakenNames({ connections, settings, registry }: ConflictServices): Promise<void> {
  const events = new Set((await readSubscriptions(connections.in('autocommit'))).map(({ event }) => event));
  for (const name of events) {
    if (!registry.routes.has(name)) continue;
    settings.logger.warn(
      `'${name}' is handled here as a message or a job, but others subscribe to it as an event. ` +
        "This handler gets nothing that is published. Handle event.subscription('name'), or rename one of the two.",
    );
  }
}
