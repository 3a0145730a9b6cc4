import { Column, Entity, PrimaryColumn } from 'typeorm';

export type OrderStatus = 'placed' | 'paid' | 'payment-failed' | 'shipped';

@Entity('shop_order')
export class Order {
  @PrimaryColumn('varchar') id!: string;
  @Column('varchar') tenant!: string;
  @Column('varchar') item!: string;
  @Column('int') quantity!: number;
  @Column('varchar') status!: OrderStatus;
}

@Entity('shop_payment')
export class Payment {
  @PrimaryColumn('varchar') id!: string;
  @Column('varchar', { name: 'order_id' }) orderId!: string;
}

@Entity('shop_stock')
export class Stock {
  @PrimaryColumn('varchar') item!: string;
  @Column('int') quantity!: number;
}
