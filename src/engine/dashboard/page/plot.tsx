import { ticks } from "d3-array";
import type { ComponentChildren, JSX } from "preact";
import { useRef } from "preact/hooks";
import { px, type Scale, scaleFor, tickText } from "../../report/chart/scale.ts";
import { useWidth } from "./parts.tsx";

/** `share` is from 0 to 1 for a value on the axis, and not finite for one that has no place on it. */
export interface Axis {
  share(value: number): number;
  /** About as many as are asked for. */
  ticks(count: number): { value: number; text: string }[];
}

const named = (values: number[]) => values.map((value) => ({ value, text: tickText(value, values) }));

export const linearAxis = ({ low, high }: Pick<Scale, "low" | "high">): Axis => ({
  share: (value) => (low === high ? 0.5 : (value / 2 - low / 2) / (high / 2 - low / 2)),
  ticks: (count) => named(ticks(low, high, count).filter(Number.isFinite)),
});

/** It holds all the values, with a margin. */
export const axisOver = (values: number[]): Axis => linearAxis(scaleFor({ scores: [], landmarks: [], result: values }));

export function logAxis(values: number[]): Axis {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const scale = scaleFor({ scores: [], landmarks: [], result: powers });
  const { low, high } = scale;
  const { share } = linearAxis(scale);
  return {
    share: (value) => share(Math.log10(value)),
    ticks(count) {
      if (high - low < 1) return named(ticks(10 ** low, 10 ** high, count));
      const whole = ticks(Math.floor(low), Math.ceil(high), Math.min(count, Math.ceil(high) - Math.floor(low)));
      const leads = high - low > count / 2 ? [1] : [1, 3];
      return whole
        .flatMap((power) => leads.map((lead) => Number(`${lead}e${power}`)))
        .filter((value) => Math.log10(value) >= low && Math.log10(value) <= high)
        .map((value) => ({ value, text: tickText(value) }));
    },
  };
}

/** Its values are the places of the names, from 0. */
export const namesAxis = (names: string[]): Axis => ({
  share: (index) => (index < 0 ? Number.NaN : (index + 0.5) / names.length),
  ticks(count) {
    const stride = Math.ceil(names.length / (2 * count));
    const most = Math.max(4, Math.floor((10 * count * stride) / names.length));
    const cut = (text: string) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
    return names.flatMap((text, value) => (value % stride === 0 ? { value, text: cut(text) } : []));
  },
});

export interface Frame {
  x(value: number): number;
  y(value: number): number;
  /** The row under the plot, if it has one. */
  stripY: number;
}

interface PlotProps {
  label: string;
  x: Axis;
  y: Axis;
  /** What the horizontal axis counts. */
  unit: string;
  height: number;
  /** Names a row under the plot, for runs that have no value. */
  strip?: string | undefined;
  /** Told where the pointer is along the horizontal axis, from 0 to 1. */
  onPoint?(share: number | null): void;
  children(frame: Frame): ComponentChildren;
}

const LETTER_PX = 7.5;
const TOP = 6;

/** Two axes at the width that there is. What lies beyond them is cut off, rather than drawn along their edge. */
export function Plot({ label, x, y, unit, height, strip, onPoint, children }: PlotProps): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const width = useWidth(box);
  const levels = y.ticks(height / 55);
  const left = 10 + LETTER_PX * Math.max(3, strip?.length ?? 0, ...levels.map(({ text }) => text.length));
  const inner = { width: Math.max(1, width - left - 14), height: height - TOP - 38 };
  const plotHeight = inner.height - (strip ? 28 : 0);
  // A browser draws nothing of a line that ends very far away.
  const near = (share: number) => (Number.isFinite(share) ? Math.max(-100, Math.min(100, share)) : Number.NaN);
  const frame: Frame = {
    x: (value) => px(inner.width * near(x.share(value))),
    y: (value) => px(plotHeight * (1 - near(y.share(value)))),
    stripY: inner.height - 10,
  };
  const point = ({ clientX }: PointerEvent) =>
    onPoint?.((clientX - (box.current?.getBoundingClientRect().left ?? 0) - left) / inner.width);
  return (
    <div class="axes" ref={box} style={{ height }}>
      {width > 0 && (
        <svg
          width={width}
          height={height}
          role="img"
          aria-label={label}
          onPointerMove={point}
          onPointerLeave={() => onPoint?.(null)}
        >
          <g transform={`translate(${left} ${TOP})`}>
            {levels.map(({ value, text }) => (
              <g key={value}>
                <path class="rule" d={`M0 ${frame.y(value)}h${inner.width}`} />
                <text x={-6} y={frame.y(value) + 4} text-anchor="end">
                  {text}
                </text>
              </g>
            ))}
            {strip && (
              <text x={-6} y={frame.stripY + 4} text-anchor="end">
                {strip}
              </text>
            )}
            <path class="base" d={`M0 ${inner.height}h${inner.width}`} />
            {x.ticks(Math.max(2, inner.width / 80)).map(({ value, text }) => (
              <text key={value} x={frame.x(value)} y={inner.height + 16} text-anchor="middle">
                {text}
              </text>
            ))}
            <text class="unit" x={inner.width / 2} y={inner.height + 33} text-anchor="middle">
              {unit}
            </text>
            <svg width={inner.width} height={inner.height} role="presentation">
              {children(frame)}
            </svg>
          </g>
        </svg>
      )}
    </div>
  );
}
