import type { VNode } from 'preact';
import { STEPS_SHOWN } from '../../protocol';
import { waitInWords } from '../../words';
import { absolute, duration, number, plural } from '../format';
import { link } from '../route';
import { Reason } from './errors';
import { Card } from './frame';
import { MessageLink, type Details } from './messages';
import { Pager } from './navigation';
import { Badge, Folded, Meter, Time, type Tone } from './values';

type Step = NonNullable<Details['steps']>[number];

const KINDS = { step: 'Step', run: 'Child', map: 'Children', waitFor: 'Signal', sleep: 'Sleep' };
const TONES = { Waiting: 'info', Succeeded: 'good', Failed: 'bad' } as const;
const CHILDREN_SHOWN = 5;

export function Timeline({ message }: { message: Details }): VNode | null {
  const { id, steps, stepsBefore = 0, stepCount = 0, finishedAt } = message;
  if (!steps) return null;
  const end = stepsBefore + steps.length;
  return (
    <Card title="Steps" note="In the order in which they began. One shows once it has ended or waits">
      <ol class="timeline">
        {steps.map((step) => (
          <Entry key={step.name} step={step} workflowId={id} hasEnded={finishedAt !== undefined} />
        ))}
      </ol>
      {steps.length < stepCount && (
        <Pager
          note={`${number(stepsBefore + 1)} to ${number(end)} of ${number(stepCount)}`}
          links={{
            'Earlier steps': stepsBefore > 0 && { stepsBefore: String(Math.max(stepsBefore - STEPS_SHOWN, 0)) },
            'Later steps': end < stepCount && { stepsBefore: String(end) },
          }}
        />
      )}
    </Card>
  );
}

function badgeOf({ state, timedOut }: Step, hasEnded: boolean): { tone: Tone; label: string } {
  if (timedOut) return { tone: 'warn', label: 'Timed out' };
  if (hasEnded && state === 'Waiting') return { tone: 'plain', label: 'Left waiting' };
  return { tone: TONES[state], label: state };
}

function Entry({ step, workflowId, hasEnded }: { step: Step; workflowId: string; hasEnded: boolean }): VNode {
  const { name, kind, state, startedAt, finishedAt, attempts, result, error, children } = step;
  const { tone, label } = badgeOf(step, hasEnded);
  const remarks = [
    step.signal ? `Signal ${step.signal}` : KINDS[kind],
    finishedAt && duration(Math.max(Date.parse(finishedAt) - Date.parse(startedAt), 0)),
    attempts > 1 && plural(attempts, 'attempt'),
  ];
  return (
    <li class={tone}>
      <div class="inline">
        <strong>{name}</strong> <Badge tone={tone}>{label}</Badge>
        <span class="note">
          {remarks.filter(Boolean).join(' · ')} · <Time at={startedAt} />
        </span>
      </div>
      {state === 'Waiting' && !hasEnded && <p class="muted">Waits for {waitInWords(step, absolute)}</p>}
      {children && <Children {...children} parentId={workflowId} />}
      {error && <Reason error={error} />}
      {result !== undefined && <Folded title={kind === 'waitFor' ? 'Payload' : 'Result'} value={result} />}
    </li>
  );
}

function Children(props: NonNullable<Step['children']> & { parentId: string }): VNode {
  const { type, total, succeeded, failed, ids, parentId } = props;
  return (
    <>
      <div class="inline">
        <Meter used={succeeded + failed} of={total} />
        <span>
          {number(succeeded)} of {number(total)} <a href={link('messages', { parentId, type })}>{type}</a> succeeded
          {failed > 0 && (
            <>
              , and{' '}
              <a href={link('messages', { parentId, type, state: 'Failed,Cancelled' })}>{number(failed)} did not</a>
            </>
          )}
        </span>
      </div>
      <div class="inline">
        {ids.slice(0, CHILDREN_SHOWN).map((id) => (
          <MessageLink key={id} id={id} />
        ))}
        {total > CHILDREN_SHOWN && <span class="note">and {number(total - CHILDREN_SHOWN)} more</span>}
      </div>
    </>
  );
}
