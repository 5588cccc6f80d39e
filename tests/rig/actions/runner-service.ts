import { execFileSync } from "node:child_process";
import { basename, dirname } from "node:path";
import { WebSocketServer } from "ws";
import { type Incoming, type Json, listen, type Reply } from "../http.ts";
import { tools } from "../tools.ts";

/** The services that the runner's worker calls during a job: action downloads, logs and the result. */
export async function startRunnerService() {
  const feed: string[] = [];
  let uploadedLog = "";

  function answer({ url, body }: Incoming): Reply {
    const { origin, pathname } = url;
    if (pathname.endsWith("runnerresolve/actions")) {
      const resolved = JSON.parse(body.toString()).actions.map(({ action, version }: Json) => [
        `${action}@${version}`,
        {
          name: action,
          resolved_name: action,
          resolved_sha: version,
          version,
          tar_url: `${origin}/checkout.tar.gz`,
          zip_url: `${origin}/checkout.zip`,
        },
      ]);
      return { status: 200, body: { actions: Object.fromEntries(resolved) } };
    }
    if (pathname === "/checkout.tar.gz") {
      const folder = tools.checkoutAction;
      return { status: 200, body: execFileSync("tar", ["-cz", "-C", dirname(folder), basename(folder)]) };
    }
    if (pathname.startsWith("/twirp/")) {
      const upload = `${origin}/upload/${pathname.includes("JobLogs") ? "job" : "other"}`;
      const storage = { soft_size_limit: 2 ** 27, blob_storage_type: "BLOB_STORAGE_TYPE_UNSPECIFIED" };
      return { status: 200, body: { ok: true, logs_url: upload, summary_url: upload, ...storage } };
    }
    if (pathname === "/upload/job") uploadedLog += body.toString();
    return { status: pathname.startsWith("/upload/") ? 201 : 200, body: {} };
  }

  const listener = await listen(answer);
  const sockets = new WebSocketServer({ server: listener.server });
  sockets.on("connection", (socket: Json) => {
    socket.on("error", () => socket.terminate());
    socket.on("message", (message: Buffer) => {
      const batch = JSON.parse(message.toString());
      feed.push(...(batch.value ?? batch.Value));
    });
  });

  return {
    url: listener.url,
    /** The live feed while the job runs, which may skip lines, and then the whole log. */
    log: () => uploadedLog || feed.join("\n"),
    close() {
      for (const socket of sockets.clients) socket.terminate();
      return listener.close();
    },
  };
}
