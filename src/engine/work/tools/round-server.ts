import type { Socket } from "node:net";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";
import manifest from "../../../../package.json" with { type: "json" };
import type { Job } from "../../job/job.ts";
import { roundOf } from "../../state/state.ts";
import { addHistoryTools, reply, SERVER_NAME } from "./history-tools.ts";
import type { Trials } from "./round-tools.ts";

/** Serves one connection of a round's agent. It has no tool that changes the task, so such a call can only fail. */
export async function serveRound(socket: Socket, { task, stored }: Job, trials: Trials): Promise<void> {
  const server = new McpServer({ name: SERVER_NAME, version: manifest.version });
  addHistoryTools(server, async () => ({ task, stored }));
  server.registerTool(
    "should_run",
    { description: "Whether to claim a round.", annotations: { readOnlyHint: true } },
    () =>
      reply({
        run: false,
        reason: `You are inside round ${roundOf(task)}, which the harness claimed and will complete.`,
      }),
  );

  const { trials: count, "trial-timeout": timeout } = task.settings.agent;
  if (count > 0) {
    server.registerTool(
      "trial_run",
      {
        description: `Runs a shell command on a copy of your edits, where the evaluation runs, with its GPUs. It is cut off after ${timeout}, and a round has ${count}. Its result decides nothing.`,
        inputSchema: {
          command: z.string().max(2000).optional().describe("The default is the evaluation's own run and score"),
        },
      },
      async ({ command }) => reply(await trials.run(command)),
    );
  }
  await server.connect(new StdioServerTransport(socket, socket));
}
