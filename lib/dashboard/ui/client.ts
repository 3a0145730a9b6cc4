import { createContext } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { REQUEST_HEADER, type Actions, type Queries, type Session } from '../protocol';
import { toQuery, type Params } from './route';
import { Store } from './store';

const REFRESH_MS = 2000;
const READ_TIMEOUT_MS = 30_000;
/** A slow answer lengthens the wait by this factor, so that open tabs cannot keep a struggling database busy. */
const BACK_OFF = 5;

export const SessionContext = createContext<Session>({ title: 'Outbox', readOnly: true });
/** Whether pages update by themselves. */
export const isLive = new Store(true);
/** Set to have everything on the page read again at once. */
export const refresh = new Store(undefined);

async function request<T>(method: string, query: string, signal?: AbortSignal): Promise<T> {
  // Built from the origin, since fetch refuses a relative address on a page that was opened with a password in its own.
  const url = `${location.origin}${location.pathname}?${query}`;
  const response = await fetch(url, { method, signal, headers: { [REQUEST_HEADER]: '1' } }).catch(() => {
    throw new Error('The server did not answer.');
  });
  const body = (await response.json().catch(() => undefined)) as { error?: unknown } | undefined;
  if (response.ok && body !== undefined) return body as T;
  if (typeof body?.error === 'string') throw new Error(body.error);
  throw new Error(`The server gave an unexpected answer (${response.status}). You may need to sign in again.`);
}

export function post<Name extends keyof Actions>(api: Name, params: Params): Promise<Actions[Name]> {
  return request('POST', toQuery({ ...params, api }));
}

export function get<Name extends keyof Queries>(api: Name, params: Params): Promise<Queries[Name]> {
  return request('GET', toQuery({ ...params, api }), AbortSignal.timeout(READ_TIMEOUT_MS));
}

/** The latest answer, and the error of the latest try if that failed. */
export interface Loaded<T> {
  readonly data?: T;
  readonly error?: string;
}

/** Reads now, and again and again while the tab is visible and live. */
export function useQuery<Name extends keyof Queries>(
  api: Name,
  params: Params = {},
  every = REFRESH_MS,
): Loaded<Queries[Name]> {
  const key = toQuery({ ...params, api });
  const [state, setState] = useState<Loaded<Queries[Name]> & { key?: string }>({});
  useEffect(() => {
    let timer: number | undefined;
    let latest = 0;
    const load = async (): Promise<void> => {
      clearTimeout(timer);
      const turn = ++latest;
      const startedAt = performance.now();
      const result = await get(api, params).then(
        (data) => ({ data, error: undefined }),
        (error: Error) => ({ error: error.message }),
      );
      if (turn !== latest) return;
      setState((before) => ({ ...(before.key === key && before), ...result, key }));
      timer = window.setTimeout(tick, Math.max(every, Math.min((performance.now() - startedAt) * BACK_OFF, 30_000)));
    };
    const tick = (): void => void (isLive.value && !document.hidden && load());
    const subscriptions = [refresh.subscribe(() => void load()), isLive.subscribe(tick)];
    document.addEventListener('visibilitychange', tick);
    void load();
    return () => {
      latest++;
      clearTimeout(timer);
      document.removeEventListener('visibilitychange', tick);
      for (const unsubscribe of subscriptions) unsubscribe();
    };
  }, [key]);
  return state.key === key ? state : {};
}
