const { figure } = require('./statistics');

const TABLE_HEAD = [
  '| Work | Median (range) | Node + PostgreSQL, µs | Target, and detail |',
  '| --- | --- | --- | --- |',
];

const cpuTime = (time) => figure(time < 10 ? time : Math.round(time));
const cpuCell = ({ nodeCpu, serverCpu }) => [nodeCpu, serverCpu].filter(Boolean).map(cpuTime).join(' + ');

const checkText = ({ text, target, met }) => `${text ? `${text}, ` : ''}${met ? 'meets' : '**misses**'} ${target}`;

function entryLine(name, { value, min, max, nodeCpu, serverCpu, ...others }, checks, rounds) {
  const range = rounds > 1 ? ` (${figure(min)}–${figure(max)})` : '';
  const details = Object.entries(others)
    .filter(([label]) => !checks.some((check) => check.label === label))
    .map(([label, other]) => `${label} ${figure(other)}`);
  const notes = [...checks.map(checkText), ...details].join('; ');
  return `| ${name} | ${figure(value)}${range} | ${cpuCell({ nodeCpu, serverCpu })} | ${notes} |`;
}

function rowLines({ row, results, rounds }) {
  const checksOf = (name) => row.checks(results).filter(({ entry }) => entry === name);
  return [
    `| **${row.title}** | ${row.unit}${rounds > 1 ? `, ${rounds} rounds` : ''} | | |`,
    ...Object.entries(results).map(([name, result]) => entryLine(name, result, checksOf(name), rounds)),
  ];
}

/** The results as a Markdown table, which reads well in a terminal too. */
exports.table = (measured) => [...TABLE_HEAD, ...measured.flatMap(rowLines)].join('\n');

exports.cpuCell = cpuCell;

/** Bars for the rows that have peers. Each row has its own scale. */
exports.chart = (measured) => {
  const parts = [];
  let y = 14;
  for (const { row, results } of measured.filter(({ row }) => row.charted)) {
    const longest = Math.max(...Object.values(results).map(({ value }) => value));
    const direction = row.lowerIsBetter ? 'lower' : 'higher';
    parts.push(
      `<text x="16" y="${(y += 18)}"><tspan font-weight="600">${row.title}</tspan><tspan fill="#656d76" dx="8">${row.unit}, ${direction} is better</tspan></text>`,
    );
    y += 10;
    Object.entries(results).forEach(([name, { value }], index) => {
      const width = Math.round((value / longest) * 480);
      parts.push(
        `<text x="146" y="${y + 13}" text-anchor="end">${name}</text>`,
        `<rect x="156" y="${y}" width="${width}" height="17" rx="2" fill="${index === 0 ? '#0969da' : '#afb8c1'}"/>`,
        `<text x="${162 + width}" y="${y + 13}">${figure(value)}</text>`,
      );
      y += 22;
    });
    y += 8;
  }
  const size = `width="720" height="${y + 8}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="system-ui, sans-serif" font-size="13" fill="#1f2328" role="img">`,
    '<title>typeorm-outbox beside graphile-worker, pg-boss and DBOS</title>',
    `<rect ${size} rx="6" fill="#fff"/>`,
    ...parts,
    '</svg>\n',
  ].join('\n');
};
