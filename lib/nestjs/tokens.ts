import { Inject } from '@nestjs/common';
import { Messaging } from '../index';

/** The injection token of a `Messaging`: the class itself, unless the module was registered with a `name`. */
export function getMessagingToken(name?: string): typeof Messaging | string {
  return name === undefined ? Messaging : `Messaging:${name}`;
}

/**
 * Injects the `Messaging` of the module that was registered with this `name`. With no name, it injects that of the
 * unnamed registration.
 *
 * @example
 * ```ts
 * class Orders {
 *   constructor(@InjectMessaging('billing') private readonly messaging: Messaging) {}
 * }
 * ```
 */
export function InjectMessaging(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(getMessagingToken(name));
}
