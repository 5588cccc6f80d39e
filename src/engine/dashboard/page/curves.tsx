import { extent, least } from "d3-array";
import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { formatMetric, formatReading } from "../../base/text/numbers.ts";
import type { Point } from "../../reading/series.ts";
import { scaleFor } from "../../report/chart/scale.ts";
import type { CurveRun } from "../curves-view.ts";
import type { TaskEntry } from "../sources.ts";
import type { TaskView } from "../task-view.ts";
import { useApi } from "./data.ts";
import { Notice, Pending } from "./parts.tsx";
import { axisOver, type Frame, linearAxis, logAxis, Plot } from "./plot.tsx";
import { changeRoute, hrefOf, type Route, withRound } from "./route.ts";

/** As many as there are colours that can be told apart. */
const MOST = 8;
const LATEST = 3;

/** The rounds that a text such as "0 3 7-9" names, among those that there are. */
function roundsIn(text: string, known: number[]): number[] {
  const spans = [...text.matchAll(/(\d+)(?:\s*[-–]\s*(\d+))?/g)].map(([, from, to = from]) => [
    Number(from),
    Number(to),
  ]);
  const within = (span: number[]) => known.filter((round) => round >= Math.min(...span) && round <= Math.max(...span));
  return [...new Set(spans.flatMap(within))];
}

/** Any rounds against the incumbent. */
export function Overlay({ task, entry, route }: { task: TaskView; entry: TaskEntry; route: Route }): JSX.Element {
  const oldestFirst = task.rounds.toReversed();
  const numbersOf = (rounds: typeof oldestFirst, most: number) =>
    [0, ...rounds.slice(-most).map(({ number }) => number)].join(" ");
  const latest = numbersOf(
    oldestFirst.filter(({ metric, stopped }) => metric !== null || stopped),
    LATEST,
  );
  const keeps = numbersOf(
    oldestFirst.filter(({ fate }) => fate === "kept"),
    MOST - 1,
  );
  const named = roundsIn(route.overlay || latest, [0, ...oldestFirst.map(({ number }) => number)]);
  const loaded = useApi("overlay", { task: entry.key, rounds: named.slice(0, MOST).join() || "none" }, entry.version);
  // The plots stay while a number is typed.
  const runs = useRef(loaded.value);
  if (loaded.value || loaded.problem) runs.current = loaded.value;
  return (
    <>
      <div class="filters">
        <input
          type="search"
          aria-label="Rounds to overlay"
          placeholder="Rounds, such as 0 3 7-9"
          title="The baseline is 0"
          value={route.overlay ?? ""}
          onInput={({ currentTarget }) => changeRoute({ overlay: currentTarget.value })}
        />
        <button type="button" aria-pressed={!route.overlay} onClick={() => changeRoute({ overlay: undefined })}>
          latest
        </button>
        <button type="button" aria-pressed={route.overlay === keeps} onClick={() => changeRoute({ overlay: keeps })}>
          kept
        </button>
      </div>
      <div class="view">
        {named.length === 0 && <Notice tone="plain">This task has no such round.</Notice>}
        {named.length > MOST && (
          <Notice tone="plain">
            These are the first {MOST} of {named.length} rounds.
          </Notice>
        )}
        {runs.current ? <Curves runs={runs.current} route={route} /> : <Pending of={loaded} />}
      </div>
    </>
  );
}

export function RoundCurves({ task, round, route }: { task: string; round: number; route: Route }): JSX.Element {
  const loaded = useApi("curves", { task, round: String(round) });
  return loaded.value ? <Curves runs={loaded.value} route={route} /> : <Pending of={loaded} />;
}

/** The runs in flight against the incumbent. Between two runs the last one stays, so that the page does not jump. */
export function LiveCurves({ entry, route }: { entry: TaskEntry; route: Route }): JSX.Element | null {
  const seen = entry.lanes.map(({ seenMs }) => seenMs).join();
  const { value: live = [] } = useApi("live", { task: entry.key }, seen);
  const runs = useRef<CurveRun[]>([]);
  if (live.some(({ curves }) => curves.length > 0)) runs.current = live.slice(0, MOST);
  else runs.current = runs.current.map((run) => ({ ...run, idea: "ended" }));
  const hasRuns = runs.current.length > 0;
  const { value: incumbent = [] } = useApi("overlay", { task: entry.key, rounds: "none" }, entry.version, hasRuns);
  if (!hasRuns) return null;
  return (
    <section class="card view live" aria-label="Curves in flight">
      <Curves runs={[...incumbent.filter(({ curves }) => curves.length > 0), ...runs.current]} route={route} />
    </section>
  );
}

