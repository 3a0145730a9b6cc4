import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { go, link, toQuery, type Params } from '../route';

const TEXTS = {
  entityId: 'Entity id',
  type: 'Type',
  stream: 'Stream',
  tenantId: 'Tenant',
  correlationId: 'Correlation id',
};
const TIMES = { createdAfter: 'Created from', createdBefore: 'Created before' };
/** Conditions that only links set. They show as chips, so that no condition is ever hidden. */
const LINKED: Params = {
  errorName: 'Error',
  errorHash: 'Error text',
  owner: 'Instance',
  userId: 'User',
  orderingKey: 'Ordering key',
  delayed: 'Delayed',
  blocking: 'Blocking',
};

/** The address holds instants, so that a link means the same in every zone. The field shows local time. */
function toLocal(instant = ''): string {
  const date = new Date(instant);
  if (Number.isNaN(date.getTime())) return '';
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

export function Filters({ filter }: { filter: Params }): VNode {
  const [edits, setEdits] = useState<Params>({});
  useLayoutEffect(() => setEdits({}), [toQuery(filter)]);
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    const changes = Object.entries(edits).map(([name, value]) => [
      name,
      value && name in TIMES ? new Date(value).toISOString() : value?.trim(),
    ]);
    go('messages', { ...filter, ...Object.fromEntries(changes) });
  };
  const chips = Object.keys(filter).filter((name) => name !== 'state' && !(name in TEXTS) && !(name in TIMES));
  return (
    <form class="card filters" aria-label="Filters" onSubmit={onSubmit}>
      {Object.entries({ ...TEXTS, ...TIMES }).map(([name, label]) => {
        const onInput = (event: Event): void =>
          setEdits((before) => ({ ...before, [name]: (event.target as HTMLInputElement).value }));
        return (
          <label>
            {label}
            {name in TIMES ? (
              <input
                type="datetime-local"
                max="9999-12-31T23:59"
                value={edits[name] ?? toLocal(filter[name])}
                onInput={onInput}
              />
            ) : (
              <input value={edits[name] ?? filter[name] ?? ''} onInput={onInput} />
            )}
          </label>
        );
      })}
      <div class="tools">
        <button class="primary">Apply</button>
        <a class="button" href={link('messages')} onClick={() => setEdits({})}>
          Clear
        </a>
      </div>
      {chips.length > 0 && (
        <div class="inline">
          {chips.map((name) => (
            <a class="chip" title="Remove this condition" href={link('messages', { ...filter, [name]: undefined })}>
              {LINKED[name] ?? name}: {name === 'errorHash' ? 'as in the group' : filter[name]} ×
            </a>
          ))}
        </div>
      )}
    </form>
  );
}
