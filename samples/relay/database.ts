import { Column, DataSource, Entity, PrimaryColumn } from 'typeorm';
import { connectionOptions } from '../common/connection';

@Entity('relay_account')
export class Account {
  @PrimaryColumn('varchar') id!: string;
  @Column('int') balance!: number;
}

export const dataSource = new DataSource({ ...connectionOptions(), entities: [Account] });
