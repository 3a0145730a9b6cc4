import type { VNode } from 'preact';
import { post } from '../client';
import { Action } from './action';
import { askFor } from './dialog';
import { Card } from './frame';
import type { Details } from './messages';
import type { Work } from './notice';
import { Badge, Folded, Time } from './values';

function send({ id, type, entityId }: Details, awaited: readonly string[]): ReturnType<Work> {
  const question = {
    title: 'Send a signal?',
    text: "It is kept until the workflow waits for one of this name. A payload that fails the signal's schema fails that step.",
    facts: { Workflow: type, 'Entity id': entityId, Id: id, 'Waits for': awaited.join(', ') || 'No signal just now' },
    fields: (
      <>
        <label>
          Name
          <input name="name" required defaultValue={awaited[0]} autocomplete="off" />
        </label>
        <label>
          Payload (JSON, or empty for none)
          <textarea name="payload" spellcheck={false} />
        </label>
      </>
    ),
    verb: 'Yes, send',
  };
  return askFor(question, async (values) => {
    const name = values.name!.trim();
    await post('signal', { id, name }, values.payload!.trim());
    return awaited.includes(name)
      ? `Sent ${name}.`
      : { text: `Sent ${name}. No step was waiting for it.`, tone: 'warn' };
  });
}

export function SignalButton({ message }: { message: Details }): VNode {
  const awaited = [...new Set(message.waitingFor?.flatMap(({ signal }) => signal ?? []))];
  return (
    <Action run={() => send(message, awaited)} look={awaited.length > 0 ? 'primary' : undefined}>
      Send a signal
    </Action>
  );
}

export function Signals({ message: { signals } }: { message: Details }): VNode | null {
  if (!signals) return null;
  return (
    <Card title="Signals" note="Oldest first">
      <ol class="attempts">
        {signals.map(({ name, payload, sentAt, received }, index) => (
          <li key={index}>
            <div class="inline">
              <strong>{name}</strong>
              <Badge tone={received ? 'good' : 'warn'}>{received ? 'Received' : 'Not received'}</Badge>
              <span class="note">
                <Time at={sentAt} />
              </span>
            </div>
            {payload !== undefined && <Folded title="Payload" value={payload} />}
          </li>
        ))}
      </ol>
    </Card>
  );
}
