import type { JSX } from "preact";
import { formatMetric } from "../../base/text/numbers.ts";
import type { Parameter } from "../../config/tune-space.ts";
import { arrow, LOOKS, pathAt, scaleFor } from "../../report/chart/scale.ts";
import type { SweepRun, SweepView } from "../sweep-view.ts";
import type { Loaded } from "./data.ts";
import { Pending } from "./parts.tsx";
import { axisOver, linearAxis, logAxis, namesAxis, Plot } from "./plot.tsx";
import { hrefOf, type Route, withRound } from "./route.ts";

interface SweepProps {
  of: Loaded<SweepView>;
  metric: string;
  route: Route;
}

/** Each setting against the metric, on one scale. */
export function Sweep({ of, metric, route }: SweepProps): JSX.Element {
  if (!of.value) return <Pending of={of} />;
  const { parameters, runs, chosen, notes } = of.value;
  if (runs.length === 0) return <p class="empty">No run has finished yet.</p>;
  const scoresOf = (some: SweepRun[]) => some.flatMap((run) => run.metric ?? []);
  const scale = scaleFor({
    scores: scoresOf(runs),
    landmarks: [],
    result: scoresOf(runs.filter(({ isChosen }) => isChosen)),
  });
  const offOf = (value: number) => Number(value > scale.high) - Number(value < scale.low);
  const radius = runs.length > 200 ? 2.5 : 4;
  const open = ({ target }: MouseEvent) => {
    const round = target instanceof SVGElement && target.dataset.round;
    if (round) location.hash = hrefOf(withRound(route, round));
  };
  return (
    <>
      {notes.map((note) => (
        <p key={note}>{note}</p>
      ))}
      <p class="muted">
        Each mark is one run's {metric}. Green is {chosen}.{scoresOf(runs).some(offOf) && " An arrow is off the scale."}
      </p>
      {/* biome-ignore lint/a11y: the table of rounds does the same for the keyboard */}
      <div class="plots" onClick={open}>
        {Object.entries(parameters).map(([name, parameter]) => {
          const { axis, placeOf } = axisOf(
            parameter,
            runs.map(({ values }) => values[name]),
          );
          return (
            <Plot
              key={name}
              label={`${metric} against ${name}`}
              x={axis}
              y={linearAxis(scale)}
              unit={name}
              height={210}
              strip={runs.some((run) => run.metric === null) ? "no score" : undefined}
            >
              {({ x, y, stripY }) =>
                runs
                  .toSorted((a, b) => Number(a.isChosen) - Number(b.isChosen))
                  .map(({ label, values, metric: value, isChosen, round }) => {
                    const off = value === null ? 0 : offOf(value);
                    const level =
                      value === null ? stripY : y(Math.max(scale.low, Math.min(scale.high, value))) + 6 * off;
                    const point = { x: x(placeOf(values[name])), y: level };
                    const look = value === null ? "crashed" : isChosen ? "kept" : "discarded";
                    const { shape, size } = LOOKS[look];
                    return (
                      Number.isFinite(point.x) && (
                        <path
                          key={label}
                          data-look={look}
                          data-round={round}
                          d={pathAt(point, off ? arrow(off * radius) : shape(radius * size))}
                        >
                          <title>{value === null ? label : `${label}\n${metric} ${formatMetric(value)}`}</title>
                        </path>
                      )
                    );
                  })
              }
            </Plot>
          );
        })}
      </div>
    </>
  );
}

/** The whole range that was searched, so that a best value at its edge shows. */
function axisOf(parameter: Parameter, tried: unknown[]) {
  if (parameter.choices) {
    const { choices } = parameter;
    return { axis: namesAxis(choices.map(String)), placeOf: (value: unknown) => (choices as unknown[]).indexOf(value) };
  }
  const values = [parameter.min, parameter.max, ...tried.filter((value) => typeof value === "number")];
  return { axis: parameter.scale === "log" ? logAxis(values) : axisOver(values), placeOf: Number };
}
