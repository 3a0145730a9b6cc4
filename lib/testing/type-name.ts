import { ValidationError, type Definition, type EventDefinition, type FailureDefinition } from '../index';
import { hasKind, kindInWords } from '../messaging/test-seam';

/**
 * The stored name of a definition. Any other value is refused, because a look-up by it would find nothing, and a test
 * that expects no messages would pass by mistake.
 */
export function typeName(type: Definition | EventDefinition | FailureDefinition): string {
  if (hasKind(type, 'message', 'job', 'event', 'failure')) return type.name;
  throw new ValidationError(
    `Expected what defineMessage(), defineJob() or defineEvent() returned, not ${kindInWords(type)}.`,
  );
}
