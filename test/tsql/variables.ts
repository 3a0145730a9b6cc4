import { conjuncts } from './accesses';
import { allStatements, is, levels, print, split, statementsIn, type Node, type Nodes } from './syntax';

const isVariable = (node: Node | undefined): boolean => /^@[^@]/.test(node?.word ?? '');

/** A variable lives to the end of its batch, and under a case-sensitive collation `@a` is not `@A`. */
export function misusedVariables(script: Nodes, parameters: readonly string[]): string[] {
  const statements = allStatements(script);
  const declared = [
    ...parameters.map((name) => `@${name}`),
    ...statements.filter(([verb]) => is(verb, 'DECLARE')).flatMap((list) => firstOfEach(list.slice(1))),
    ...statements
      .filter(([verb]) => is(verb, 'CREATE', 'ALTER'))
      .flatMap((header) =>
        levels(header)
          .flat()
          .filter(isVariable)
          .map(({ text }) => text),
      ),
  ];
  // In `EXEC sp_getapplock @Resource = @name`, the first name is the procedure's.
  const isArgument = (statement: Nodes, i: number): boolean =>
    is(statement[0], 'EXEC', 'EXECUTE') && i > 1 && is(statement[i + 1], '=');
  const used = statements.flatMap((statement) =>
    statement.filter((node, i) => isVariable(node) && !isArgument(statement, i)),
  );
  const folded = declared.map((name) => name.toUpperCase());
  const known = new Set(declared);
  return [
    ...declared.filter((_, i) => folded.indexOf(folded[i]!) < i).map((name) => `${name} is declared twice.`),
    ...used
      .filter(({ text }) => !known.has(text))
      .map(
        ({ text, word }) => `${text} is ${folded.includes(word) ? 'declared in another letter case' : 'not declared'}.`,
      ),
  ];
}

function firstOfEach(list: Nodes): string[] {
  return split(list, ',').map(([first]) => first!.text);
}

/** The conditions of the loops that no counter bounds. */
export function unboundedLoops(script: Nodes): string[] {
  return levels(script)
    .map(statementsIn)
    .flatMap((statements) =>
      statements.filter(([verb, ...condition], i) => {
        const block = statements[i + 1]?.[0];
        const body = is(block, 'BEGIN') ? block!.children : statements[i + 1];
        return is(verb, 'WHILE') && !conjuncts(condition).some((test) => isCounted(test, body ?? []));
      }),
    )
    .map(print);
}

/** The test is `@n < limit`, each turn runs `SET @n = @n + 1`, and nothing else in the body sets either side. */
function isCounted([counter, operator, ...limit]: Nodes, body: Nodes): boolean {
  if (!isVariable(counter) || !is(operator, '<', '<=', '>', '>=')) return false;
  const sign = is(operator, '<', '<=') ? '\\+' : '-';
  const step = new RegExp(`^SET ${counter!.text} (= ${counter!.text} ${sign}|${sign}=) [1-9]\\d*$`, 'i');
  const statements = statementsIn(body);
  const alwaysSteps = statements.some(
    (statement, i) => step.test(print(statement)) && !is(statements[i - 1]?.[0], 'IF', 'ELSE', 'WHILE'),
  );
  const assigned = allStatements(body).flatMap(assignedBy);
  const timesSet = ({ word }: Node): number => assigned.filter((name) => name === word).length;
  const isLimitFixed = levels(limit)
    .flat()
    .every((node) => !is(node, 'SELECT') && timesSet(node) === 0);
  const canSkip = levels(body)
    .flat()
    .some((node) => is(node, 'CONTINUE', 'GOTO'));
  return alwaysSteps && timesSet(counter!) === 1 && isLimitFixed && !canSkip;
}

function assignedBy(statement: Nodes): string[] {
  return statement
    .filter((node, i) => {
      const [before, next] = [statement[i - 1], statement[i + 1]];
      const startsItem = is(before, 'SET', 'SELECT', 'EXEC', 'EXECUTE', ',', '(');
      return isVariable(node) && ((startsItem && is(next, '=', '+=', '-=', '*=', '/=')) || is(next, 'OUTPUT', 'OUT'));
    })
    .map(({ word }) => word);
}
