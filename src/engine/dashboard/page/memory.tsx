import type { JSX } from "preact";
import type { MemoryView } from "../memory-view.ts";
import { useApi } from "./data.ts";
import { Ago, Badge, Facts, Notice, Pending } from "./parts.tsx";
import { hrefOf } from "./route.ts";

const PLACES = {
  active: ["Active", "every round is told"],
  learnings: ["Learnings", "recalled where they fit"],
  inbox: ["Inbox", "no brief sees these"],
};

export function Memory({ version }: { version: string }): JSX.Element {
  const loaded = useApi("memory", {}, version);
  return (
    <main class="memory">
      <h1>Memory</h1>
      {!loaded.value && <Pending of={loaded} />}
      {loaded.value?.every(({ entries, problem }) => entries.length === 0 && !problem) && (
        <p class="empty">
          Nothing is remembered yet. Run <code>loopwright dream</code> after a task, or <code>loopwright remember</code>
          .
        </p>
      )}
      {loaded.value?.map((memory) => (
        <Branch key={memory.remote} {...memory} />
      ))}
    </main>
  );
}

function Branch({ remote, problem, dreamt, entries }: MemoryView): JSX.Element {
  return (
    <section>
      <p class="muted">
        {remote ? `Of the tasks on ${remote}` : "Of local tasks"}
        {dreamt && (
          <>
            {" "}
            · last dream <Ago ms={Date.parse(dreamt)} />
          </>
        )}
      </p>
      {problem && <Notice tone="bad">{problem}</Notice>}
      {Object.entries(PLACES).map(([place, [name, meaning]]) => {
        const here = entries.filter((entry) => entry.place === place);
        return (
          here.length > 0 && (
            <section key={place} aria-label={name}>
              <h2>
                {name} <span class="muted">{meaning}</span>
              </h2>
              {here.map((entry) => (
                <Entry key={entry.id} {...entry} />
              ))}
            </section>
          )
        );
      })}
    </section>
  );
}

function Entry({ id, kind, text, fields, evidence }: MemoryView["entries"][number]): JSX.Element {
  const links = evidence.map(({ task, round, text: words }) => (
    <div key={`${task} ${round}`}>
      <a href={hrefOf({ task, round: String(round) })}>{words}</a>
    </div>
  ));
  return (
    <article class="card">
      <p class="line">
        <Badge kind={kind.toLowerCase()} />
        <strong>{text}</strong>
        <code class="muted">{id}</code>
      </p>
      <Facts facts={[...fields, { label: "Evidence", value: links.length > 0 && links }]} />
    </article>
  );
}
