import { z } from "zod";
import { BlockedError } from "../../base/errors.ts";
import { succeeded } from "../../sandbox/step.ts";
import { type Driver, eventIn, failureInWords, option } from "./driver.ts";

const WORKSPACE = "--duet-workspace";
/** It may print several events with no line break between them. */
const BETWEEN_EVENTS = /(?<=\})\s*(?=\{\s*"type")/;

const updateSchema = z.discriminatedUnion("updateType", [
  z.object({ updateType: z.literal("agent_message_chunk"), content: z.object({ text: z.string() }) }),
  z.object({ updateType: z.literal("tool_call") }),
]);

export const flick: Driver = {
  program: { name: "flick", install: "from its maker" },
  login: {
    fix: "Name the variable that holds Flick's credential in agent.env, and set it as a secret.",
    required: false,
  },
  async run(job) {
    const { model, args } = job.agent;
    const has = (flag: string) => args.some((arg) => arg.split("=")[0] === flag);
    if (!has(WORKSPACE)) {
      throw new BlockedError({
        reason: "The flick driver has no workspace.",
        fix: `Add [${WORKSPACE}, ID] to ${job.role === "review" ? "reviewer" : "agent"}.args.`,
      });
    }

    let note = "";
    const result = await job.run({
      argv: [
        "flick",
        "link",
        "prompt",
        ...args,
        ...option("--duet-model", model),
        ...(has("--duet-mode") ? [] : ["--duet-mode", "agent"]),
        "--duet-json",
        job.prompt,
      ],
      onLine(line) {
        for (const update of line.split(BETWEEN_EVENTS).flatMap((text) => eventIn(text, updateSchema) ?? [])) {
          // The note is what it says after its last tool call.
          note = update.updateType === "tool_call" ? "" : note + update.content.text;
        }
      },
    });
    return succeeded(result) ? { kind: "finished", note } : failureInWords(result);
  },
};
