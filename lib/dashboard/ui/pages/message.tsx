import type { VNode } from 'preact';
import { progressInWords } from '../../words';
import { absolute } from '../format';
import { Await } from '../parts/await';
import { Errors } from '../parts/errors';
import { Banner, Card, Empty, Page } from '../parts/frame';
import { MessageButton } from '../parts/message-actions';
import {
  canRunNow,
  isWaiting,
  MessageLink,
  MessageTable,
  StateBadge,
  waitsOf,
  type Details,
  type Summary,
} from '../parts/messages';
import { SignalButton, Signals } from '../parts/signals';
import { Timeline } from '../parts/timeline';
import { Facts, Json, Meter } from '../parts/values';
import { useQuery } from '../query';
import { link, type Params } from '../route';

const DELIVERIES_REFRESH_MS = 5000;

export function MessagePage({ params: { id, stepsBefore } }: { params: Params }): VNode {
  return (
    <Await query={useQuery('message', { id, stepsBefore })}>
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
  const isUnfinished = state === 'New' || state === 'InProgress';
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
      {(state === 'Failed' || state === 'Cancelled') && <MessageButton key="retry" action="retry" message={message} />}
      {isUnfinished && message.steps && <SignalButton key="signal" message={message} />}
      {canRunNow(message) && <MessageButton key="runNow" action="runNow" message={message} />}
      {(isUnfinished || blocking) && !message.cancelRequested && (
        <MessageButton key="cancel" action="cancel" message={message} />
      )}
      {state !== 'InProgress' && <MessageButton key="delete" action="delete" message={message} />}
    </>
  );
  return (
    <Page title={message.type} note={note} tools={tools}>
      <WaitBanner message={message} />
      {message.finishedAt && message.attempts === 0 && <Deliveries id={id} />}
      <div class="detail">
        <div class="stack">
          <Progress message={message} />
          <Errors message={message} />
          {message.result !== undefined && (
            <Card title="Result">
              <Json value={message.result} />
            </Card>
          )}
          <Timeline message={message} />
          <Signals message={message} />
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

function WaitBanner({ message }: { message: Details }): VNode | null {
  const { stream, orderingKey, blocking, parked, cancelRequested } = message;
  const line = link('messages', { stream, orderingKey });
  if (cancelRequested) {
    return (
      <Banner tone="warn">
        A cancel was requested. It ends Cancelled when its handler stops, unless that succeeds first.
      </Banner>
    );
  }
  if (isWaiting(message)) return <Banner tone="info">It waits for {waitsOf(message)}.</Banner>;
  if (!blocking && !parked) return null;
  return (
    <Banner tone={blocking ? 'warn' : 'info'}>
      {blocking
        ? 'Later messages of its ordering key wait until this one is retried, cancelled or deleted.'
        : 'It waits for an earlier message of its ordering key.'}{' '}
      <a href={line}>See the key's messages</a>
    </Banner>
  );
}

function Progress({ message: { progress, finishedAt } }: { message: Details }): VNode | null {
  const words = progress && progressInWords(progress);
  if (!words) return null;
  return (
    <Card title="Progress" note={finishedAt && 'As it was last reported'}>
      <div class="progress">
        {progress.total !== undefined && <Meter used={progress.done ?? 0} of={progress.total} />}
        <p>{words}</p>
      </div>
    </Card>
  );
}

function Deliveries({ id }: { id: string }): VNode {
  return (
    <Await query={useQuery('deliveries', { id }, DELIVERIES_REFRESH_MS)}>
      {({ deliveries }) =>
        deliveries && (
          <Card
            title="Deliveries"
            note={deliveries.length > 0 ? 'One for each subscription' : 'None, or none that is still kept'}
          >
            {deliveries.length > 0 && <MessageTable messages={deliveries} />}
          </Card>
        )
      }
    </Await>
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
    Event: message.eventId && <MessageLink id={message.eventId} />,
    Workflow: message.parentId && <MessageLink id={message.parentId} />,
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
    [message.finishedAt ? 'First due' : 'Due']:
      !isWaiting(message) && message.availableAt !== message.finishedAt && absolute(message.availableAt),
    Finished: message.finishedAt && absolute(message.finishedAt),
  };
  return (
    <Card title="Details">
      <Facts facts={facts} />
    </Card>
  );
}
