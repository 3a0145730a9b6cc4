import type {
  DefinitionOptions,
  EventDefinition,
  EventOptions,
  PayloadSchema,
  SubscriptionDefinition,
} from '../contracts/definition';
import { createDefinition, definitionShape, typeName } from '../enqueue/define-message';
import { priority, streamName } from '../support/fields';
import { optionsObject, parseOrThrow } from '../support/parse';
import { quote } from '../support/text';

/** Separates an event's name from a subscriber's in the type of a subscription, so neither name may contain it. */
export const SEPARATOR = '/';

const namePart = typeName.refine((name) => !name.includes(SEPARATOR), {
  error: (issue) => `${quote(issue.input)} must not hold '${SEPARATOR}', which separates an event from its subscriber`,
});

const { schema, ...messageShape } = definitionShape;
const { stream, requireTenant } = messageShape;
const eventOptions = optionsObject({ schema, stream, priority: messageShape.priority, requireTenant });

/**
 * Declares an event whose payload a schema checks. A publisher needs only this definition, and each subscription gets a
 * message of its own.
 *
 * @example
 * ```ts
 * const OrderShipped = defineEvent('order.shipped', { schema: z.object({ orderId: z.number() }) });
 *
 * // In the service that subscribes:
 * const bill = handler(OrderShipped.subscription('billing'), ({ payload }) => charge(payload.orderId));
 *
 * // In the service that publishes:
 * await messaging.queue(tx).publish(OrderShipped, { orderId: 7 });
 * ```
 */
export function defineEvent<Output, Input>(
  name: string,
  options: EventOptions & { schema: PayloadSchema<Output, Input> },
): EventDefinition<Output, Input>;
/**
 * Declares an event whose payload is the JSON type `T`.
 *
 * @example
 * ```ts
 * const UserRegistered = defineEvent<{ userId: string }>('user.registered');
 * ```
 */
export function defineEvent<T = unknown>(name: string, options?: EventOptions): EventDefinition<T>;
export function defineEvent(name: string, options: EventOptions = {}): EventDefinition {
  parseOrThrow(namePart, name, 'The name of an event');
  const event: EventDefinition = Object.freeze({
    ...parseOrThrow(eventOptions, options, `Bad definition of ${quote(name)}`),
    kind: 'event',
    name,
    subscription: (subscriber: string, own: DefinitionOptions = {}) => defineSubscription(event, subscriber, own),
  });
  return event;
}

function defineSubscription(event: EventDefinition, subscriber: string, options: unknown): SubscriptionDefinition {
  parseOrThrow(namePart, subscriber, `The name of a subscriber of '${event.name}'`);
  const subscriptionOptions = optionsObject({
    ...messageShape,
    stream: streamName.default(event.stream),
    priority: priority.default(event.priority),
    requireTenant: requireTenant.unwrap().default(event.requireTenant),
  });
  const name = event.name + SEPARATOR + subscriber;
  parseOrThrow(typeName, name, `The name of the subscription ${quote(name)}`);
  const fixed = { schema: event.schema, event, subscriber };
  return createDefinition<SubscriptionDefinition>('message', name, subscriptionOptions, options, fixed);
}
