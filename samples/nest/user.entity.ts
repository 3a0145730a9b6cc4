import { Column, Entity, PrimaryColumn, type MigrationInterface, type QueryRunner } from 'typeorm';

@Entity('nest_user')
export class User {
  @PrimaryColumn('varchar')
  email!: string;

  @Column('varchar')
  status!: 'registered' | 'welcomed';
}

export class CreateUsers implements MigrationInterface {
  readonly name = 'CreateUsers1700000000000';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query('CREATE TABLE nest_user (email varchar(254) PRIMARY KEY, status varchar(20) NOT NULL)');
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('DROP TABLE nest_user');
  }
}
