import { LIMITS } from '../contracts/limits';
import type { ThrottleDefinition, ThrottleOptions } from '../contracts/throttles';
import { duration } from '../support/duration';
import { name } from '../support/fields';
import { integer, optionsObject, parseOrThrow } from '../support/parse';
import { quote } from '../support/text';

const MIN_PERIOD_MS = 10;
const MAX_PERIOD_MS = 31 * 86_400_000;

export const throttleName = name(LIMITS.typeName);

const count = integer(1, LIMITS.throttleCount);
const rate = optionsObject({ max: count, per: duration(MIN_PERIOD_MS, MAX_PERIOD_MS) });

const limits = optionsObject({ concurrency: count.optional(), rate: rate.optional() });
const throttleOptions = optionsObject({ ...limits.shape, perGroup: limits.optional() });

export const limitsOverride = optionsObject({ concurrency: count.nullish(), rate: rate.nullish() });
export const throttleOverride = optionsObject({ ...limitsOverride.shape, perGroup: limitsOverride.optional() });

/** Declares limits that hold across all hosts, for the messages, jobs and subscriptions that name it. */
export function defineThrottle(name: string, options: ThrottleOptions = {}): ThrottleDefinition {
  parseOrThrow(throttleName, name, 'The name of a throttle');
  return Object.freeze({
    kind: 'throttle',
    name,
    ...parseOrThrow(throttleOptions, options, `Bad throttle ${quote(name)}`),
  });
}
