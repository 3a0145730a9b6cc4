import { ConfigurationError, Messaging } from '../index';
import { Admin } from '../messaging/test-seam';

/**
 * Gives a recorder the rest of `Messaging`, as methods that throw an error which says what is missing. Reading a member
 * does not throw, because a service may keep `admin` in its constructor and never use it. A test can assign its own
 * mock over any member.
 */
export function addMissingMembers(recorder: object): void {
  const methods = methodsOf(Messaging).filter((name) => !(name in recorder));
  const members = {
    ...throwingMethods('', methods),
    admin: {
      ...throwingMethods('admin.', methodsOf(Admin)),
      schedules: throwingMethods('admin.schedules.', ['list', 'search', 'enable', 'disable', 'run']),
      subscriptions: throwingMethods('admin.subscriptions.', ['list', 'remove', 'replay']),
      throttles: throwingMethods('admin.throttles.', ['list', 'set', 'reset']),
    },
    dispatcher: throwingMethods('dispatcher.', ['send']),
    events$: throwingMethods('events$.', ['subscribe', 'pipe', 'forEach']),
  };
  for (const [name, value] of Object.entries(members)) {
    Object.defineProperty(recorder, name, { value, writable: true, configurable: true });
  }
}

function methodsOf({ prototype }: { prototype: object }): string[] {
  return Object.getOwnPropertyNames(prototype).filter((name) => name !== 'constructor');
}

function throwingMethods(owner: string, methods: readonly string[]): Record<string, () => never> {
  const refuse = (method: string) => (): never => {
    throw new ConfigurationError(
      `A recorder has no ${owner}${method}(): it only records what goes to queue() and jobs(). ` +
        'Assign a mock to it, or use createMessaging() and createTestKit() on a database.',
    );
  };
  return Object.fromEntries(methods.map((method) => [method, refuse(method)]));
}
