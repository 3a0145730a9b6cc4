import type { VNode } from 'preact';
import { link, route, type Params } from '../route';

interface SegmentsProps {
  label: string;
  /** The URL's parameter in which the choice is kept. */
  name: string;
  /** The other parameters. */
  params: Params;
  current: string | undefined;
  options: readonly (readonly [value: string | undefined, label: string])[];
}

export function Segments({ label, name, params, current, options }: SegmentsProps): VNode {
  return (
    <nav class="segments" aria-label={label}>
      {options.map(([value, text]) => (
        <a href={link(route.value.page, { ...params, [name]: value })} aria-current={value === current || undefined}>
          {text}
        </a>
      ))}
    </nav>
  );
}

/** Links to other pages of a list, by their texts. Each gives the parameters that change, or false if there is none. */
export function Pager({ note, links }: { note?: string; links: Record<string, Params | false> }): VNode | null {
  const { page, params } = route.value;
  const offered = Object.entries(links).filter(([, changes]) => changes);
  if (offered.length === 0 && !note) return null;
  return (
    <footer>
      <span class="note">{note}</span>
      <div class="tools">
        {offered.map(([text, changes]) => (
          <a key={text} class="button" href={link(page, { ...params, ...changes })}>
            {text}
          </a>
        ))}
      </div>
    </footer>
  );
}

export function CursorPager({ cursor, nextCursor }: { cursor?: string; nextCursor?: string }): VNode {
  return (
    <Pager
      links={{ 'First page': !!cursor && { cursor: undefined }, 'Next page': !!nextCursor && { cursor: nextCursor } }}
    />
  );
}
