import { randomUUID } from 'node:crypto';
import { MessageHandler, type HandlerContext, type IMessageHandler } from 'typeorm-outbox';
import type { Message, MessageFailed } from 'typeorm-outbox';
import { ChargeOrder } from './contracts.js';
import { Order, Payment } from './entities.js';
import { charge } from './gateway.js';

/** Transactional: the payment, the order's status and the acknowledgement commit together, or not at all. */
@MessageHandler(ChargeOrder, { transactional: true })
export class ChargeOrderHandler implements IMessageHandler<Message<ChargeOrder>> {
  async handle({ payload: { orderId, card } }: Message<ChargeOrder>, context: HandlerContext): Promise<void> {
    await context.manager.insert(Payment, { id: randomUUID(), orderId });
    console.log(`charging order ${orderId}, attempt ${context.attempt} of ${context.maxAttempts}`);
    await charge(card, context);
    await context.manager.update(Order, orderId, { status: 'paid' });
  }
}

@MessageHandler(ChargeOrder.failed)
export class ChargeFailedHandler implements IMessageHandler<MessageFailed<ChargeOrder>> {
  async handle({ message, error, attempts }: MessageFailed<ChargeOrder>, context: HandlerContext): Promise<void> {
    const { orderId } = message.payload;
    console.log(`MessageFailed: order ${orderId} after ${attempts} attempts: ${error.message}`);
    await context.manager.update(Order, orderId, { status: 'payment-failed' });
  }
}
