import { connect } from 'amqplib';
import { QUEUE, type AccountCredited } from './contracts';

/** The other side of the broker: empties the queue, and drops repeats by their message id. */
export async function readQueue(url: string): Promise<{ events: Map<string, AccountCredited>; repeats: number }> {
  const connection = await connect(url);
  try {
    const channel = await connection.createChannel();
    const events = new Map<string, AccountCredited>();
    let repeats = 0;
    for (let delivery; (delivery = await channel.get(QUEUE)); channel.ack(delivery)) {
      const id: string = delivery.properties.messageId;
      if (events.has(id)) repeats++;
      else events.set(id, JSON.parse(delivery.content.toString()));
    }
    await channel.close();
    return { events, repeats };
  } finally {
    await connection.close();
  }
}
