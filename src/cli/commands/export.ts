import { existsSync, statSync } from "node:fs";
import { extname, join, resolve } from "node:path";
import { type Command, Option } from "commander";
import { InputError } from "../../engine/base/errors.ts";
import { toCsv, toTsv } from "../../engine/base/text/cells.ts";
import { asItStands } from "../../engine/local/driver.ts";
import { type LedgerRecord, type RoundSummary, summarise } from "../../engine/records/records.ts";
import { CHART_FILE, chartSvg } from "../../engine/report/chart/chart.ts";
import { handoffOf, incidentsOf, journalOf } from "../../engine/report/export/journal.ts";
import { autoresearchTsv, registryJson, registryRows, roundsIn } from "../../engine/report/export/registry.ts";
import type { TaskState } from "../../engine/state/state.ts";
import type { CommandContext } from "../session/context.ts";
import { EXIT, type Session } from "../session/drive.ts";
import { exportEvents, exportToMlflow, writeExported } from "./export-runs.ts";

interface Format {
  file: string;
  write(task: TaskState, records: LedgerRecord[], intent: string): string;
}

const historyIn = (records: LedgerRecord[]): RoundSummary[] => roundsIn(records).map(summarise);

const FORMATS = {
  tsv: { file: "rounds.tsv", write: (task, records) => toTsv(registryRows(task, records)) },
  csv: { file: "rounds.csv", write: (task, records) => toCsv(registryRows(task, records)) },
  json: { file: "rounds.json", write: registryJson },
  autoresearch: { file: "results.tsv", write: autoresearchTsv },
  journal: { file: "journal.md", write: journalOf },
  incidents: { file: "incidents.md", write: incidentsOf },
  handoff: { file: "handoff.md", write: (task, records, intent) => handoffOf(task, historyIn(records), intent) },
  chart: { file: CHART_FILE, write: (task, records) => chartSvg(task, historyIn(records)) },
} satisfies Record<string, Format>;

const BY_EXTENSION = new Map<string, Format>([
  [".tsv", FORMATS.tsv],
  [".csv", FORMATS.csv],
  [".json", FORMATS.json],
  [".svg", FORMATS.chart],
]);

interface ExportOptions {
  task?: string;
  format?: keyof typeof FORMATS | undefined;
  out?: string;
  force?: boolean;
}

type AnyOptions = Omit<ExportOptions, "format"> & { format?: keyof typeof FORMATS | "tensorboard" | "mlflow" };

export function addExportCommand(program: Command, { open, exit }: CommandContext): void {
  program
    .command("export")
    .description(
      "write the latest task's rounds, journal, incidents, hand-off summary or chart, or its runs for a tracker",
    )
    .option("--task <id>", "another task")
    .addOption(
      new Option("--format <name>", "what to write (default: tsv, or everything into a folder)").choices([
        ...Object.keys(FORMATS),
        "tensorboard",
        "mlflow",
      ]),
    )
    .option("--out <path>", "a file, or a folder if it has no extension (default: standard output)")
    .option("--force", "replace files that exist, or bring back runs that were deleted in MLflow")
    .action(async ({ format, ...options }: AnyOptions) => {
      const session = await open();
      if (format === "tensorboard") exit(await exportEvents(session, options));
      else if (format === "mlflow") exit(await exportToMlflow(session, options));
      else exit(await exportTask(session, { ...options, format }));
    });
}

async function exportTask({ repo, terminal }: Session, options: ExportOptions): Promise<number> {
  const targets = options.out === undefined ? null : targetsOf(options.out, options);
  const { commit } = await repo.findTask(options.task);
  const task = await asItStands(repo, await commit.state());
  const [records, intent] = await Promise.all([commit.records(), commit.intent()]);
  if (!targets) process.stdout.write(FORMATS[options.format ?? "tsv"].write(task, records, intent));
  for (const { path, format } of targets ?? []) {
    await writeExported(path, format.write(task, records, intent));
    terminal.say(`Wrote ${path}`);
  }
  return EXIT.ok;
}

function targetsOf(out: string, { format: name, force }: ExportOptions): { path: string; format: Format }[] {
  if (out === "") throw new InputError("--out is empty. Name a file or a folder, or leave the option out.");
  const path = resolve(out);
  const isFolder = existsSync(path) ? statSync(path).isDirectory() : out.endsWith("/") || extname(path) === "";
  const single = name ? FORMATS[name] : isFolder ? undefined : BY_EXTENSION.get(extname(path).toLowerCase());
  if (!single && !isFolder)
    throw new InputError(
      `The name ${out} does not say what to write. Add --format with one of: ${Object.keys(FORMATS).join(", ")}.`,
    );
  const formats: Format[] = single ? [single] : Object.values(FORMATS);
  const targets = formats.map((format) => ({ path: isFolder ? join(path, format.file) : path, format }));
  // A project's own results.tsv or journal.md may be all that there is of its earlier runs.
  const taken = !force && targets.find((target) => existsSync(target.path));
  if (taken) throw new InputError(`${taken.path} exists. Choose another place, or add --force to replace it.`);
  return targets;
}
