import type { Registry } from '../consumer/registry';
import { ConfigurationError } from '../core/errors';
import { requireStream, type Settings } from '../core/settings';
import { declaredSchedules } from '../jobs/declarations';

/** Throws for handlers and consumers that cannot work together. */
export function checkWiring({ consumers, streams }: Settings, registry: Registry): void {
  const [consumer] = Object.keys(consumers);
  if (consumer !== undefined && registry.routes.size === 0) {
    throw new ConfigurationError(
      `The consumer of the stream '${consumer}' has no handlers. List them in 'handlers', or remove the consumer.`,
    );
  }
  for (const [name, { definition }] of registry.routes)
    requireStream(streams, definition.stream, `Bad handler of '${name}'`);
  declaredSchedules(registry);
}

/** Warns of what is probably a mistake, but is right if messages are enqueued to another stream than their own. */
export function warnOfWiring({ consumers, logger }: Settings, registry: Registry): void {
  const handled = new Set<string>();
  for (const [name, { definition }] of registry.routes) {
    handled.add(definition.stream);
    if (Object.hasOwn(consumers, definition.stream)) continue;
    logger.warn(
      `'${name}' has a handler, but its stream '${definition.stream}' has no consumer here. Add it to 'consumers'.`,
    );
  }
  for (const stream of Object.keys(consumers).filter((name) => !handled.has(name))) {
    logger.warn(
      `The consumer of '${stream}' has no handlers whose type names that stream. It gets only what is enqueued with { stream }.`,
    );
  }
}
