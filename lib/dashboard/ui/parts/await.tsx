import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { now } from '../clock';
import { duration } from '../format';
import { refresh, type Loaded } from '../query';
import { Icon } from './icon';

/** Shows a query's answer. If a later read fails or is slow, the last answer stays, under a warning. */
export function Await<T>({ query, children }: { query: Loaded<T>; children: (data: T) => ComponentChildren }): VNode {
  const { data, at, error, isSlow } = query;
  return (
    <>
      {(error || isSlow) && (
        <div class={`banner ${error ? 'bad' : 'warn'}`} role="alert">
          <Icon name="failures" />
          <div>
            <strong>{headlineOf(query)}</strong> {error?.message ?? 'The server or its database is slow to answer.'}{' '}
            {at !== undefined && <Age since={at} />}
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

function headlineOf({ data, error }: Loaded<unknown>): string {
  if (data !== undefined) return 'What you see may be out of date.';
  return error ? 'Could not load this.' : 'Still loading.';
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
