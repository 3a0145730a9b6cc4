import { CLOCK_HEADER, PAYLOAD_HEADER, REQUEST_HEADER, type Actions, type Queries, type ErrorBody } from '../protocol';
import { setServerTime } from './clock';
import { toQuery, type Params } from './route';

const READ_TIMEOUT_MS = 30_000;
/** Proxies refuse a header of more than 8 kB. */
const MAX_PAYLOAD = 7000;
const SIGN_IN = 'You may need to sign in again.';
/** Statuses that come from a proxy, and never from the dashboard. */
const OF_PROXIES: Record<number, string> = {
  502: 'A proxy could not reach the server (502).',
  503: 'The server is unavailable (503).',
  504: 'A proxy gave up waiting for the server (504).',
};

export class CallError extends Error {
  constructor(
    message: string,
    readonly isDenied = false,
    readonly detail?: string,
  ) {
    super(message);
  }
}

async function request<T>(method: string, query: string, signal?: AbortSignal, payload?: string): Promise<T> {
  // The URL is absolute, because fetch refuses a relative one on a page whose own URL holds a password.
  const url = `${location.origin}${location.pathname}?${query}`;
  const headers = { [REQUEST_HEADER]: '1', ...(payload && { [PAYLOAD_HEADER]: payload }) };
  const response = await fetch(url, { method, signal, headers, redirect: 'manual' }).catch(() => {
    throw new CallError('The server did not answer.');
  });
  const { ok, status } = response;
  const serverTime = response.headers.get(CLOCK_HEADER);
  if (serverTime) setServerTime(Number(serverTime));
  const body = (await response.json().catch(() => undefined)) as Partial<ErrorBody> | undefined;
  if (ok && body !== undefined) return body as T;
  // A proxy or a middleware may redirect a user who is not signed in to a login page, or serve that page itself.
  const isLoginPage = response.type === 'opaqueredirect' || (ok && !serverTime);
  const isDenied = isLoginPage || status === 401 || status === 403;
  if (typeof body?.error === 'string') throw new CallError(body.error, isDenied, body.detail);
  throw new CallError(
    isDenied ? SIGN_IN : (OF_PROXIES[status] ?? `The server gave an unexpected answer (${status}).`),
    isDenied,
  );
}

export async function post<Name extends keyof Actions>(api: Name, params: Params, json = ''): Promise<Actions[Name]> {
  const payload = encodeURIComponent(json);
  if (payload.length > MAX_PAYLOAD) throw new CallError('The payload is too long for this page. Use the command line.');
  return request('POST', toQuery({ ...params, api }), undefined, payload);
}

export function get<Name extends keyof Queries>(api: Name, params: Params): Promise<Queries[Name]> {
  return request('GET', toQuery({ ...params, api }), AbortSignal.timeout(READ_TIMEOUT_MS));
}
