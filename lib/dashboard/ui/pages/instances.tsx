import type { VNode } from 'preact';
import type { Queries } from '../../protocol';
import { number, plural } from '../format';
import { Await } from '../parts/await';
import { Banner, Card, Empty, Page } from '../parts/frame';
import { Badge, Facts, Time } from '../parts/values';
import { useQuery } from '../query';
import { link } from '../route';

function Instance(instance: Queries['instances'][number]): VNode {
  const { instanceId: owner, held, holding, consumers, stopping, sharesId } = instance;
  const facts = {
    Process: `${instance.pid} on ${instance.host}`,
    Started: <Time at={instance.startedAt} />,
    'Last seen': <Time at={instance.seenAt} />,
    Consumes: Object.entries(consumers).map(([stream, { maxConcurrentHandlers, prefetch }]) => (
      <div>
        {stream}{' '}
        <span class="muted">
          · {plural(maxConcurrentHandlers, 'slot')}
          {prefetch > 0 && `, prefetch ${number(prefetch)}`}
        </span>
      </div>
    )),
    Handles: (
      <div class="inline">
        {instance.types.map((type) => (
          <span class="chip">{type}</span>
        ))}
      </div>
    ),
    Holds:
      held > 0 &&
      holding.map(({ stream, type, count }) => (
        <div>
          <a href={link('messages', { owner, stream, type })}>
            {number(count)} × {type}
          </a>{' '}
          <span class="muted">in {stream}</span>
        </div>
      )),
  };
  const badges = (
    <>
      {sharesId && <Badge tone="bad">Shares its id</Badge>}
      {stopping && <Badge tone="warn">Draining</Badge>}
      <Badge tone={held > 0 ? 'busy' : 'plain'}>{held > 0 ? plural(held, 'message') : 'Idle'}</Badge>
    </>
  );
  return (
    <Card title={owner} tools={badges}>
      {sharesId && (
        <Banner tone="bad">
          Another live process has this id. Each takes back the other's messages when it starts, so they can run twice.
          Give each an <code>instanceId</code> of its own.
        </Banner>
      )}
      {stopping && <Banner tone="warn">It is stopping: it takes no more messages, and waits for its handlers.</Banner>}
      <Facts facts={facts} />
    </Card>
  );
}

export function InstancesPage(): VNode {
  return (
    <Page title="Instances" note="Workers whose heartbeat is current">
      <Await query={useQuery('instances')}>
        {(instances) =>
          instances.length > 0 ? (
            <div class="pair">
              {instances.map((instance) => (
                <Instance key={instance.instanceId + instance.startedAt} {...instance} />
              ))}
            </div>
          ) : (
            <div class="card">
              <Empty icon="instances" title="No worker is running">
                Messages wait until a host with <code>consumers</code> calls <code>start()</code>.
              </Empty>
            </div>
          )
        }
      </Await>
    </Page>
  );
}