const OPTIONS = { log: "log scale", zoom: "no outliers", time: "by time" };
type Options = Partial<Record<string, boolean>>;

/** One plot for each name. It draws whatever runs it is given, and again when they grow. */
function Curves({ runs, route }: { runs: CurveRun[]; route: Route }): JSX.Element {
  const [options, setOptions] = useState<Options>({});
  const names = [...new Set(runs.flatMap(({ curves }) => curves.map(({ name }) => name)))];
  if (names.length === 0)
    return (
      <p class="empty">
        These runs have no curves. A run has one if it reports its metric, or a number named under <code>curves</code>,
        more than once.
      </p>
    );
  return (
    <>
      <div class="filters options">
        {Object.entries(OPTIONS).map(([key, words]) => (
          <button
            key={key}
            type="button"
            aria-pressed={options[key] === true}
            onClick={() => setOptions({ ...options, [key]: !options[key] })}
          >
            {words}
          </button>
        ))}
      </div>
      <div class="plots wide">
        {names.map((name) => (
          <CurvePlot key={name} name={name} runs={runs} options={options} route={route} />
        ))}
      </div>
    </>
  );
}

interface CurvePlotProps {
  name: string;
  runs: CurveRun[];
  options: Options;
  route: Route;
}

function CurvePlot({ name, runs, options, route }: CurvePlotProps): JSX.Element {
  const [pointer, setPointer] = useState<number | null>(null);
  const others = runs.filter(({ isReference }) => !isReference);
  const lines = runs.map((run) => ({
    ...run,
    tone: run.isReference ? "reference" : others.indexOf(run),
    curve: run.curves.find((curve) => curve.name === name),
  }));
  const byStep = !options.time && lines.every(({ curve }) => curve?.hasSteps ?? true);
  const placeOf = ({ step, seconds }: Point) => (byStep ? (step ?? 0) : seconds);
  const points = lines.flatMap(({ curve }) => curve?.points ?? []);
  const values = points.flatMap(({ value }) => value ?? []);
  const [low = 0, high = 1] = extent(points, placeOf);
  const bulk = scaleFor({ scores: values, landmarks: [], result: [] });
  const shown = options.zoom ? values.filter((value) => value >= bulk.low && value <= bulk.high) : values;
  const at = pointer === null ? null : low + (high - low) * Math.max(0, Math.min(1, pointer));

  /** The point under the pointer, or else the last. A run has none where it had ended. */
  function readOf(all: Point[]): Point | undefined {
    const last = all.at(-1);
    if (at === null || !last) return last;
    const nearest = (among: Point[]) => least(among, (point) => Math.abs(placeOf(point) - at));
    return placeOf(nearest(points) ?? last) > placeOf(last) ? undefined : nearest(all);
  }

  /** The line breaks where a value was not finite. */
  function pathOf(all: Point[], { x, y }: Frame): string {
    const heights = all.map(({ value }) => (value === null ? Number.NaN : y(value)));
    const move = (point: Point, index: number) => {
      const place = `${x(placeOf(point))} ${heights[index]}`;
      return Number.isFinite(heights[index - 1]) ? `L${place}` : `M${place}h0`;
    };
    return all.map((point, index) => (Number.isFinite(heights[index]) ? move(point, index) : "")).join("");
  }

  return (
    <figure class="curve">
      <h3>{name}</h3>
      <Plot
        label={`${name} over each run`}
        x={linearAxis({ low, high })}
        y={options.log && shown.some((value) => value > 0) ? logAxis(shown) : axisOver(shown)}
        unit={byStep ? "step" : "seconds"}
        height={250}
        onPoint={setPointer}
      >
        {(frame) => (
          <>
            {at !== null && <path class="base" d={`M${frame.x(at)} 0V250`} />}
            {lines.map(
              ({ label, tone, curve }) =>
                curve && <path key={label} class="run" data-tone={tone} d={pathOf(curve.points, frame)} />,
            )}
          </>
        )}
      </Plot>
      <ul class="key">
        {lines.map(({ label, round, idea, tone, curve }) => {
          const read = curve && readOf(curve.points);
          return (
            <li key={label} data-tone={tone}>
              {round ? <a href={hrefOf(withRound(route, round))}>{label}</a> : <span>{label}</span>}
              <span class="idea muted" title={idea}>
                {idea}
              </span>
              <span>
                {!curve ? "no curve" : !read ? "ended" : read.value === null ? "not finite" : formatReading(read.value)}
              </span>
              {read && <span class="muted">at {formatMetric(placeOf(read))}</span>}
            </li>
          );
        })}
      </ul>
    </figure>
  );
}
