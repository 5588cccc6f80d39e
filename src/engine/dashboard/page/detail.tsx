import { type ComponentChild, h, type JSX } from "preact";
import { runSetFolder } from "../../records/refs.ts";
import type { StepView } from "../ledger-files.ts";
import type { Markup } from "../markup.ts";
import type { TaskEntry } from "../sources.ts";
import type { TaskView } from "../task-view.ts";
import { useApi } from "./data.ts";
import { Diff } from "./diff.tsx";
import { stepName } from "./lists.tsx";
import { Badge, Pending, Tabs } from "./parts.tsx";
import { currentRoute, hrefOf, type Route, replaceRoute, useKeys, withRound } from "./route.ts";
import { Summary } from "./summary.tsx";

const ROUND_TABS = ["summary", "diff", "report", "brief", "logs"];
const STEP_TABS = ["report", "brief", "logs"];
const [REPORT, BRIEF] = ["report.md", "brief.md"];

/** A folder of a ledger. Unless it is a recorded round, it may change with the task's `version`. */
export interface Place {
  task: string;
  folder: string;
  version: string;
}

/** The pane for one round, or for another step of the task. */
export function Detail({ task, entry, route }: { task: TaskView; entry: TaskEntry; route: Route }): JSX.Element {
  const line = task.rounds.find(({ number }) => String(number) === route.round);
  const folder = route.step ?? runSetFolder(Number(route.round));
  const place = { task: entry.key, folder, version: line ? "" : entry.version };
  const step = useApi("step", { task: place.task, folder }, place.version);
  const names = line ? ROUND_TABS : STEP_TABS;
  const tab = names.find((name) => name === route.tab) ?? names[0] ?? "";
  useKeys({
    Escape: () => replaceRoute(withRound(currentRoute(), undefined)),
    ...Object.fromEntries(names.map((name, at) => [at + 1, () => replaceRoute({ ...currentRoute(), tab: name })])),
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
        <Tabs
          label="Parts"
          current={tab}
          tabs={names.map((name) => ({ name, href: hrefOf({ ...route, tab: name }) }))}
        />
      </header>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard has to be able to scroll it */}
      <div class="body" key={`${folder} ${tab}`} tabIndex={0}>
        {step.value ? <Part tab={tab} place={place} route={route} step={step.value} /> : <Pending of={step} />}
      </div>
    </aside>
  );
}

function Part({ tab, place, step, route }: { tab: string; place: Place; step: StepView; route: Route }): JSX.Element {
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

function Text({ place: { task, folder, version }, path }: { place: Place; path: string }): JSX.Element {
  const loaded = useApi("text", { task, path: `${folder}/${path}` }, version);
  return loaded.value ? <pre>{loaded.value.text}</pre> : <Pending of={loaded} />;
}

function Report({ place: { task, folder, version } }: { place: Place }): JSX.Element {
  const loaded = useApi("report", { task, path: `${folder}/${REPORT}` }, version);
  return loaded.value ? <div class="markdown">{loaded.value.map(draw)}</div> : <Pending of={loaded} />;
}

const draw = (part: Markup): ComponentChild =>
  typeof part === "string" ? part : h(part.tag, null, part.children.map(draw));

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
