import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { present } from "../../base/text/blocks.ts";
import { runSetFolder } from "../../records/refs.ts";
import type { StepView } from "../ledger-files.ts";
import type { TaskEntry } from "../sources.ts";
import type { TaskView } from "../task-view.ts";
import { RoundCurves } from "./curves.tsx";
import { useApi } from "./data.ts";
import { Diff } from "./diff.tsx";
import { stepName } from "./lists.tsx";
import { Badge, Markdown, Pending, Tabs } from "./parts.tsx";
import { changeRoute, currentRoute, hrefOf, type Route, replaceRoute, useKeys, withRound } from "./route.ts";
import { Summary } from "./summary.tsx";
import { Sweep } from "./sweep.tsx";

const ROUND_TABS = ["summary", "diff", "report", "brief", "logs"];
const STEP_TABS = ["report", "brief", "logs"];
const [REPORT, BRIEF] = ["report.md", "brief.md"];

/** A folder of a ledger. It may change with `version`: the task's, or for a recorded round its credit. */
export interface Place {
  task: string;
  folder: string;
  version: string;
}

/** The pane for one round, or for another step of the task. */
export function Detail({ task, entry, route }: { task: TaskView; entry: TaskEntry; route: Route }): JSX.Element {
  const line = task.rounds.find(({ number }) => String(number) === route.round);
  const folder = route.step ?? runSetFolder(Number(route.round));
  const place = { task: entry.key, folder, version: line ? JSON.stringify(line.credit) : entry.version };
  const exists = Boolean(line || route.step) || task.steps.includes(folder);
  const step = useApi("step", { task: place.task, folder }, place.version, exists);
  const names = line ? [...ROUND_TABS, ...present(task.metric && "curves", line.hasSweep && "sweep")] : STEP_TABS;
  const tab = names.find((name) => name === route.tab) ?? names[0] ?? "";
  const body = useRef<HTMLDivElement>(null);
  // The arrows and the space bar scroll whatever has the focus.
  useLayoutEffect(() => body.current?.focus({ preventScroll: true }), [folder, tab]);
  useKeys({
    Escape: () => replaceRoute(withRound(currentRoute(), undefined)),
    ...Object.fromEntries(names.map((name, at) => [at + 1, () => changeRoute({ tab: name })])),
  });

  return (
    <aside class="detail" aria-label="Details">
      <header>
        <div class="line">
          <h2>{route.step ? stepName(route.step) : `Round ${route.round}`}</h2>
          {line && <Badge kind={line.fate} />}
          <a class="close" href={hrefOf(withRound(route, undefined))} aria-label="Close" title="Close (Esc)">
            ×
          </a>
        </div>
        {line && <p class="subject">{line.idea}</p>}
        {line?.credit && <p class="worth muted">Gain: {line.credit.words}</p>}
        {exists && (
          <Tabs
            label="Parts"
            current={tab}
            tabs={names.map((name) => ({ name, href: hrefOf({ ...route, tab: name }) }))}
          />
        )}
      </header>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard has to be able to scroll it */}
      <div class="body" key={`${folder} ${tab}`} tabIndex={0} ref={body}>
        {!exists ? (
          <p class="empty">This task has no such round.</p>
        ) : step.value ? (
          <Part metric={task.metric ?? ""} tab={tab} place={place} route={route} step={step.value} />
        ) : (
          <Pending of={step} />
        )}
      </div>
    </aside>
  );
}

interface PartProps {
  tab: string;
  metric: string;
  place: Place;
  step: StepView;
  route: Route;
}

function Part({ tab, metric, place, step, route }: PartProps): JSX.Element {
  const { round, files } = step;
  const has = (name: string) => files.some(({ path }) => path === name);
  const artifacts = <Artifacts task={place.task} step={step} />;
  if (round && tab === "summary")
    return (
      <>
        <Summary round={round} route={route} />
        {artifacts}
      </>
    );
  if (round && tab === "diff") return <Diff task={place.task} round={round.number} />;
  if (round && tab === "curves") return <RoundCurves task={place.task} round={round.number} route={route} />;
  if (round && tab === "sweep")
    return <RoundSweep task={place.task} round={round.number} metric={metric} route={route} />;
  if (tab === "brief")
    return has(BRIEF) ? <Text place={place} path={BRIEF} /> : <p class="empty">There was no brief.</p>;
  if (tab === "report" && has(REPORT))
    return (
      <>
        <Report place={place} />
        {!round && artifacts}
      </>
    );

  const logs = files.filter(({ path }) => ![REPORT, BRIEF, "record.json"].includes(path));
  if (logs.length === 0) return <p class="empty">There are no logs.</p>;
  return (
    <>
      {logs.map(({ path, size }) => (
        <details key={path} class="file" open>
          <summary>
            {path} <span class="muted">{size}</span>
          </summary>
          <Text place={place} path={path} />
        </details>
      ))}
    </>
  );
}

function RoundSweep({
  task,
  round,
  ...rest
}: {
  task: string;
  round: number;
  metric: string;
  route: Route;
}): JSX.Element {
  return (
    <div class="stack">
      <Sweep of={useApi("sweep", { task, round: String(round) })} {...rest} />
    </div>
  );
}

function Text({ place: { task, folder, version }, path }: { place: Place; path: string }): JSX.Element {
  const loaded = useApi("text", { task, path: `${folder}/${path}` }, version);
  return loaded.value ? <pre>{loaded.value.text}</pre> : <Pending of={loaded} />;
}

function Report({ place: { task, folder, version } }: { place: Place }): JSX.Element {
  const loaded = useApi("report", { task, path: `${folder}/${REPORT}` }, version);
  return loaded.value ? <Markdown parts={loaded.value} /> : <Pending of={loaded} />;
}

/** Pictures are `img` elements, in which even an SVG runs no script. */
export function Artifacts({ task, step }: { task: string; step: StepView }): JSX.Element | null {
  if (step.artifacts.length === 0) return null;
  return (
    <section class="artifacts">
      <h3>Artifacts</h3>
      {step.artifacts.map(({ name, note, path, isImage }) => {
        const url = path && `file?${new URLSearchParams({ task, path })}`;
        return (
          <p key={name}>
            {url ? (
              <a href={url} target="_blank" rel="noreferrer">
                {name}
              </a>
            ) : (
              name
            )}{" "}
            <span class="muted">{note}</span>
            {url && isImage && <img src={url} alt={name} loading="lazy" />}
          </p>
        );
      })}
    </section>
  );
}
