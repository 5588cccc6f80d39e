import type { JSX } from "preact";
import { useApi } from "./data.ts";
import { Notice, Pending } from "./parts.tsx";

const KINDS: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };
/** What the file's heading says already. */
const PREAMBLE = /^(index|---|\+\+\+|similarity) /;

export function Diff({ task, round }: { task: string; round: number }): JSX.Element {
  const loaded = useApi("diff", { task, round: String(round) });
  if (!loaded.value) return <Pending of={loaded} />;
  const { patch, note } = loaded.value;
  return (
    <>
      {note && <Notice tone="plain">{note}</Notice>}
      {patch
        .split(/^diff --git /m)
        .filter(Boolean)
        .map((file, at) => (
          <FileDiff key={at} lines={file.replace(/\n$/, "").split(/\r?\n/)} />
        ))}
    </>
  );
}

function FileDiff({ lines: [names = "", ...lines] }: { lines: string[] }): JSX.Element {
  const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
  const shown = lines.filter((line, at) => (firstHunk >= 0 && at >= firstHunk) || !PREAMBLE.test(line));
  const count = (sign: string) => shown.filter((line) => line.startsWith(sign)).length;
  return (
    <details class="file" open>
      <summary>
        {names.replace(/^a\/(.+) b\/\1$/, "$1").replace(/^a\/(.+) b\/(.+)$/, "$1 → $2")}{" "}
        <span class="muted">
          +{count("+")} −{count("-")}
        </span>
      </summary>
      <pre class="diff">
        {shown.map((line, at) => (
          <span key={at} data-kind={KINDS[line.charAt(0)]}>
            {line}
            {"\n"}
          </span>
        ))}
      </pre>
    </details>
  );
}
