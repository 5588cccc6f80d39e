import { messageOf } from "../../base/errors.ts";
import type { Observer } from "../../base/system/host.ts";
import { formatBytes } from "../../base/text/number.ts";
import type { Project } from "../../checkout/project.ts";
import type { Artifacts } from "../../records/artifacts.ts";
import type { WorkRecord } from "../../records/records.ts";
import type { TaskState } from "../../state/state.ts";
import { ArtifactStore } from "./store.ts";

function artifactsOf(record: WorkRecord): Artifacts | undefined {
  if (record.type === "prune-run") return record.reduction?.measurement.artifacts;
  return "measurement" in record ? record.measurement?.artifacts : undefined;
}

/** The files that go beside a result's report, and the record with its list made true to them. */
export function withArtifactFiles(
  project: Project,
  record: WorkRecord,
): { record: WorkRecord; files: Record<string, Buffer> } {
  if (!("measurement" in record) || !record.measurement?.artifacts) return { record, files: {} };
  const { artifacts, files } = new ArtifactStore(project.remote.cacheDir).forLedger(record.measurement.artifacts);
  return { record: { ...record, measurement: { ...record.measurement, artifacts } }, files };
}

/** Applies the runner's cap. `task` is the state after `record`, which is safe in the ledger, so nothing here may fail the work. */
export async function retainArtifacts(
  project: Project,
  task: TaskState,
  record: WorkRecord,
  observer: Observer,
): Promise<void> {
  const store = new ArtifactStore(project.remote.cacheDir);
  if (store.isEmpty) return;
  try {
    await project.snapshot(task.branch.head);
    const tree = await project.git.text(["rev-parse", `${task.branch.head}^{tree}`]);
    // Once the claim's runs have begun, no reduction of a prune can be adopted.
    const reductions = task.search.ending?.pairs.length === 0 ? task.search.ending.reductions : [];
    const contenders = reductions.flatMap(({ measurement }) => measurement.artifacts?.folder ?? []);
    const capBytes = task.settings.artifactCaps["runner-gb"] * 1e9;
    const bytes = await store.settle(
      { task: task.id, tree, delivered: artifactsOf(record)?.folder, contenders },
      capBytes,
    );
    if (bytes > capBytes && capBytes > 0 && contenders.length === 0 && artifactsOf(record))
      observer.notice(
        `Artifacts take ${formatBytes(bytes)}, over artifact-caps.runner-gb, since each task's best are spared. Delete old tasks' from ${project.remote.cacheDir}/artifacts.`,
      );
  } catch (error) {
    observer.notice(`Old artifacts could not be cleared: ${messageOf(error)}`);
  }
}
