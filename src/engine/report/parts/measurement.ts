import { formatSeconds } from "../../base/duration.ts";
import { bullets, section, sentences, table } from "../../base/text/blocks.ts";
import { formatMetric, formatPercentChange } from "../../base/text/numbers.ts";
import { code, fenced, formatBytes, inline, plural, tail } from "../../base/text/text.ts";
import { ARTIFACTS_FOLDER, type Artifact, type Artifacts, MAX_ARTIFACTS } from "../../records/artifacts.ts";
import type { Spend } from "../../records/budget.ts";
import type { Measurement, Phases } from "../../records/measurement.ts";
import { costLine } from "./progress.ts";

// The sections that every report of a measurement has.

const LOG_BYTES = 6000;
const LAYERS = { L0: "preconditions", L1: "commands", L2: "review" };
const PHASES: [keyof Phases, string][] = [
  ["agent", "agent"],
  ["setup", "setup"],
  ["evaluation", "evaluation"],
  ["review", "review"],
  ["harness", "harness"],
];

export function checksSection({ checks }: Measurement): string {
  const passedTests = checks.filter(({ kind, status }) => kind === "test" && status === "passed");
  const shown = checks.filter(({ kind, status }) => kind !== "test" || status !== "passed");
  const rows = shown.map(({ layer, kind, name, status, detail, seconds }) => [
    layer,
    `${kind} ${code(name)}`,
    `${status === "passed" || status === "skipped" ? status : `**${status}**`}${detail && status !== "stopped" ? `: ${inline(detail)}` : ""}`,
    seconds > 0 ? formatSeconds(seconds) : "",
  ]);
  const idle = Object.entries(LAYERS).filter(([layer]) => !checks.some((check) => check.layer === layer));
  const tests = passedTests.length > 0 ? [["L1", plural(passedTests.length, "test"), "passed", ""]] : [];
  const all = [...tests, ...rows, ...idle.map(([layer, name]) => [layer, name, "none ran", ""])];
  const byLayer = all.toSorted(([a = ""], [b = ""]) => a.localeCompare(b));
  return section("Checks", table(["Layer", "Check", "Result", "Time"], byLayer, 10_000));
}

/** What else the evaluation printed, beside the incumbent's. The `main` one is judged against an estimate, not against one run. */
export function metricsSection({ metrics, seed }: Measurement, incumbent: Measurement | null, main?: string): string {
  const before = new Map(Object.entries(incumbent?.metrics ?? {}));
  const rows = Object.entries(metrics)
    // A script that prints its settings prints its seed, which the report gives elsewhere.
    .filter(([name, value]) => name !== main && !(value === seed && /seed/i.test(name)))
    .map(([name, value]) => {
      const then = before.get(name);
      const change =
        then === undefined ? ["", ""] : [formatMetric(then), then === value ? "" : formatPercentChange(then, value)];
      return [code(name), formatMetric(value), ...(before.size > 0 ? change : [])];
    });
  return section(
    "Other metrics",
    table(["Reported", "Value", ...(before.size > 0 ? ["Incumbent's run", "Change"] : [])], rows, 3000),
  );
}

export function costSection(spend: Spend, measurement: Measurement | null, phases: Phases = {}): string {
  const parts = PHASES.flatMap(([phase, name]) => {
    const seconds = phases[phase] ?? 0;
    return seconds >= 0.05 ? [`${name} ${formatSeconds(seconds)}`] : [];
  });
  const { waiting = 0 } = phases;
  const facts = {
    Time: `${formatSeconds(spend.seconds)}${parts.length > 0 ? ` (${parts.join(", ")})` : ""}`,
    "Waiting for a device": waiting >= 0.05 && `${formatSeconds(waiting)}, which is not counted`,
    Model: costLine(spend),
    ...(measurement && machineOf(measurement)),
  };
  const items = Object.entries(facts).flatMap(([name, text]) => (text ? [`**${name}:** ${inline(text, 600)}`] : []));
  return section("Resources and cost", bullets(items));
}

function machineOf({ testbed, resources, seed }: Measurement): Record<string, string> {
  const { gpus, gpuDriver, cpu, memoryGb, sandbox } = testbed;
  const { devices = [], peakGpuMib = null, meanGpuPercent = null } = resources ?? {};
  const cards = [...new Set(gpus)].map((name) => {
    const count = gpus.filter((gpu) => gpu === name).length;
    return count > 1 ? `${count} × ${name}` : name;
  });
  const list = (...items: (string | false | null)[]) => items.filter(Boolean).join(", ");
  return {
    Used: list(
      ...devices,
      peakGpuMib !== null && `${(peakGpuMib / 1024).toFixed(1)} GiB of GPU memory at the peak`,
      meanGpuPercent !== null && `${Math.round(meanGpuPercent)}% busy on average`,
    ),
    Machine: `${list(...cards, gpuDriver && `driver ${gpuDriver}`, cpu, `${memoryGb} GB`)}. Sandbox: ${sandbox}`,
    Seed: String(seed),
  };
}

export const logSection = (log: string): string =>
  section("The end of the log", log.trim() && fenced(tail(log, LOG_BYTES)));

/** `folder` is the report's own, in the ledger. */
export function artifactList(artifacts: Artifacts | undefined, folder: string): string {
  if (!artifacts) return "";
  const { files, more, runner, byDefault } = artifacts;
  if (files.length === 0) return "### Artifacts\n\nThe evaluation wrote nothing that `artifacts` names.";
  const where = ({ place, why }: Artifact) =>
    place === "nowhere" ? `not kept, since ${inline(why ?? "")}` : `${place === "ledger" ? "in" : "on"} the ${place}`;
  const has = (wanted: Artifact["place"]) => files.some(({ place }) => place === wanted);
  const places = sentences(
    has("ledger") && `In the ledger they are under ${code(`${folder}/${ARTIFACTS_FOLDER}/`)}.`,
    has("runner") &&
      `On ${inline(runner)} they are under ${code(`${artifacts.folder}/`)} in Loopwright's cache, ${byDefault ? "while this commit is the incumbent" : "while there is room"}.`,
    byDefault && files.length < byDefault.files + more && "Only the largest are listed.",
    !byDefault &&
      more > 0 &&
      `${plural(more, "more file")} matched, past the limit of ${MAX_ARTIFACTS}. Narrow the globs, or write an archive.`,
  );
  const rows = files.map((file) => `${code(file.path)}, ${formatBytes(file.bytes)}: ${where(file)}`);
  return section("Artifacts", bullets(rows), places);
}
