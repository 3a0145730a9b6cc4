import type { EntityManager, QueryRunner } from 'typeorm';

/** Where a queue or a scheduler writes: in the transaction of a manager or runner, or in none. */
export type TransactionScope = EntityManager | QueryRunner | 'autocommit';
