import type { DataSource } from 'typeorm';
import { createMessaging, type Admin, type Messaging } from '../index';
import { connect, databaseType, findDataSource, type ConnectionFlags } from './data-source';
import { EXIT } from './errors';
import { Terminal, type ProcessIo } from './terminal';

export interface GlobalFlags extends ConnectionFlags {
  readonly schema?: string;
  readonly json?: boolean;
}

/** One run of one command. It connects only when the command first needs the database. */
export class CommandContext {
  readonly terminal: Terminal;
  exitCode: number = EXIT.ok;
  private readonly env: ProcessIo['env'];
  private dataSource: DataSource | undefined;

  constructor(
    io: ProcessIo,
    private readonly flags: () => GlobalFlags,
  ) {
    this.terminal = new Terminal(io);
    this.env = io.env;
  }

  get schema(): string {
    return this.flags().schema ?? (this.env.MESSAGING_SCHEMA || 'outbox');
  }

  get isJson(): boolean {
    return this.flags().json === true;
  }

  databaseType(): Promise<string | undefined> {
    return databaseType(this.flags(), this.env.DATABASE_URL || undefined);
  }

  async messaging(): Promise<Messaging> {
    this.dataSource ??= await findDataSource(this.flags(), this.env.DATABASE_URL || undefined);
    const messaging = createMessaging({ dataSource: this.dataSource, schema: this.schema });
    await connect(this.dataSource);
    return messaging;
  }

  async admin(): Promise<Admin> {
    return (await this.messaging()).admin;
  }

  /** Prints a result: the data with `--json`, and otherwise the text. */
  report(data: unknown, text: () => string): void {
    this.terminal.print(this.isJson ? JSON.stringify(data, null, 2) : text());
  }

  async close(): Promise<void> {
    if (this.dataSource?.isInitialized) await this.dataSource.destroy();
  }
}
