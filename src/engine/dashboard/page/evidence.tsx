import type { JSX } from "preact";
import { LOOKS, pathAt } from "../../report/chart/scale.ts";
import type { TaskView } from "../task-view.ts";
import { Markdown } from "./parts.tsx";
import { axisOver, namesAxis, Plot } from "./plot.tsx";
import { hrefOf, type Route, withRound } from "./route.ts";

/** A line for each seed, from its baseline to its result. */
export function Pairs({ task: { claim, metric } }: { task: TaskView }): JSX.Element {
  if (!claim)
    return (
      <p class="empty">No pairs to show. A claim runs baseline and result on the same new seeds, after the search.</p>
    );
  const { pairs, table } = claim;
  const values = pairs.flatMap(({ baseline, result }) => [baseline ?? [], result ?? []].flat());
  return (
    <div class="view plots wide">
      <Plot
        label={`${metric} of the baseline and of the result, on each seed`}
        x={namesAxis(["baseline", "result"])}
        y={axisOver(values)}
        unit={`${metric}, a line for each seed`}
        height={320}
        strip={values.length < 2 * pairs.length ? "failed" : undefined}
      >
        {({ x, y, stripY }) =>
          pairs.map(({ seed, baseline, result, failed }) => {
            const ends = [baseline, result].map((value, side) => ({
              point: { x: x(side), y: value === null ? stripY : y(value) },
              look: value === null ? ("crashed" as const) : ("discarded" as const),
            }));
            return (
              <g key={seed} class="pair" data-failed={failed !== undefined}>
                <title>Seed {seed}</title>
                {baseline !== null && result !== null && (
                  <path class="run" d={`M${ends.map(({ point }) => `${point.x} ${point.y}`).join("L")}`} />
                )}
                {ends.map(({ point, look }) => (
                  <path key={point.x} data-look={look} d={pathAt(point, LOOKS[look].shape(4))} />
                ))}
              </g>
            );
          })
        }
      </Plot>
      <Markdown parts={table} />
    </div>
  );
}

/** Each change's gain with its interval, on one scale that holds zero. */
export function Ablation({ task: { worth, ablate }, route }: { task: TaskView; route: Route }): JSX.Element {
  const { changes, notes } = worth;
  if (changes.length === 0) return <p class="empty">The result holds no change with a measured gain.</p>;
  const axis = axisOver([0, ...changes.flatMap(({ gain, low, high }) => [low ?? gain, high ?? gain])]);
  const at = (value: number) => `${100 * axis.share(value)}%`;
  return (
    <>
      <p class="view muted">
        {notes.join(" ")}
        {changes.some(({ isAblated }) => !isAblated) &&
          ` A hollow mark is an estimate. ${ablate} measures the result without each change.`}
      </p>
      <div class="rows worths">
        {changes.map(({ round, rounds, idea, gain, low, high, figure, source, isAblated }) => (
          <a key={round} href={hrefOf(withRound(route, round))} aria-current={String(round) === route.round}>
            <span class="idea" title={idea}>
              <strong>Round {rounds.join(", ")}</strong> {idea}
            </span>
            <svg height="20" role="presentation" data-ablated={isAblated}>
              <line class="bar" x1={at(0)} x2={at(gain)} y1="10" y2="10" />
              <line class="base" x1={at(0)} x2={at(0)} y1="0" y2="20" />
              <line x1={at(low ?? gain)} x2={at(high ?? gain)} y1="10" y2="10" />
              <circle cx={at(gain)} cy="10" r="4" />
            </svg>
            <span class="gain" title={`By ${source}`}>
              {figure}
            </span>
          </a>
        ))}
      </div>
    </>
  );
}
