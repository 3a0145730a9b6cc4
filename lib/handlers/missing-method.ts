import { ConfigurationError } from '../contracts/errors';
import { declarationsOf, methodOf, type Declaration } from './declarations';

export function missingMethod(definition: Declaration['definition']): Error {
  return new ConfigurationError(`The handler of '${definition.name}' has no method ${methodOf(definition)}().`);
}

/**
 * For a container that makes handlers: throws unless an instance has the `handle` or `execute` that its class declares.
 */
export function requireHandlerMethods(type: new (...args: never[]) => object, instance: object): void {
  for (const { definition } of declarationsOf(type)) {
    if (typeof Reflect.get(instance, methodOf(definition)) !== 'function') throw missingMethod(definition);
  }
}

/**
 * Whether `new type()` is certain to have no such method. A field or a constructor may add the method, which only an
 * instance would show. But a handler should first be constructed for a run. So an instance is made here only if the
 * class's source gives no sign of adding the method, which means that the class is very likely wrong anyway.
 */
export function surelyLacks(type: new () => object, method: string): boolean {
  if (method in Object(type.prototype)) return false;
  const mention = new RegExp(`\\b${method}\\b(?!\\()`);
  for (let owner: unknown = type; typeof owner === 'function'; owner = Object.getPrototypeOf(owner)) {
    if (mention.test(Function.prototype.toString.call(owner))) return false;
  }
  try {
    return typeof Reflect.get(new type(), method) !== 'function';
  } catch {
    // The constructor may need what only a run has, such as a tenant.
    return false;
  }
}
