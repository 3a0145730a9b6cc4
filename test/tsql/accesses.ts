import { after, allStatements, is, print, split, statementsIn, upTo, type Node, type Nodes } from './syntax';

/** One place where a statement names a stored table. */
export interface Access {
  readonly table: string;
  /** What the statement calls it: its alias, or else its name. */
  readonly alias: string;
  /** In upper case, without their arguments. */
  readonly hints: readonly string[];
  /** A bare target stands right after UPDATE, DELETE or MERGE. One that is reached through its alias is a read. */
  readonly role: 'read' | 'bare target' | 'insert';
  /** The conditions that pick its rows, all of which must hold. */
  readonly conditions: readonly Nodes[];
  readonly text: string;
}

const JOINS = ['JOIN', 'INNER', 'LEFT', 'RIGHT', 'FULL', 'CROSS', 'OUTER', ','];
const AFTER_WHERE = ['GROUP', 'HAVING', 'ORDER', 'OPTION', 'FOR'];
const NOT_ALIASES = [...JOINS, ...AFTER_WHERE, ...'WITH WHERE ON SET OUTPUT FROM VALUES USING DEFAULT ('.split(' ')];

/** Every use of a table in the schema `outbox`. */
export function accessesIn(script: Nodes): Access[] {
  return allStatements(script)
    .filter(([verb]) => is(verb, 'SELECT', 'INSERT', 'UPDATE', 'DELETE', 'MERGE'))
    .flatMap((statement) => statement.flatMap((_, at) => accessAt(statement, at) ?? []));
}

function isStored([schema, dot]: Nodes): boolean {
  return schema?.text === 'outbox' && is(dot, '.');
}

function accessAt(statement: Nodes, at: number): Access | undefined {
  if (!isStored(statement.slice(at))) return undefined;
  const role = roleAt(statement, at);
  let end = at + 3;
  // A call of a function.
  if (is(statement[at - 1], '=') || (role !== 'insert' && statement[end]?.children?.length === 0)) return undefined;
  if (is(statement[end], 'AS')) end++;
  if (statement[end] && !is(statement[end], ...NOT_ALIASES)) end++;
  const alias = statement[end - 1]!.text;
  const hasWith = is(statement[end], 'WITH');
  if (hasWith) end++;
  // Without WITH, parentheses hold an INSERT's columns, or else hints in the old style.
  const hints =
    (hasWith || role !== 'insert') && is(statement[end], '(') ? split(statement[end++]!.children!, ',') : [];
  return {
    table: statement[at + 2]!.text,
    alias,
    hints: hints.map(([hint]) => hint!.word),
    role,
    conditions: role === 'insert' ? [] : conditionsAt(statement, at, end),
    text: print(statement.slice(at, end)),
  };
}

function roleAt(statement: Nodes, at: number): Access['role'] {
  const [verb, ...between] = statement.slice(0, at);
  const isFirst = between.every((node) => is(node, 'TOP', '(', 'FROM', 'INTO'));
  if (isFirst && is(verb, 'UPDATE', 'DELETE', 'MERGE')) return 'bare target';
  return is(statement[at - 1], 'INSERT', 'INTO') ? 'insert' : 'read';
}

/**
 * The WHERE, the table's own ON, and what a list of keys in a table variable says of it, through a join or an EXISTS.
 * A later join to another stored table does not count: that one is looked up from this one.
 */
function conditionsAt(statement: Nodes, at: number, end: number): Nodes[] {
  const on = (nodes: Nodes): Nodes => upTo(after(upTo(nodes, ...JOINS), 'ON'), 'WHERE', ...AFTER_WHERE);
  const where = conjuncts(whereOf(statement.slice(at)));
  const ofLists = statement.flatMap((node, i) => {
    const isInner = i >= end && is(node, 'JOIN') && !is(statement[i - 1], 'LEFT', 'FULL', 'OUTER');
    return isInner && !isStored(statement.slice(i + 1)) ? conjuncts(on(statement.slice(i + 1))) : [];
  });
  const ofExists = where.flatMap(([exists, subquery]) => {
    if (!is(exists, 'EXISTS')) return [];
    const [select = []] = statementsIn(subquery!.children!);
    // Only a name with its alias can be told from one of the subquery's own.
    const isQualified = (test: Nodes): boolean => test.filter((node) => is(node, '.')).length > 1;
    return isStored(after(select, 'FROM')) ? [] : conjuncts(whereOf(select)).filter(isQualified);
  });
  return [...conjuncts(on(statement.slice(end))), ...where, ...ofLists, ...ofExists];
}

function whereOf(statement: Nodes): Nodes {
  return upTo(after(statement, 'WHERE'), ...AFTER_WHERE);
}

/** The parts of a condition that must all hold. */
export function conjuncts(condition: Nodes): Nodes[] {
  if (condition.length === 1 && is(condition[0], '(')) return conjuncts(condition[0]!.children!);
  if (split(condition, 'OR').length > 1) return [condition];
  const parts = split(condition, 'AND');
  return parts.length > 1 ? parts.flatMap(conjuncts) : parts.filter((part) => part.length > 0);
}

export const EQUALITY = ['=', 'IN'];
export const SEEKABLE = [...EQUALITY, '<', '<=', '>', '>=', 'BETWEEN', 'IS'];

/** Whether every row that is wanted must pass a test of the bare column, with one of these operators. */
export function tests({ alias, conditions }: Access, column: string, operators: readonly string[]): boolean {
  const isColumn = (side: Nodes): boolean => [column, `${alias}.${column}`].includes(print(side));
  const isOwn = (node: Node, i: number, side: Nodes): boolean => node.text === alias && is(side[i + 1], '.');
  const passes = (condition: Nodes): boolean => {
    const branches = split(condition, 'OR');
    if (branches.length > 1) return branches.every((branch) => conjuncts(branch).some(passes));
    const [left, right] = [upTo(condition, ...operators), after(condition, ...operators)];
    if (right.length === 0) return false;
    return (isColumn(left) && !right.some(isOwn)) || (isColumn(right) && !left.some(isOwn));
  };
  return conditions.some(passes);
}
