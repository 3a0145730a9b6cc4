import { ConfigurationError } from '../contracts/errors';
import type { Registry } from '../handlers/registry';
import { requireStream, type Settings } from '../support/settings';
import { adapterOf } from '../typeorm/data-source';
import { separationOf } from '../typeorm/separation';
import { FEATURES } from './features';

/** Throws for handlers and consumers that cannot work together. */
export function checkWiring(settings: Settings, registry: Registry): void {
  const { consumers, streams } = settings;
  const [consumer] = Object.keys(consumers);
  if (consumer !== undefined && registry.routes.size === 0) {
    throw new ConfigurationError(
      `The consumer of the stream '${consumer}' has no handlers. List them in 'handlers', or remove the consumer.`,
    );
  }
  for (const [name, { definition }] of registry.routes)
    requireStream(streams, definition.stream, `Bad handler of '${name}'`);
  for (const feature of FEATURES) feature.checkHandlers?.(registry);
}

/**
 * Warns of the driver's risky settings, and of handlers and consumers whose streams do not match. A mismatch is
 * probably a mistake, but is no error, because a message can be enqueued to another stream than its type's.
 */
export function warnOfWiring({ consumers, dataSource, isWebHost, logger }: Settings, registry: Registry): void {
  const warning = adapterOf(dataSource).warning?.(dataSource);
  if (warning) logger.warn(warning);
  if (isWebHost) return;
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

/**
 * Warns if the DataSource keeps its entities apart from other applications', while the messages are in the default
 * schema. Our tables ignore that separation, so each application would run the other's messages.
 */
export function warnOfSharedSchema({ dataSource, schema, isSchemaChosen, logger }: Settings): void {
  const reason = separationOf(dataSource, schema);
  if (isSchemaChosen || !reason) return;
  logger.warn(
    `The DataSource has ${reason}, but messages are kept in the schema '${schema}', which every host on this database ` +
      `shares by default. Give each application or tenant its own 'schema' option, or set schema: '${schema}' to share it.`,
  );
}
