import { plural } from "../../base/text/cut.ts";
import { code, inline } from "../../base/text/inert.ts";
import { formatBytes } from "../../base/text/number.ts";
import { ARTIFACTS_FOLDER, type Artifact, type Artifacts, MAX_ARTIFACTS } from "../../records/artifacts.ts";

/** `folder` is the report's own, in the ledger. */
export function artifactList(artifacts: Artifacts | undefined, folder: string): string {
  if (!artifacts) return "";
  const { files, more, runner } = artifacts;
  if (files.length === 0) return "### Artifacts\n\nThe evaluation wrote nothing that `artifacts` names.";
  const where = ({ place, why }: Artifact) =>
    place === "nowhere" ? `not kept, since ${inline(why ?? "")}` : `${place === "ledger" ? "in" : "on"} the ${place}`;
  const has = (wanted: Artifact["place"]) => files.some(({ place }) => place === wanted);
  const places = [
    has("ledger") && `In the ledger they are under ${code(`${folder}/${ARTIFACTS_FOLDER}/`)}.`,
    has("runner") &&
      `On ${inline(runner)} they are under ${code(`${artifacts.folder}/`)} in Loopwright's cache, while there is room.`,
    more > 0 &&
      `${plural(more, "more file")} matched, past the limit of ${MAX_ARTIFACTS}. Narrow the globs, or write an archive.`,
  ];
  const rows = files.map((file) => `- ${code(file.path)}, ${formatBytes(file.bytes)}: ${where(file)}`);
  return ["### Artifacts", rows.join("\n"), places.filter(Boolean).join(" ")].join("\n\n").trimEnd();
}
