import type { VNode } from 'preact';
import { link, route, type Params } from '../route';

interface SegmentsProps {
  label: string;
  /** The parameter of the address that the choice is kept in. */
  name: string;
  current: string | undefined;
  options: readonly (readonly [value: string | undefined, label: string])[];
}

export function Segments({ label, name, current, options }: SegmentsProps): VNode {
  const { page, params } = route.value;
  return (
    <nav class="segments" aria-label={label}>
      {options.map(([value, text]) => (
        <a
          href={link(page, { ...params, cursor: undefined, [name]: value })}
          aria-current={value === current || undefined}
        >
          {text}
        </a>
      ))}
    </nav>
  );
}

/** Keyset paging goes forwards. The browser's Back button is the way to the page before. */
export function Pager({ nextCursor }: { nextCursor: string | undefined }): VNode | null {
  const { page, params } = route.value;
  if (!params.cursor && !nextCursor) return null;
  const to = (cursor: Params[string], text: string): VNode => (
    <a class="button" href={link(page, { ...params, cursor })} onClick={() => scrollTo(0, 0)}>
      {text}
    </a>
  );
  return (
    <footer>
      <span>{params.cursor && to(undefined, 'First page')}</span>
      {nextCursor && to(nextCursor, 'Next page')}
    </footer>
  );
}
