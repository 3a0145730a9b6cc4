import type { VNode } from 'preact';
import type { ErrorInfo } from '../../../index';
import { retriesAgoInWords } from '../../words';
import { plural } from '../format';
import { Card } from './frame';
import type { Details } from './messages';
import { Badge, Time } from './values';

export function Errors({ message: { errors, error } }: { message: Details }): VNode | null {
  if (errors.length === 0 && !error) return null;
  const isListed = !error || errors.some(({ name, message }) => name === error.name && message === error.message);
  return (
    <Card title="Errors" note={`${plural(errors.length, 'failed attempt')}, latest first`}>
      <ol class="attempts">
        {!isListed && (
          <li>
            <Reason error={error} />
          </li>
        )}
        {errors
          .map((attempt, index) => (
            <li key={index}>
              <span class="note">
                Attempt {attempt.attempt}
                {attempt.retriesSince ? `, ${retriesAgoInWords(attempt.retriesSince)}` : ''} ·{' '}
                <Time at={attempt.failedAt} />
                {attempt.instanceId && ` · on ${attempt.instanceId}`}
              </span>
              <Reason error={attempt} />
            </li>
          ))
          .reverse()}
      </ol>
    </Card>
  );
}

export function Reason({ error, link }: { error: ErrorInfo; link?: string }): VNode {
  const { name, message, stack, code, cause, errors = [] } = error;
  return (
    <div class={link ? 'reason nested' : 'reason'}>
      <p>
        {link && <span class="note">{link} </span>}
        <strong class="toned bad">{name}</strong> {message} {code !== undefined && <Badge tone="plain">{code}</Badge>}
      </p>
      {stack && (
        <details>
          <summary>Stack</summary>
          <pre tabIndex={0}>{stack}</pre>
        </details>
      )}
      {errors.map((member, index) => (
        <Reason key={index} error={member} link="Includes" />
      ))}
      {cause && <Reason error={cause} link="Caused by" />}
    </div>
  );
}
