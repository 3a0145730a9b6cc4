import { createContext } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Queries, Session } from '../protocol';
import { get, type CallError } from './client';
import { now } from './clock';
import { toQuery, type Params } from './route';
import { Store } from './store';

const REFRESH_MS = 2000;
const RETRY_MS = 3000;
const SLOW_MS = 3000;
/**
 * The wait between reads is at least this many times as long as the last answer took, so that open tabs cannot keep a
 * struggling database busy.
 */
const BACK_OFF = 5;
const MAX_BACK_OFF_MS = 30_000;

/** Give this as the period of a query that is too expensive to repeat automatically. */
export const ONCE = Infinity;

export const SessionContext = createContext<Session>({ title: 'Outbox', readOnly: true, searchesErrors: false });
/** Whether pages update by themselves. */
export const isLive = new Store(true);
/** Setting this store makes every query on the page read again at once. */
export const refresh = new Store(undefined);
/** The error of a read that was denied access. It stays set until the `session` query succeeds again. */
export const denial = new Store<CallError | undefined>(undefined);
/** How many queries on the page have failed, or are slow to answer. */
export const stalledQueries = new Store(0);

/** A query's latest answer, and how its latest request has gone. */
export interface Loaded<T> {
  readonly data?: T;
  /** When `data` arrived. */
  readonly at?: number;
  readonly error?: CallError;
  readonly isSlow?: boolean;
}

/** Reads at once, and then at intervals while the tab is visible and live updates are on. */
export function useQuery<Name extends keyof Queries>(
  api: Name,
  params: Params = {},
  every = REFRESH_MS,
): Loaded<Queries[Name]> {
  const key = toQuery({ ...params, api });
  const [stored, setStored] = useState<Loaded<Queries[Name]> & { key?: string }>({});
  const state = stored.key === key ? stored : {};
  const isStalled = state.error !== undefined || state.isSlow;
  useEffect(() => {
    if (!isStalled) return;
    stalledQueries.set(stalledQueries.value + 1);
    return () => stalledQueries.set(stalledQueries.value - 1);
  }, [isStalled]);

  useEffect(() => {
    const update = (change: Loaded<Queries[Name]>): void =>
      setStored((before) => ({ ...(before.key === key && before), ...change, key }));
    let timer: number | undefined;
    let latestRequest = 0;
    let usualTime = 0;
    let isDone = false;
    const load = async (): Promise<void> => {
      clearTimeout(timer);
      timer = window.setTimeout(() => update({ isSlow: true }), SLOW_MS + usualTime);
      const request = ++latestRequest;
      const startedAt = performance.now();
      const result = await get(api, params).then(
        (data) => ({ data, at: now(), error: undefined }),
        (error: CallError) => ({ error }),
      );
      if (request !== latestRequest) return;
      clearTimeout(timer);
      update({ ...result, isSlow: false });
      if (result.error?.isDenied || (api === 'session' && !result.error)) denial.set(result.error);
      if (!result.error) usualTime = performance.now() - startedAt;
      const wait = result.error ? RETRY_MS : Math.max(every, Math.min(usualTime * BACK_OFF, MAX_BACK_OFF_MS));
      isDone = wait === ONCE;
      if (!isDone) timer = window.setTimeout(tick, wait);
    };
    const tick = (): void => {
      if (isLive.value && !document.hidden && !isDone) void load();
    };
    const subscriptions = [refresh.subscribe(() => void load()), isLive.subscribe(tick)];
    document.addEventListener('visibilitychange', tick);
    void load();
    return () => {
      latestRequest++;
      clearTimeout(timer);
      document.removeEventListener('visibilitychange', tick);
      for (const unsubscribe of subscriptions) unsubscribe();
    };
  }, [key, every]);
  return state;
}
