// Keeps the keyboard focus and the scroll position right as the operator moves between pages. A browser moves neither
// when only the URL's fragment changes, and cannot restore them on a page that has yet to load its data. This file does
// both. When the focused element is removed, it also moves the focus to the nearest container that is left.
import { route, type Route } from './route';

interface Position {
  readonly top: number;
  /** The address of the link that had the focus. */
  readonly link: string | null | undefined;
}

const CONTAINERS = 'section, .page-head, main';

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

export function manageFocusAndScroll(main: HTMLElement): void {
  history.scrollRestoration = 'manual';
  const positions = new Map<number, Position>();
  let open = { entry: entry(), route: route.value };
  let toRestore: Position | undefined;
  // The element that last had the focus, and its containers. They are noted early, as a removed element has no parent.
  let focusPath: HTMLElement[] = [];

  const restore = (): void => {
    if (!toRestore || main.querySelector('.loading')) return;
    const link = [...main.querySelectorAll('a')].find((a) => a.getAttribute('href') === toRestore?.link);
    focusOn(link, { preventScroll: true });
    scrollTo(0, toRestore.top);
    toRestore = undefined;
  };
  route.subscribe((next) => {
    positions.set(open.entry, { top: scrollY, link: document.activeElement?.getAttribute('href') });
    const isElsewhere = subjectOf(next) !== subjectOf(open.route);
    open = { entry: entry(), route: next };
    toRestore = positions.get(open.entry);
    if (!isElsewhere) return;
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  main.addEventListener('focusin', ({ target }) => {
    focusPath = withContainers(target as HTMLElement);
  });
  new MutationObserver(() => {
    if (focusPath[0]?.isConnected === false && document.activeElement === document.body) {
      const nearest = focusPath.find((container) => container.isConnected);
      focusOn(nearest, { preventScroll: true });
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

function withContainers(element: HTMLElement): HTMLElement[] {
  const container = element.parentElement?.closest<HTMLElement>(CONTAINERS);
  return container ? [element, ...withContainers(container)] : [element];
}
