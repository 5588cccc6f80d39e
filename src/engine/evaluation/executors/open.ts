import type { Context } from "../../base/system/host.ts";
import { Checkout } from "../../checkout/checkout.ts";
import type { Project } from "../../checkout/project.ts";
import type { Settings } from "../../config/settings.ts";
import type { Executor } from "../executor.ts";
import { LocalExecutor } from "../local/local-executor.ts";

/** A checkout, and the executor that the settings name. Throws a BlockedError if this machine cannot do the work. */
export async function openExecutor(
  context: Context,
  project: Project,
  settings: Settings,
): Promise<{ checkout: Checkout; executor: Executor }> {
  const checkout = await Checkout.open(context, project, settings);
  try {
    return { checkout, executor: await LocalExecutor.open(checkout) };
  } catch (error) {
    await checkout.close();
    throw error;
  }
}
