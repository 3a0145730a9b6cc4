import { ConfigurationError } from '../index';
import type { Delivery, IBatchHandler, Message, MessageDefinition, SubscriptionDefinition } from '../index';
import { parseOrThrow, type Route } from '../messaging/test-seam';
import { HandlerCall } from './handler-call';
import type { BatchItem, HandlerUnderTest, RunBatchOptions, RunBatchResult } from './run-options';
import { batchItems, runBatchOptions } from './run-schemas';
import { typeName } from './type-name';

/** Runs a subscription's batch handler once, with no database, for events with these payloads. */
export function runBatch<T, Input>(
  handler: HandlerUnderTest<IBatchHandler<Delivery<NoInfer<T>>>>,
  type: SubscriptionDefinition<T, Input>,
  items: readonly BatchItem<NoInfer<Input>>[],
  options?: RunBatchOptions,
): Promise<RunBatchResult>;
/**
 * Runs a batch handler once, with no database. Rejects with what the handler throws. The messages that the handler
 * passes to `context.fail` are listed in `failures`.
 *
 * @example
 * ```ts
 * const indexOrders = batchHandler(OrderPlaced, (messages) => console.log(messages.length), { size: 100 });
 * const { failures } = await runBatch(indexOrders, OrderPlaced, [{ payload: { orderId: 7 } }]);
 * ```
 */
export function runBatch<T, Input>(
  handler: HandlerUnderTest<IBatchHandler<Message<NoInfer<T>>>>,
  type: MessageDefinition<T, Input>,
  items: readonly BatchItem<NoInfer<Input>>[],
  options?: RunBatchOptions,
): Promise<RunBatchResult>;
export async function runBatch(
  handler: object,
  type: MessageDefinition | SubscriptionDefinition,
  items: readonly BatchItem<unknown>[],
  given: RunBatchOptions = {},
): Promise<RunBatchResult> {
  const name = typeName(type);
  const subject = `Cannot run a batch of '${name}'`;
  const options = parseOrThrow(runBatchOptions, given, subject);
  const call = new HandlerCall(handler, type, options);
  const checkedItems = parseOrThrow(batchItems, items, `${subject}, which takes an array of { payload }`);
  const messages = await Promise.all(
    checkedItems.map(({ payload, ...own }, index) =>
      call.messageOf(`Cannot run item ${index} of '${name}'`, payload, { ...options, ...own }),
    ),
  );
  const problem = whyNoBatch(call.route, messages);
  if (problem) throw new ConfigurationError(`${subject}: ${problem}`);

  const { ofAll, ofEach } = await call.run(messages);
  const result = call.toResult(ofAll);
  const failures = ofEach.flatMap((outcome, index) =>
    outcome.kind === 'threw' ? { index, id: messages[index]!.id, error: outcome.error } : [],
  );
  return { ...result, failures };
}

/** Why no worker would make this batch, if none would. A test of such a batch would prove nothing. */
function whyNoBatch({ batch }: Route, messages: readonly Message[]): string | undefined {
  const distinct = (field: 'id' | 'tenantId'): number => new Set(messages.map((message) => message[field])).size;
  if (!batch) return 'its handler takes one message at a time. Use runHandler().';
  if (messages.length > batch.size) return `${messages.length} items are more than its size of ${batch.size}.`;
  if (distinct('id') < messages.length) return 'two items have one id.';
  if (distinct('tenantId') > 1 && !batch.acrossTenants) return 'the items of several tenants need acrossTenants.';
  return undefined;
}
