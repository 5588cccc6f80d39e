import type { JSX } from "preact";
import type { StepView } from "../api.ts";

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
