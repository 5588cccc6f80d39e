import type { JSX } from "preact";
import { formatSeconds } from "../../base/duration.ts";
import { formatMetric } from "../../base/text/numbers.ts";
import { formatUsd } from "../../base/text/text.ts";
import type { Phases, Resources } from "../../records/measurement.ts";
import type { RecordOf } from "../../records/records.ts";
import { shortSha } from "../../records/refs.ts";
import { Facts, Notice } from "./parts.tsx";
import { hrefOf, type Route, withRound } from "./route.ts";

type Round = RecordOf<"round">;

export function Summary({ round, route }: { round: Round; route: Route }): JSX.Element {
  const { measurement, spend, phases } = round;
  const cost = [
    spend.usdUnknown ? "cost unknown" : spend.usd > 0 && formatUsd(spend.usd),
    spend.tokens > 0 && `${spend.tokens.toLocaleString("en-US")} tokens`,
  ];
  const metrics = Object.entries(measurement?.metrics ?? {}).map(([label, value]) => ({
    label,
    value: formatMetric(value),
  }));
  const failed = measurement?.failureLog;
  return (
    <>
      <p class="reason">{round.reason}</p>
      {round.requeued && (
        <Notice tone="plain">
          Its change conflicted with a newer incumbent, so the idea went back into the queue.
        </Notice>
      )}
      <Combined round={round} route={route} />
      <Facts
        facts={[
          { label: "Hypothesis", value: round.hypothesis },
          { label: "From the queue", value: round.todo?.text },
          { label: "Commit", value: round.commit && <code title={round.commit}>{shortSha(round.commit)}</code> },
          { label: "Files", value: round.files.slice(0, 20).join(", ") + (round.files.length > 20 ? ", …" : "") },
          { label: "Driver", value: round.driver },
          { label: "Spent", value: [formatSeconds(spend.seconds), ...cost].filter(Boolean).join(" · ") },
          { label: "Ran on", value: measurement?.resources && resourcesText(measurement.resources) },
          {
            label: "Recorded",
            value: new Date(round.at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
          },
        ]}
      />
      {phases && <PhaseBar phases={phases} />}
      {metrics.length > 0 && (
        <>
          <h3>Reported</h3>
          <Facts facts={metrics} />
        </>
      )}
      {failed && (
        <>
          <h3>The end of the failed check's log</h3>
          <pre class="boxed">{failed}</pre>
        </>
      )}
      {round.note.trim() && round.note.trim() !== round.idea && (
        <>
          <h3>The agent's note</h3>
          <p class="note">{round.note}</p>
        </>
      )}
    </>
  );
}

const resourcesText = ({ devices, peakGpuMib, meanGpuPercent }: Resources): string =>
  [
    devices.join(", "),
    peakGpuMib !== null && `peak ${(peakGpuMib / 1024).toFixed(1)} GiB`,
    meanGpuPercent !== null && `${Math.round(meanGpuPercent)}% busy`,
  ]
    .filter(Boolean)
    .join(" · ");

function Combined({ round: { combined, number }, route }: { round: Round; route: Route }): JSX.Element | null {
  if (!combined) return null;
  const others = combined.rounds.filter((other) => other !== number);
  return (
    <Notice tone="plain">
      It first measured {formatMetric(combined.first.metric)} on an older incumbent, and was measured again on the
      newest
      {others.length > 0 && " together with"}
      {others.map((other, at) => (
        <>
          {at > 0 ? ", " : " "}
          <a href={hrefOf(withRound(route, other))}>round {other}</a>
        </>
      ))}
      .
    </Notice>
  );
}

function PhaseBar({ phases }: { phases: Phases }): JSX.Element {
  const parts = Object.entries(phases).filter(([, seconds]) => seconds > 0);
  return (
    <>
      <h3>Where the time went</h3>
      <div class="phases" aria-hidden="true">
        {parts.map(([name, seconds]) => (
          <span key={name} data-phase={name} style={{ flexGrow: seconds * 1000 }} />
        ))}
      </div>
      <ul class="legend">
        {parts.map(([name, seconds]) => (
          <li key={name} data-phase={name}>
            {name === "waiting" ? "waiting for a device" : name} <span class="muted">{formatSeconds(seconds)}</span>
          </li>
        ))}
      </ul>
    </>
  );
}
