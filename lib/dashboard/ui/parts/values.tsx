import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { absolute, relative } from '../format';

export type Tone = 'good' | 'bad' | 'warn' | 'info' | 'busy' | 'plain';

const JSON_TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*":?|-?\d[\d.e+-]*|true|false|null)/;
/** Longer text is shown without colours, which cost an element for each token. */
const COLOURED_LENGTH = 50_000;

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** A name that wraps after its dots and slashes, and not within its words. */
export function Name({ of }: { of: string }): VNode {
  return <>{of.split(/(?<=[./_])/).map((part, at) => (at === 0 ? part : [<wbr />, part]))}</>;
}

export function Time({ at }: { at: string }): VNode {
  return (
    <time dateTime={at} title={absolute(at)}>
      {relative(at)}
    </time>
  );
}

/** A bar that always stands beside the figures that it draws, and so is hidden from screen readers. */
export function Meter({ used, of }: { used: number; of: number }): VNode {
  return <progress class="meter" value={used} max={of || 1} aria-hidden="true" />;
}

export function Json({ value }: { value: unknown }): VNode {
  const text = JSON.stringify(value, null, 2);
  const parts = text.length > COLOURED_LENGTH ? [text] : text.split(JSON_TOKEN);
  const kindOf = (token: string): string => (token.endsWith(':') ? 'key' : token[0] === '"' ? 'string' : 'literal');
  return <pre tabIndex={0}>{parts.map((part, at) => (at % 2 ? <span class={kindOf(part)}>{part}</span> : part))}</pre>;
}

/** Names and values. A name with no value is left out. */
export function Facts({ facts }: { facts: Record<string, ComponentChildren> }): VNode {
  const known = Object.entries(facts).filter(([, value]) => value !== undefined && value !== false);
  return (
    <dl class="facts">
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** A collapsed value. It is rendered only once it is opened, because a page may have a hundred large values. */
export function Folded({ title, value }: { title: string; value: unknown }): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>{title}</summary>
      {isOpen && <Json value={value} />}
    </details>
  );
}
