import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import type { Tools } from "../../agents/agent.ts";
import { LIMITS } from "../../base/limits.ts";
import { writeInside } from "../../base/system/disk.ts";
import type { Job } from "../../job/job.ts";
import type { Trials } from "./trials.ts";

/** Where a step finds the relay to its round's server. */
export const RELAY_VARIABLE = "LOOPWRIGHT_MCP";
const FOLDER = ".loopwright";
const SOCKET = "mcp.sock";

// It connects by a relative name, since a socket's address holds only 107 bytes.
const RELAY = `process.chdir(__dirname);
const socket = require("node:net").connect("${SOCKET}");
socket.on("error", (error) => { console.error(error.message); process.exit(1); }).on("close", () => process.exit());
process.stdin.pipe(socket).pipe(process.stdout);
`;

/**
 * The round's MCP server. It runs in the harness, which can read the ledger and reach the GPUs; the sandbox holds
 * only a relay from standard input and output to its socket.
 */
export async function openRoundTools(job: Job, trials: Trials): Promise<Tools> {
  const { sandbox, workspace } = job.checkout;
  const relay = join(sandbox.paths.tmp, FOLDER, "relay.cjs");
  const launcher = join(sandbox.paths.tmp, FOLDER, "mcp");
  const quoted = (text: string) => `'${text.replaceAll("'", "'\\''")}'`;
  writeInside(workspace.dirs.tmp, FOLDER, null);
  writeInside(workspace.dirs.tmp, `${FOLDER}/relay.cjs`, RELAY);
  writeInside(
    workspace.dirs.tmp,
    `${FOLDER}/mcp`,
    `#!/bin/sh\nexec ${quoted(process.execPath)} ${quoted(relay)}\n`,
    0o700,
  );

  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    // Most rounds never connect, so the SDK is loaded only now.
    import("./round-server.ts")
      .then(({ serveRound }) => serveRound(socket, job, trials))
      .then(() => socket.on("data", () => socket.bytesRead > LIMITS.toolRequestBytes && socket.destroy()))
      .catch(() => socket.destroy());
  });
  server.maxConnections = 16;
  const folder = join(workspace.dirs.tmp, FOLDER);
  const descriptor = openSync(folder, "r");
  await once(
    server.listen(join(process.platform === "linux" ? `/proc/self/fd/${descriptor}` : folder, SOCKET)),
    "listening",
  );

  return {
    mcp: { name: "loopwright", command: process.execPath, args: [relay] },
    env: { [RELAY_VARIABLE]: launcher },
    busy: () => trials.running,
    async close() {
      for (const socket of sockets) socket.destroy();
      await new Promise((closed) => server.close(closed));
      closeSync(descriptor);
      await trials.close();
    },
  };
}
