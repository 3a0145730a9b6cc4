import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { useStore } from '../store';
import { isDark } from '../theme';
import type { Tone } from './values';

const HEIGHT = 190;
const FONT = '11px Inter, system-ui, sans-serif';

interface ChartProps {
  /** What the chart shows, for those who cannot see it. */
  summary: string;
  /** Milliseconds since the epoch. */
  times: number[];
  series: { label: string; tone: Tone; values: (number | null)[] }[];
  format: (value: number) => string;
  /** The distances between ticks that the vertical axis may use. */
  tickIntervals?: number[];
}

/** A canvas cannot read a CSS variable, so the browser resolves it on an element first. */
function colourOf(element: HTMLElement, variable: string, alpha = 1): string {
  element.style.color = `var(--${variable})`;
  return getComputedStyle(element).color.replace(')', `, ${alpha})`);
}

function clock(instant: number, withDay: boolean): string {
  const day = withDay ? ({ weekday: 'short' } as const) : {};
  return new Date(instant).toLocaleString(undefined, { ...day, hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
}

export function Chart({ summary, times, series, format, tickIntervals }: ChartProps): VNode {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const [pointed, setPointed] = useState<number | undefined>(undefined);
  const data: uPlot.AlignedData = [times, ...series.map(({ values }) => values)];

  useLayoutEffect(() => {
    const element = box.current!;
    const axis = { stroke: colourOf(element, 'muted'), font: FONT, ticks: { show: false } };
    const options: uPlot.Options = {
      width: element.clientWidth,
      height: HEIGHT,
      ms: 1,
      padding: [12, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false } },
      hooks: { setCursor: [({ cursor }) => setPointed(cursor.idx ?? undefined)] },
      scales: { y: { range: (_plot, _min, max) => [0, Math.max(max * 1.15, 4)] } },
      axes: [
        {
          ...axis,
          size: 28,
          space: 80,
          grid: { show: false },
          values: (_plot, ticks) => ticks.map((tick) => clock(tick, ticks.at(-1)! - ticks[0]! > 86_400_000)),
        },
        {
          ...axis,
          size: 56,
          space: 34,
          ...(tickIntervals && { incrs: tickIntervals }),
          grid: { stroke: colourOf(element, 'line'), width: 1 },
          values: (_plot, ticks) => ticks.map(format),
        },
      ],
      series: [
        {},
        ...series.map(({ tone }): uPlot.Series => {
          const [top, bottom] = [colourOf(element, tone, 0.28), colourOf(element, tone, 0.02)];
          const fill: uPlot.Series.Fill = ({ ctx }) => {
            const gradient = ctx.createLinearGradient(0, 0, 0, ctx.canvas.height);
            gradient.addColorStop(0, top);
            gradient.addColorStop(0.85, bottom);
            return gradient;
          };
          const colour = colourOf(element, tone);
          // A value between two gaps is on no line, so it is drawn as a point.
          const filter: uPlot.Series.Points.Filter = (self, index) => {
            const values = Array.from(self.data[index]!);
            return [...values.keys()].filter((at) => values[at - 1] == null && values[at + 1] == null);
          };
          const points = { show: false, filter, fill: colour };
          return { stroke: colour, fill, width: 1.75, paths: uPlot.paths.spline!(), points };
        }),
      ],
    };
    const created = new uPlot(options, data, element);
    plot.current = created;
    const observer = new ResizeObserver(() => created.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    return () => {
      observer.disconnect();
      created.destroy();
    };
  }, [useStore(isDark)]);
  useLayoutEffect(() => plot.current?.setData(data), [times]);

  const time = pointed === undefined ? undefined : times[pointed];
  return (
    <div class="chart">
      <div class="legend">
        {series.map(({ label, tone, values }) => (
          <span class={tone}>
            {label} {time !== undefined && <b>{values[pointed!] == null ? '–' : format(values[pointed!]!)}</b>}
          </span>
        ))}
        {time !== undefined && <time>{clock(time, true)}</time>}
      </div>
      <div ref={box} role="img" aria-label={summary} />
    </div>
  );
}
