import { Store } from './store';

export type Params = Record<string, string | undefined>;

/** Where the operator is. It lives in the fragment, so that the server needs one address only. */
export interface Route {
  readonly page: string;
  readonly params: Params;
}

function read(): Route {
  const [, page = '', query] = /^#?\/?([^?]*)(.*)$/s.exec(location.hash)!;
  return { page: page || 'overview', params: Object.fromEntries(new URLSearchParams(query)) };
}

export const route = new Store(read());

function follow(): void {
  const next = read();
  if (link(next.page, next.params) !== link(route.value.page, route.value.params)) route.set(next);
}
// A link fires `popstate` at once. `hashchange` is queued, and a key press that overtakes it would act on the old page.
addEventListener('popstate', follow);

/** Leaves out what is not set. */
export function toQuery(params: Params): string {
  return String(new URLSearchParams(Object.entries(params).filter((entry): entry is [string, string] => !!entry[1])));
}

export function link(page: string, params: Params = {}): string {
  const query = toQuery(params);
  return `#/${page}${query && `?${query}`}`;
}

/** The route has changed when this returns. */
export function go(page: string, params?: Params): void {
  location.hash = link(page, params);
}
