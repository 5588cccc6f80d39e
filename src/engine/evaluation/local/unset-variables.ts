import type { Checkout } from "../../checkout/checkout.ts";
import { filesLoadedBy, textOf } from "../../checkout/code-survey.ts";
import { isFailure, type Measurement } from "../../records/measurement.ts";
import { variablesMissed } from "../../report/advice.ts";

/** Notes on a failed command which of this machine's variables it seems to have missed. */
export async function withUnsetVariables(
  checkout: Checkout,
  commit: string,
  measurement: Measurement,
): Promise<Measurement> {
  const failure = measurement.checks.find((check) => isFailure(check) && check.seconds > 0);
  if (!failure) return measurement;
  const { git } = checkout.project;
  const snapshot = await checkout.project.snapshot(commit);
  const code = `${failure.name}\n${await textOf(git, snapshot, await filesLoadedBy(git, snapshot, failure.name))}`;
  const unset = Object.entries(checkout.context.host.env).flatMap(([name, value]) =>
    value && !(name in checkout.variables) ? [name] : [],
  );
  const withheld = variablesMissed(unset, measurement.failureLog, code);
  const checks = measurement.checks.map((check) => (check === failure ? { ...check, withheld } : check));
  return withheld.length > 0 ? { ...measurement, checks } : measurement;
}
