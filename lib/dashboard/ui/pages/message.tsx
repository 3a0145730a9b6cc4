import type { VNode } from 'preact';
import type { Queries } from '../../protocol';
import { useQuery } from '../client';
import { absolute, plural } from '../format';
import { Await, Card, Empty, Page } from '../parts/frame';
import { Icon } from '../parts/icon';
import { isDelayed, MessageButton, MessageTable, StateBadge, type Summary } from '../parts/messages';
import { Facts, Json, Time } from '../parts/values';
import { link, type Params } from '../route';

type Details = NonNullable<Queries['message']['message']>;

export function MessagePage({ params: { id } }: { params: Params }): VNode {
  return (
    <Await query={useQuery('message', { id })}>
      {({ message, related }) =>
        message ? (
          <Found message={message} related={related} />
        ) : (
          <Page title="Message">
            <div class="card">
              <Empty icon="search" title="There is no such message">
                It was deleted, it is past the retention period, or its transaction did not commit.
              </Empty>
            </div>
          </Page>
        )
      }
    </Await>
  );
}

function Found({ message, related }: { message: Details; related: readonly Summary[] }): VNode {
  const { id, state, payload, metadata, blocking, correlationId } = message;
  const target = { id };
  const note = (
    <div class="inline">
      <span aria-live="polite">
        <StateBadge message={message} />
      </span>
      <code>{id}</code>
    </div>
  );
  const tools = (
    <>
      {(state === 'Failed' || state === 'Cancelled') && <MessageButton action="retry" target={target} look="primary" />}
      {isDelayed(message) && <MessageButton action="runNow" target={target} look="primary" />}
      {(state === 'New' || state === 'InProgress' || blocking) && <MessageButton action="cancel" target={target} />}
      {state !== 'InProgress' && <MessageButton action="delete" target={target} />}
    </>
  );
  return (
    <Page title={message.type} note={note} tools={tools}>
      {(blocking || message.parked) && (
        <div class="banner warn">
          <Icon name="schedules" />
          <p>
            {blocking
              ? 'Later messages of its ordering key wait until this one is retried, cancelled or deleted.'
              : 'It waits for an earlier message of its ordering key.'}
          </p>
        </div>
      )}
      <div class="detail">
        <div class="stack">
          <Errors message={message} />
          <Card title="Payload" note={payload === undefined ? 'None' : message.payloadUnreadable && 'Not valid JSON'}>
            {payload !== undefined && <Json value={payload} />}
          </Card>
          {metadata !== undefined && JSON.stringify(metadata) !== '{}' && (
            <Card title="Metadata">
              <Json value={metadata} />
            </Card>
          )}
        </div>
        <Envelope message={message} />
      </div>
      {related.some((other) => other.id !== id) && (
        <Card
          title="Same correlation id"
          note="Oldest first"
          tools={<a href={link('messages', { correlationId })}>See all</a>}
        >
          <MessageTable messages={related} currentId={id} />
        </Card>
      )}
    </Page>
  );
}

function Errors({ message: { errors, error } }: { message: Details }): VNode | null {
  if (errors.length === 0 && !error) return null;
  const isListed = !error || errors.some(({ name, message }) => name === error.name && message === error.message);
  const reason = ({ name, message }: { name: string; message: string }): VNode => (
    <p>
      <strong class="toned bad">{name}</strong> {message}
    </p>
  );
  return (
    <Card title="Errors" note={`${plural(errors.length, 'failed attempt')}, latest first`}>
      <ol class="attempts">
        {!isListed && <li>{reason(error)}</li>}
        {errors
          .map((attempt, index) => (
            <li key={index}>
              <span class="note">
                Attempt {attempt.attempt} · <Time at={attempt.failedAt} />
                {attempt.instanceId && ` · on ${attempt.instanceId}`}
              </span>
              {reason(attempt)}
              {attempt.stack && (
                <details>
                  <summary>Stack</summary>
                  <pre tabIndex={0}>{attempt.stack}</pre>
                </details>
              )}
            </li>
          ))
          .reverse()}
      </ol>
    </Card>
  );
}

function Envelope({ message }: { message: Details }): VNode {
  const same = (
    field: 'stream' | 'entityId' | 'tenantId' | 'userId' | 'correlationId' | 'orderingKey' | 'owner',
  ): VNode | undefined =>
    message[field] === undefined ? undefined : (
      <a href={link('messages', { [field]: message[field] })}>{message[field]}</a>
    );
  const facts = {
    Stream: same('stream'),
    Entity: same('entityId'),
    Tenant: same('tenantId'),
    User: same('userId'),
    Correlation: same('correlationId'),
    Key: message.key,
    'Ordering key': same('orderingKey'),
    'Held by': same('owner'),
    Attempts: message.attempts,
    Priority: message.priority,
    Created: absolute(message.createdAt),
    Due: absolute(message.availableAt),
    Finished: message.finishedAt && absolute(message.finishedAt),
  };
  return (
    <Card title="Details">
      <Facts facts={facts} />
    </Card>
  );
}
