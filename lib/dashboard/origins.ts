import type { Admin, ErrorInfo, StepInfo } from '../index';

// A hook may decide by a type, but text travels. A delivery copies its event, a failure notice holds the message that
// failed, and the error of a workflow quotes that of its child. So a value is shown to the hook under each type that it
// may have come from.

export const FAILURE_SUFFIX = ':failed';
const DELIVERY = /^([^/]+)\/[^/]+$/;
/** How many workflows' answers are remembered. A list asks for the same ones every few seconds. */
const REMEMBERED = 1000;

/**
 * The types of which a message of this type is a copy, the earliest first, and then its own. Unless `isDelivery` says
 * otherwise, a name of the form `event/subscriber` is taken for a delivery's, since a list does not tell.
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

  /** For a message of which only the id and the error are at hand. */
  async behind(id: string, error: Pick<ErrorInfo, 'name' | 'message'>): Promise<string[]> {
    if (error.name !== 'StepFailedError') return [];
    const key = id + error.message;
    const types = this.known.get(key) ?? (await this.of((await this.admin.get(id))?.steps));
    if (this.known.size >= REMEMBERED) this.known.clear();
    this.known.set(key, types);
    return types;
  }

  async of(steps: readonly StepInfo[] = []): Promise<string[]> {
    const types = new Set<string>();
    for (const { children, error } of steps) {
      if (!children?.failed) continue;
      // The children that did not succeed are listed first.
      if (error) for (const type of await this.behind(children.ids[0]!, error)) types.add(type);
      types.add(children.type);
    }
    return [...types];
  }
}
