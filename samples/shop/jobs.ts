import { currentTenant, Job, job, type IJob, type JobContext } from 'typeorm-outbox';
import { AskForReview, SalesReport, ShipOrder, type OrderParams } from './contracts.js';
import { Order } from './entities.js';

@Job(ShipOrder, { transactional: true })
export class ShipOrderJob implements IJob<OrderParams> {
  async execute({ orderId }: OrderParams, context: JobContext): Promise<void> {
    await context.manager.update(Order, orderId, { status: 'shipped' });
    console.log(`shipped order ${orderId}`);
  }
}

export const askForReview = job(AskForReview, ({ orderId }, { tenantId }) => {
  console.log(`${tenantId} asks for a review of order ${orderId}`);
});

export const salesReport = job(SalesReport, async (_params, { manager }) => {
  const tenant = currentTenant()!;
  console.log(`sales report for ${tenant}: ${await manager.countBy(Order, { tenant })} orders`);
});
