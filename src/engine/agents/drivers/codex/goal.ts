import { z } from "zod";
import { durationMs } from "../../../base/duration.ts";
import { afterAwake } from "../../../base/system/clock.ts";
import { readSkill } from "../../../base/system/host.ts";
import { type AppServer, CLIENT_INFO, converse, nullIfRefused, tokenBudgetOf } from "../app-server.ts";
import type { DriverJob, Outcome } from "../driver.ts";
import { codexFailure, errorSchema, sandboxFailure } from "./failure.ts";
import { optionsFor, sandboxOf } from "./options.ts";

/** Each item comes again when it is whole, and its pieces would crowd the transcript. */
const isPiece = (line: string): boolean => /^\{"method":"[\w/]*(delta|diff\/updated)"/i.test(line);

const anything = z.unknown();
const threadSchema = z.object({ thread: z.object({ id: z.string() }) });
const goalSchema = z.object({ status: z.string(), tokensUsed: z.number() });
const itemSchema = z.object({
  type: z.string(),
  text: z.string().optional(),
  exitCode: z.number().nullish(),
  aggregatedOutput: z.string().nullish(),
});
const turnSchema = z.object({ id: z.string(), error: errorSchema.nullish() });
const turnsSchema = z.object({ data: z.array(z.object({ items: z.array(itemSchema) })) });
const windowSchema = z.object({ usedPercent: z.number(), resetsAt: z.number().nullish() }).nullish();
const limitsSchema = z.object({ rateLimits: z.object({ primary: windowSchema, secondary: windowSchema }) });

/** Sets the job's objective as the thread's goal, which `codex app-server` pursues turn after turn. */
export async function pursueGoal(job: DriverJob): Promise<Outcome | null> {
  const wrapUp = readSkill("wrap-up");
  let known = job.thread;
  let briefed = false;

  return converse(job, { argv: ["codex", "app-server", ...optionsFor(job)], omit: isPiece }, async (server) => {
    await server.call("initialize", { clientInfo: CLIENT_INFO, capabilities: { experimentalApi: true } }, anything);
    server.notify("initialized");

    const { threadId, goal } = await openThread(job, server, known && hasThread(job, known) ? known : null);
    briefed &&= threadId === known;
    known = threadId;
    job.noteThread(threadId);
    if (goal?.status === "complete" && (briefed || !job.rework)) {
      job.noteState(goal.status);
      return { kind: "finished", note: await lastWords(server, threadId) };
    }

    if (!briefed) {
      // An objective is limited to a few thousand characters, so the brief goes in as a message before the first turn.
      const items = [{ type: "message", role: "user", content: [{ type: "input_text", text: job.prompt }] }];
      await server.call("thread/inject_items", { threadId, items }, anything);
    }
    const ending = watchGoal(job, server, threadId);
    limitTurns(job, server, threadId, wrapUp);
    const { tokens } = tokenBudgetOf(job);
    // The goal counts from its own start, and a restart within the job must not give it more.
    const budget = briefed ? {} : { tokenBudget: tokens === null ? null : (goal?.tokensUsed ?? 0) + tokens };
    await server.call("thread/goal/set", { threadId, objective: job.objective, status: "active", ...budget }, anything);
    briefed = true;
    return ending;
  });
}

async function openThread(job: DriverJob, server: AppServer, threadId: string | null) {
  const settings = { cwd: job.paths.project, model: job.agent.model, approvalPolicy: "never", sandbox: sandboxOf(job) };
  if (!threadId) return { threadId: (await server.call("thread/start", settings, threadSchema)).thread.id, goal: null };
  const { goal } = await server.call("thread/goal/get", { threadId }, z.object({ goal: goalSchema.nullable() }));
  // An active goal would go on at once, before it has the new prompt and budget.
  if (goal?.status === "active") await server.call("thread/goal/set", { threadId, status: "paused" }, anything);
  await server.call("thread/resume", { threadId, excludeTurns: true, ...settings }, anything);
  return { threadId, goal };
}

async function lastWords(server: AppServer, threadId: string): Promise<string> {
  const newest = { threadId, limit: 5, sortDirection: "desc" };
  const turns = await server.call("thread/turns/list", newest, turnsSchema).catch(nullIfRefused);
  const items = turns?.data.toReversed().flatMap((turn) => turn.items);
  return items?.findLast(({ type }) => type === "agentMessage")?.text ?? "";
}

/** A goal's status changes in the middle of a turn. The note, or the cause of a failure, comes with the turn's end. */
function watchGoal(job: DriverJob, server: AppServer, threadId: string): Promise<Outcome> {
  // Sub-agents have threads of their own.
  const ours = z.object({ threadId: z.literal(threadId) });
  let status = "active";
  let started = false;
  let inTurn = false;
  let note = "";
  let resetAt: Date | undefined;

  return new Promise((resolve) => {
    const conclude = (error?: z.infer<typeof errorSchema> | null) => {
      if (status === "complete") resolve({ kind: "finished", note });
      else if (error) resolve(codexFailure(error, resetAt));
      else if (status === "budgetLimited") resolve(tokenBudgetOf(job).spent);
      else if (status !== "active") {
        const failure = status === "usageLimited" ? "usage-limit" : "error";
        resolve({ kind: "failed", failure, detail: `its goal is ${status}. ${note}`, resetAt });
      }
    };

    server.on("thread/goal/updated", ours.extend({ goal: goalSchema }), ({ goal }) => {
      // A resumed thread first repeats the status that it had.
      started ||= goal.status === "active";
      if (!started) return;
      status = goal.status;
      job.noteState(status);
      if (!inTurn) conclude();
    });
    server.on("turn/started", ours, () => {
      inTurn = true;
    });
    server.on("turn/completed", ours.extend({ turn: turnSchema }), ({ turn }) => {
      inTurn = false;
      conclude(turn.error);
    });
    server.on("item/completed", ours.extend({ item: itemSchema }), ({ item }) => {
      if (item.type === "agentMessage" && item.text) note = item.text;
      const failure = sandboxFailure(job, item.exitCode, item.aggregatedOutput ?? "");
      if (failure) resolve(failure);
    });
    server.on("account/rateLimits/updated", limitsSchema, ({ rateLimits }) => {
      const resets = Object.values(rateLimits).flatMap(
        (limit) => (limit && limit.usedPercent >= 100 && limit.resetsAt) || [],
      );
      resetAt = resets.length > 0 ? new Date(1000 * Math.max(...resets)) : undefined;
    });
  });
}

/** The soft limit: a turn that outlasts `turn-timeout` is told to wrap up, and nothing is cut short. */
function limitTurns(job: DriverJob, server: AppServer, threadId: string, text: string): void {
  const limit = job.agent["turn-timeout"];
  if (limit === undefined) return;
  const ours = z.object({ threadId: z.literal(threadId), turn: turnSchema });
  let cancelTimer = (): void => {};
  server.on("turn/started", ours, ({ turn }) => {
    const steering = { threadId, expectedTurnId: turn.id, input: [{ type: "text", text }] };
    // It is refused if the turn has just ended.
    cancelTimer = afterAwake(durationMs(limit), () =>
      server.call("turn/steer", steering, anything).catch(nullIfRefused),
    );
  });
  server.on("turn/completed", ours, () => cancelTimer());
  server.closed.addEventListener("abort", () => cancelTimer());
}

/** A thread that was interrupted before its first message was never saved. */
export const hasThread = (job: DriverJob, id: string): boolean =>
  job.readHome(".codex/sessions").some((text) => text.includes(id));
