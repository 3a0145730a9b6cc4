// Keeps the keyboard focus and the scroll position right as the operator moves between pages. A browser moves neither
// when only the URL's fragment changes, and cannot restore them on a page that has yet to load its data. This file does
// both. When the focused element is removed, it also moves the focus to the nearest container that is left.
import { route, type Route } from './route';

interface Place {
  readonly top: number;
  /** The address of the link that had the focus. */
  readonly link: string | null | undefined;
}

const HOMES = 'section, .page-head, main';

/** Identifies the current entry of the browser's history. Each entry gets a random number when it is first seen. */
function entry(): number {
  if (typeof history.state !== 'number') history.replaceState(Math.random(), '');
  return history.state as number;
}

export function focusOn(element: HTMLElement | null | undefined, options?: FocusOptions): void {
  if (!element) return;
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus(options);
}

export function keepPlace(main: HTMLElement): void {
  history.scrollRestoration = 'manual';
  const places = new Map<number, Place>();
  let open = { entry: entry(), route: route.value };
  let wanted: Place | undefined;
  let focused: HTMLElement[] = [];

  const restore = (): void => {
    if (!wanted || main.querySelector('.loading')) return;
    const link = [...main.querySelectorAll('a')].find((a) => a.getAttribute('href') === wanted?.link);
    focusOn(link, { preventScroll: true });
    scrollTo(0, wanted.top);
    wanted = undefined;
  };
  route.subscribe((next) => {
    places.set(open.entry, { top: scrollY, link: document.activeElement?.getAttribute('href') });
    const isElsewhere = subjectOf(next) !== subjectOf(open.route);
    open = { entry: entry(), route: next };
    wanted = places.get(open.entry);
    if (!isElsewhere) return;
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  main.addEventListener('focusin', ({ target }) => {
    focused = [target as HTMLElement];
    for (let home; (home = focused.at(-1)!.parentElement?.closest<HTMLElement>(HOMES));) focused.push(home);
  });
  new MutationObserver(() => {
    if (focused[0]?.isConnected === false && document.activeElement === document.body) {
      focusOn(
        focused.find((home) => home.isConnected),
        { preventScroll: true },
      );
    }
    restore();
  }).observe(document.body, { childList: true, subtree: true });
}

/**
 * What the operator is looking at. A change of filter leaves this the same, and so leaves the focus and scroll alone.
 */
function subjectOf({ page, params }: Route): string {
  return [page, params.id, params.cursor, params.offset].join(' ');
}
