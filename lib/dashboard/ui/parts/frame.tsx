import type { ComponentChildren, VNode } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';
import { now } from '../clock';
import { duration } from '../format';
import { refresh, SessionContext, type Loaded } from '../query';
import { Icon, type IconName } from './icon';

interface Titled {
  title: string;
  note?: ComponentChildren;
  tools?: ComponentChildren;
  children?: ComponentChildren;
}

export function Page({ title, note, tools, children }: Titled): VNode {
  const session = useContext(SessionContext);
  useEffect(() => void (document.title = `${title} · ${session.title}`), [title, session.title]);
  return (
    <>
      <header class="page-head">
        <div>
          <h1>{title}</h1>
          {note && <div class="note">{note}</div>}
        </div>
        <div class="tools">{tools}</div>
      </header>
      {children}
    </>
  );
}

export function Card({ title, note, tools, children }: Titled): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <span class="note">{note}</span>
        <div class="tools">{tools}</div>
      </header>
      {children}
    </section>
  );
}

export function Empty({ icon, title, children }: Titled & { icon: IconName }): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function Banner({ tone, children }: { tone: 'warn' | 'bad' | 'info'; children: ComponentChildren }): VNode {
  return (
    <div class={`banner ${tone}`}>
      <Icon name={tone === 'info' ? 'schedules' : 'failures'} />
      <div>{children}</div>
    </div>
  );
}

/** Shows a query's answer. If a later read fails or is slow, the last answer stays, under a warning. */
export function Await<T>({ query, children }: { query: Loaded<T>; children: (data: T) => ComponentChildren }): VNode {
  const { data, at, error, isSlow } = query;
  return (
    <>
      {(error || isSlow) && (
        <div class={`banner ${error ? 'bad' : 'warn'}`} role="alert">
          <Icon name="failures" />
          <div>
            <strong>
              {data !== undefined
                ? 'What you see may be out of date.'
                : error
                  ? 'Could not load this.'
                  : 'Still loading.'}
            </strong>{' '}
            {error?.message ?? 'The server or its database is slow to answer.'} {at !== undefined && <Age since={at} />}
            {error?.detail && (
              <details>
                <summary>What it said</summary>
                {error.detail}
              </details>
            )}
          </div>
          <button onClick={() => refresh.set(undefined)}>Try again</button>
        </div>
      )}
      {data !== undefined ? children(data) : !error && <p class="loading">Loading…</p>}
    </>
  );
}

function Age({ since }: { since: number }): VNode {
  const [time, setTime] = useState(now);
  useEffect(() => {
    const timer = setInterval(() => setTime(now), 1000);
    return () => clearInterval(timer);
  }, []);
  // A screen reader would read the whole alert out again each second.
  return <span aria-live="off">It was read {duration(Math.round((time - since) / 1000) * 1000)} ago.</span>;
}
