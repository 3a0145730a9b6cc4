import type { VNode } from 'preact';
import type { ActionName } from '../../../index';
import { post } from '../client';
import { now } from '../clock';
import { absolute } from '../format';
import { Action } from './action';
import { confirm, isDangerous, summarize, WORDS } from './action-words';
import { isWaiting, type Summary } from './messages';
import type { Work } from './notice';

async function actOnOne(action: ActionName, message: Summary): ReturnType<Work> {
  const { id, type, entityId, state, availableAt } = message;
  const isEarly = action === 'retry' && state === 'Cancelled' && Date.parse(availableAt) > now();
  const remarks = [
    action === 'cancel' && isWaiting(message) && 'Its unfinished children are cancelled too.',
    isEarly && `It will not wait until ${absolute(availableAt)}, when it was due.`,
  ];
  const facts = { Type: type, 'Entity id': entityId, Id: id };
  if ((isDangerous(action) || isEarly) && !(await confirm(action, 'this message', remarks, facts))) return undefined;
  const result = await post(action, { id });
  if (result.reasons) throw new Error(`Nothing was changed. ${result.reasons[0]!.text}`);
  if (result.skipped > 0) throw new Error('Nothing was changed: the state is no longer the one you saw.');
  return summarize(action, result);
}

export function MessageButton({ action, message }: { action: ActionName; message: Summary }): VNode {
  const look = action === 'delete' ? 'danger' : action === 'cancel' ? undefined : 'primary';
  return (
    <Action run={() => actOnOne(action, message)} look={look}>
      {WORDS[action].verb}
    </Action>
  );
}
