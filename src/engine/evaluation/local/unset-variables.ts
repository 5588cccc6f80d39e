import { filesLoadedBy, textOf } from "../../checkout/code-survey.ts";
import { isFailure, type Measurement } from "../../records/measurement.ts";
import { variablesMissed } from "../../report/advice.ts";
import type { Workbench } from "../workbench.ts";

/** Notes on a failed command which of this machine's variables it seems to have missed. */
export async function withUnsetVariables(
  bench: Workbench,
  commit: string,
  measurement: Measurement,
): Promise<Measurement> {
  const failure = measurement.checks.find((check) => isFailure(check) && check.seconds > 0);
  if (!failure) return measurement;
  const { git } = bench.project;
  const snapshot = await bench.project.snapshot(commit);
  const code = `${failure.name}\n${await textOf(git, snapshot, await filesLoadedBy(git, snapshot, failure.name))}`;
  const unset = Object.entries(bench.around.host.env).flatMap(([name, value]) =>
    value && !(name in bench.evaluationVariables) ? [name] : [],
  );
  const withheld = variablesMissed(unset, measurement.failureLog, code);
  const checks = measurement.checks.map((check) => (check === failure ? { ...check, withheld } : check));
  return withheld.length > 0 ? { ...measurement, checks } : measurement;
}
