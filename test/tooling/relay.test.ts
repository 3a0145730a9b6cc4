import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { connect } from 'amqplib';
import { createBroker, type Broker } from '../../samples/relay/broker';
import { QUEUE } from '../../samples/relay/contracts';
import { Publisher } from '../../samples/relay/publisher';
import { readQueue } from '../../samples/relay/subscriber';

jest.setTimeout(600_000);

// The sample installs Debian's RabbitMQ, and sockets are read from /proc.
const onLinux = process.platform === 'linux' ? describe : describe.skip;

/** The addresses that listen on a port, in the kernel's hexadecimal. */
function listenersOn(port: number): string[] {
  const tables = ['/proc/net/tcp', '/proc/net/tcp6'].filter((file) => fs.existsSync(file));
  const sockets = tables.map((file) => fs.readFileSync(file, 'utf8')).join('');
  return [...sockets.matchAll(/: (\w+):(\w+) \w+:\w+ 0A /g)].flatMap(([, address, hex]) =>
    parseInt(hex!, 16) === port ? [address!] : [],
  );
}

const LOOPBACK = ['0100007F', '00000000000000000000000001000000'];

onLinux('npm run relay', () => {
  test('loses nothing and keeps each key in order when the broker is killed midway', async () => {
    const { stdout } = await promisify(execFile)('npm', ['run', 'relay'], { cwd: path.resolve(__dirname, '../..') });

    const [, confirmedInOutage] = /cannot publish[^]*?200 committed, (\d+) confirmed/.exec(stdout)!;
    expect(Number(confirmedInOutage)).toBeGreaterThan(0);
    expect(Number(confirmedInOutage)).toBeLessThanOrEqual(100);
    expect(stdout).toContain('200 events arrived and none was lost');
    expect(stdout).toContain('each of the 5 accounts saw its balances 1 to 40 in order');
  });
});

onLinux('a running broker', () => {
  let broker: Broker;
  beforeAll(async () => {
    broker = await createBroker();
    await broker.start();
  });
  afterAll(() => broker.remove());

  test('refuses to count a publish to a deleted queue, and a repeat is dropped by its id', async () => {
    const publisher = new Publisher(broker.url, QUEUE);
    const envelope = { type: 'event', stream: 'relay', metadata: {}, createdAt: new Date() };
    const publish = (id: string) => publisher.publish({ ...envelope, id, payload: id }, new AbortController().signal);
    await publish('first');
    const operator = await connect(broker.url);
    await (await operator.createChannel()).deleteQueue(QUEUE);
    await operator.close();

    await expect(publish('second')).rejects.toThrow('does not exist');
    await publish('second');
    await publish('second');
    await publisher.close();

    const { events, repeats } = await readQueue(broker.url);
    expect({ ids: [...events.keys()], repeats }).toEqual({ ids: ['second'], repeats: 1 });
  });

  test('listens on loopback alone, and leaves nothing when removed', async () => {
    for (const addresses of broker.ports.map(listenersOn)) {
      expect(addresses).not.toEqual([]);
      expect(LOOPBACK).toEqual(expect.arrayContaining(addresses));
    }

    await broker.remove();

    expect(broker.ports.flatMap(listenersOn)).toEqual([]);
    expect(fs.existsSync(broker.folder)).toBe(false);
  });
});
