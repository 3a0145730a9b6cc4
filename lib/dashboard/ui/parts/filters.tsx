import type { VNode } from 'preact';
import { useContext, useState } from 'preact/hooks';
import { inWords, isTime, LABELS } from '../conditions';
import { SessionContext } from '../query';
import { go, link, toQuery, type Params } from '../route';
import { STATES } from './messages';

const FIELDS = [
  'entityId',
  'type',
  'stream',
  'tenantId',
  'correlationId',
  'errorContains',
  'createdAfter',
  'createdBefore',
];

/**
 * The state of the filter's form. Links and actions use `typed`, so that they never ignore a field that was typed but
 * not yet applied.
 */
export interface Draft {
  /** The filter in the URL, with what has been typed since. */
  readonly typed: Params;
  /** What a field shows. */
  textOf(name: string): string;
  edit(name: string, text: string): void;
  clear(): void;
}

export function useDraft(filter: Params): Draft {
  const key = toQuery(filter);
  const [stored, setStored] = useState<{ key: string; edits: Params }>({ key, edits: {} });
  if (stored.key !== key) setStored({ key, edits: {} });
  const edits = stored.key === key ? stored.edits : {};
  const changes = Object.entries(edits).map(([name, text]) => [name, isTime(name) ? toInstant(text) : text?.trim()]);
  return {
    typed: { ...filter, ...Object.fromEntries(changes) },
    textOf: (name) => edits[name] ?? (isTime(name) ? toLocal(filter[name]) : (filter[name] ?? '')),
    edit: (name, text) => setStored((before) => ({ key, edits: { ...before.edits, [name]: text } })),
    clear: () => setStored({ key, edits: {} }),
  };
}

/** An instant as local time, for a field. The URL holds instants, so that a link means the same in every time zone. */
function toLocal(instant = ''): string {
  const date = new Date(instant);
  if (Number.isNaN(date.getTime())) return '';
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

export function toInstant(local = ''): string | undefined {
  return local ? new Date(local).toISOString() : undefined;
}

export function Filters({ draft, errorText }: { draft: Draft; errorText?: string }): VNode {
  const { typed } = draft;
  const { searchesErrors } = useContext(SessionContext);
  const fields = FIELDS.filter((name) => name !== 'errorContains' || searchesErrors);
  // A condition that has no field, because only links set it, is shown as a chip, so that no condition is ever hidden.
  const hasControl = (name: string, value: string): boolean =>
    name === 'state' ? Object.hasOwn(STATES, value) : fields.includes(name);
  const chips = Object.entries(typed).filter(([name, value]) => value && !hasControl(name, value));
  // On a phone the fields would push the results out of sight.
  const [isOpen, setOpen] = useState(() => matchMedia('(width >= 760px)').matches);
  const inUse = fields.flatMap((name) => (typed[name] ? inWords(name, typed[name]).join(': ') : []));
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    go('messages', typed);
  };
  return (
    <form class="card filters" aria-label="Filters" onSubmit={onSubmit}>
      <details open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
        <summary>{['Filters', ...(isOpen ? [] : inUse)].join(' · ')}</summary>
        <div class="fields">
          {fields.map((name) => {
            const text = {
              value: draft.textOf(name),
              onInput: (event: Event) => draft.edit(name, (event.target as HTMLInputElement).value),
            };
            return (
              <label>
                {LABELS[name]}
                {isTime(name) ? <input type="datetime-local" max="9999-12-31T23:59" {...text} /> : <input {...text} />}
              </label>
            );
          })}
          <div class="tools">
            <button class="primary">Apply</button>
            <a class="button" href={link('messages')} onClick={draft.clear}>
              Clear
            </a>
          </div>
        </div>
      </details>
      {chips.length > 0 && (
        <div class="inline">
          {chips.map(([name, value]) => (
            <a class="chip" title="Remove this condition" href={link('messages', { ...typed, [name]: undefined })}>
              {inWords(name, value!, errorText).join(': ')} ×
            </a>
          ))}
        </div>
      )}
    </form>
  );
}
