import { DataSource, type MigrationInterface, type QueryRunner } from 'typeorm';
import { messagingMigration } from 'typeorm-outbox';
import { connectionOptions } from '../common/connection.js';
import { Order, Payment, Stock } from './entities.js';

class CreateShop implements MigrationInterface {
  readonly name = 'CreateShop1700000000000';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`CREATE TABLE shop_order (
      id varchar(36) PRIMARY KEY, tenant varchar(40) NOT NULL, item varchar(40) NOT NULL,
      quantity int NOT NULL, status varchar(20) NOT NULL)`);
    await runner.query('CREATE TABLE shop_payment (id varchar(36) PRIMARY KEY, order_id varchar(36) NOT NULL)');
    await runner.query('CREATE TABLE shop_stock (item varchar(40) PRIMARY KEY, quantity int NOT NULL)');
    await runner.query("INSERT INTO shop_stock VALUES ('teapot', 1000000), ('samovar', 1)");
  }

  async down(runner: QueryRunner): Promise<void> {
    for (const table of ['shop_stock', 'shop_payment', 'shop_order']) await runner.query(`DROP TABLE ${table}`);
  }
}

export const dataSource = new DataSource({
  ...connectionOptions(),
  entities: [Order, Payment, Stock],
  migrations: [messagingMigration({ to: 3 }), CreateShop],
});

/** Opens the DataSource for as long as a host runs. Added first, it closes last. */
export const database = { start: () => dataSource.initialize(), stop: () => dataSource.destroy() };
