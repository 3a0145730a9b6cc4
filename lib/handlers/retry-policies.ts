import type { RetryPolicy } from '../contracts/retry';
import { readJson } from '../support/read-json';
import { completeRetry, retryOptions, type Budget } from '../support/retry';
import type { Settings } from '../support/settings';
import { ownDefinition, type Route } from './registry';

const MAX_CACHED = 1000;

/**
 * Finds a message's retry policy: the one stored with it, else that of this host's definition, else the host's default.
 */
export class RetryPolicies {
  /** Parsed policies, by their stored text. */
  private readonly stored = new Map<string, RetryPolicy | undefined>();

  constructor(private readonly settings: Settings) {}

  policy(route: Route, text: string | null): Budget {
    const stored = text === null ? undefined : this.read(text);
    if (stored) return stored;
    const { retry, jobRetry } = this.settings;
    const declared = ownDefinition(route)?.retry;
    if (declared) return completeRetry(declared, retry);
    return route.definition.kind === 'job' && !ownDefinition(route)!.isWorkflow ? jobRetry : retry;
  }

  private read(text: string): RetryPolicy | undefined {
    if (this.stored.has(text)) return this.stored.get(text);
    if (this.stored.size >= MAX_CACHED) this.stored.clear();
    let policy: RetryPolicy | undefined;
    try {
      policy = completeRetry(retryOptions.parse(readJson(text)), this.settings.retry);
    } catch {
      // A damaged policy is treated as none.
    }
    this.stored.set(text, policy);
    return policy;
  }
}
