import { InputError } from "../../engine/base/errors.ts";
import { inspect } from "../../engine/memory/inspect.ts";
import { whyNoAgent } from "../../engine/memory/pure/dream/study.ts";
import { asPlainText } from "../../engine/memory/pure/entries/render.ts";
import { dream } from "../../engine/memory/store/dream.ts";
import { lookAtProject } from "../../engine/memory/store/project.ts";
import { studyAt } from "../../engine/memory/study.ts";
import type { Session } from "../session/drive.ts";
import { branchOf } from "./commands.ts";
import type { Where } from "./index.ts";

/** The project is the person's `HEAD`, whichever memory is tended. GitHub's API is not asked, so no issue is written. */
export async function dreamByHand(session: Session, options: Where & { dryRun?: boolean }): Promise<void> {
  const { checkout, terminal, signal } = session;
  const branch = await branchOf(session, options);
  const { setting, skills, drift } = await lookAtProject(async () => {
    const base = await checkout.head();
    return { git: checkout.git, base, config: await checkout.config(base.sha) };
  }, inspect);
  if (setting?.config.memory.enabled === false)
    throw new InputError("memory.enabled is false. Remove that line to dream.");

  const study = studyAt({ remote: checkout.remote, around: { host: checkout.host, observer: terminal, signal } });
  const noAgent = whyNoAgent(setting?.config ?? null);
  const page = /^https?:/.test(branch.remote.url) ? new URL(branch.remote.url) : null;
  const dreamt = await dream({
    branch,
    webUrl: page && page.origin + page.pathname.replace(/(\.git)?\/?$/, ""),
    at: new Date().toISOString(),
    dryRun: options.dryRun === true,
    pulls: new Map(),
    skills,
    drift,
    study: setting && !noAgent ? study(setting) : String(noAgent),
  });
  if (!dreamt) return terminal.say("There is no task and no memory yet, so there is nothing to dream of.");
  terminal.say(asPlainText(dreamt.report).trimEnd());
  if (options.dryRun) terminal.say("\nThis was a dry run. Nothing was written.");
}
