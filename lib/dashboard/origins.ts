import type { Admin, ErrorInfo, StepInfo } from '../index';

// A redaction hook may decide by a message's type, but one type's data gets copied into messages of other types. A
// subscription's message copies its event, a MessageFailed holds the message that failed, and a workflow's error quotes
// that of its child. So a value is passed to the hook under each type that it may have come from, and this file finds
// those types. For 'order.paid/mail:failed' they are 'order.paid', 'order.paid/mail' and that type itself.

export const FAILURE_SUFFIX = ':failed';
const DELIVERY = /^([^/]+)\/[^/]+$/;
/** For how many workflows the types are cached. An open list asks for the same workflows every few seconds. */
const REMEMBERED = 1000;

/**
 * The types from which a message of this type has copied its data, the earliest first, and then its own type. A type of
 * the form `event/subscriber` is taken to be a subscription's unless `isDelivery` is false, because a row of a list has
 * no `eventId` to tell by.
 */
export function copiedTypes(type: string, isDelivery = true): string[] {
  if (type.endsWith(FAILURE_SUFFIX)) return [...copiedTypes(type.slice(0, -FAILURE_SUFFIX.length)), type];
  const event = isDelivery ? DELIVERY.exec(type)?.[1] : undefined;
  return event === undefined ? [type] : [event, type];
}

/** Finds the types of the children, at any depth, whose errors a workflow may quote. */
export class FailedChildren {
  private readonly known = new Map<string, string[]>();

  constructor(private readonly admin: Admin) {}

  /**
   * The types of the failed children of a message whose steps are not at hand. It reads them if the error is a step's.
   */
  async ofMessage(id: string, error: Pick<ErrorInfo, 'name' | 'message'>): Promise<string[]> {
    if (error.name !== 'StepFailedError') return [];
    const key = id + error.message;
    const types = this.known.get(key) ?? (await this.ofSteps((await this.admin.get(id))?.steps));
    if (this.known.size >= REMEMBERED) this.known.clear();
    this.known.set(key, types);
    return types;
  }

  /** The types of the failed children of these steps, the deepest first. */
  async ofSteps(steps: readonly StepInfo[] = []): Promise<string[]> {
    const types = new Set<string>();
    for (const { children, error } of steps) {
      if (!children?.failed) continue;
      // The children that did not succeed are listed first.
      if (error) for (const type of await this.ofMessage(children.ids[0]!, error)) types.add(type);
      types.add(children.type);
    }
    return [...types];
  }
}
