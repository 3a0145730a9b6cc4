import type { ComponentChildren, VNode } from 'preact';

export interface Column<Row> {
  readonly title: string;
  /** `number` and `actions` align right; `wide` takes the room that is left and cuts long text. */
  readonly kind?: 'number' | 'actions' | 'wide';
  readonly cell: (row: Row) => ComponentChildren;
}

interface TableProps<Row> {
  columns: readonly Column<Row>[];
  rows: readonly Row[];
  /** Keeps a row's elements, and so the focus, in place when the rows around it change. */
  keyOf: (row: Row) => string;
  classOf?: (row: Row) => string | undefined;
}

export function Table<Row>({ columns, rows, keyOf, classOf }: TableProps<Row>): VNode {
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th scope="col" class={kind}>
                <span class={kind === 'actions' ? 'unseen' : undefined}>{title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)} class={classOf?.(row)}>
              {columns.map(({ kind, cell }) => (
                <td class={kind}>{cell(row) ?? (kind !== 'actions' && <span class="faint">–</span>)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
