import { isSubscription } from '../enqueue/define-message';
import type { HandlerFingerprint } from '../handlers/registry';
import { quote } from '../support/text';
import { detailsOf, liveWorkers, shareStream, type WorkerDetails } from '../worker/details';
import type { FeatureServices } from '../worker/extension';
import { readSubscriptions } from './subscriptions';

type RivalServices = Pick<
  FeatureServices,
  'connections' | 'settings' | 'registry' | 'instanceId' | 'outbox' | 'reporter'
>;

/**
 * Warns of handlers that will not get the messages that they expect. It looks after this worker's first heartbeat, so
 * of two that start together, at least one sees the other.
 */
export async function warnOfConflicts(services: RivalServices): Promise<void> {
  try {
    await warnOfRivals(services);
    await warnOfTakenNames(services);
  } catch (error) {
    services.reporter.problem("compare the workers' handlers", error);
  }
}

async function warnOfRivals({ outbox, connections, settings, registry, instanceId }: RivalServices): Promise<void> {
  const own = detailsOf(settings, registry, outbox.store.pool);
  const others = (await liveWorkers(connections.in('autocommit'))).filter(
    (other) => other.instanceId !== instanceId && shareStream(own, other),
  );
  for (const [type, fingerprints] of own.handlers) {
    const rival = others.find((other) => {
      const theirs = other.handlers.find(([name]) => name === type)?.[1];
      return theirs?.every((a) => fingerprints.every((b) => differ(a, b, areOtherServices(own, other))));
    });
    if (!rival) continue;
    const fix = isSubscription(registry.routes.get(type)!.definition)
      ? "If each should get every event, give each a subscription of its own: event.subscription('name')."
      : 'If each should get every one, publish an event (defineEvent), and give each handler a subscription of its own.';
    settings.logger.warn(
      `'${type}' has a different handler in the live worker ${quote(rival.instanceId)}, and each message goes to only one of the two. ${fix}`,
    );
  }
}

/** A deploy changes a function's text, so that tells two handlers apart only where they are in different services. */
function differ(a: HandlerFingerprint, b: HandlerFingerprint, areOtherServices: boolean): boolean {
  return a.name && b.name ? a.name !== b.name : areOtherServices && a.digest !== b.digest;
}

function areOtherServices(a: WorkerDetails, b: WorkerDetails): boolean {
  return a.types.some((type) => !b.types.includes(type)) && b.types.some((type) => !a.types.includes(type));
}

/** Only a warning, since a message type that has become an event may have a backlog left to run. */
async function warnOfTakenNames({ connections, settings, registry }: RivalServices): Promise<void> {
  const events = new Set((await readSubscriptions(connections.in('autocommit'))).map(({ event }) => event));
  for (const name of events) {
    if (!registry.routes.has(name)) continue;
    settings.logger.warn(
      `'${name}' is handled here as a message or a job, but others subscribe to it as an event. ` +
        "This handler gets nothing that is published. Handle event.subscription('name'), or rename one of the two.",
    );
  }
}
