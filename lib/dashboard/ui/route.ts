import { Store } from './store';

export type Params = Record<string, string | undefined>;

/** The page that is open. It is kept in the URL's fragment, so that the server needs only one address. */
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

/** A query string, without the parameters that are undefined or empty. */
export function toQuery(params: Params): string {
  return String(new URLSearchParams(Object.entries(params).filter((entry): entry is [string, string] => !!entry[1])));
}

export function link(page: string, params: Params = {}): string {
  const query = toQuery(params);
  return `#/${page}${query && `?${query}`}`;
}

/** Opens a page. `route` has changed by the time that this returns. */
export function go(page: string, params?: Params): void {
  location.hash = link(page, params);
}
