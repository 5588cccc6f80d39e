import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { tools } from "./tools.ts";

/** Both programs report on their use unless they are told not to. */
export const NO_TELEMETRY = { MLFLOW_DISABLE_TELEMETRY: "true", DO_NOT_TRACK: "true", WANDB_ERROR_REPORTING: "false" };

async function listen(server: http.Server, port = 0): Promise<number> {
  await once(server.listen(port, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

const byKey = (list = []) => Object.fromEntries(list.map(({ key, value }) => [key, value]));

/** The real MLflow server, on SQLite. */
export async function startMlflow() {
  const dir = mkdtempSync(join(tmpdir(), "loopwright-mlflow-"));
  const probe = http.createServer();
  const port = await listen(probe);
  await once(probe.close(), "close");
  const url = `http://127.0.0.1:${port}`;
  const store = ["--backend-store-uri", "sqlite:///db.sqlite", "--artifacts-destination", "./artifacts"];
  const child = spawn("mlflow", ["server", "--host", "127.0.0.1", "--port", String(port), "--workers", "1", ...store], {
    cwd: dir,
    detached: true,
    stdio: ["ignore", "ignore", "pipe"],
    env: {
      PATH: `${tools.trackersBin}:/usr/bin:/bin`,
      HOME: dir,
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false",
      ...NO_TELEMETRY,
    },
  });
  let log = "";
  child.stderr.on("data", (text) => {
    log += text;
  });
  const ended = once(child, "exit");

  async function api(path: string, body?: object) {
    const post = body && {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
    };
    const response = await fetch(`${url}/api/2.0/mlflow/${path}`, post);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }
  // The first request makes the database's tables.
  while (!(await api("experiments/get?experiment_id=0").catch(() => null))) {
    if (child.exitCode !== null) throw new Error(`MLflow did not start:\n${log}`);
    await sleep(250);
  }
  const experimentId = async (name: string) =>
    (await api(`experiments/get-by-name?experiment_name=${encodeURIComponent(name)}`)).experiment.experiment_id;

  return {
    url,
    port,
    api,
    experimentId,
    /** The runs that a person sees. */
    async runs(experiment: string) {
      const { runs = [] } = await api("runs/search", {
        experiment_ids: [await experimentId(experiment)],
        max_results: 5000,
      });
      return runs.map(({ info, data }) => ({
        id: info.run_id,
        name: info.run_name,
        status: info.status,
        tags: byKey(data.tags),
        params: byKey(data.params),
        metrics: byKey(data.metrics),
      }));
    },
    /** As pairs of step and value. */
    async history({ id }: { id: string }, key: string) {
      const query = new URLSearchParams({ run_id: id, metric_key: key, max_results: "5000" });
      const { metrics = [] } = await api(`metrics/get-history?${query}`);
      return metrics.map(({ step = 0, value }) => [Number(step), value]).sort(([a], [b]) => a - b);
    },
    async stop() {
      process.kill(-child.pid, "SIGKILL");
      await ended;
      rmSync(dir, { recursive: true, force: true });
    },
  };
}

/** What stands between Loopwright and the server: a port that can be closed, hang, ask for a login, or lose an answer. */
export async function startFront(target: string) {
  const front = {
    url: "",
    requests: [] as string[],
    hangs: false,
    /** The Authorization header that it asks for. */
    login: undefined as string | undefined,
    /** Waited for before a request is passed on. */
    before: async (_path: string) => {},
    /** Whether the answer to a request that the server has carried out is lost. */
    loses: (_path: string) => false,
    async down() {
      server.close().closeAllConnections();
    },
    up: () => listen(server, port),
  };
  const server = http.createServer(async (request, response) => {
    const { url = "", method, headers } = request;
    const path = url.replace(/^\/api\/2.0\/mlflow\/|\?.*/g, "");
    front.requests.push(path);
    if (front.hangs) return;
    if (headers.authorization !== front.login) return response.writeHead(401).end();
    try {
      const body = method === "POST" ? await buffer(request) : undefined;
      await front.before(path);
      const answer = await fetch(target + url, { method, body, headers: { "content-type": "application/json" } });
      const text = await answer.text();
      if (front.loses(path)) response.destroy();
      else response.writeHead(answer.status).end(text);
    } catch {
      response.destroy();
    }
  });
  const port = await listen(server);
  front.url = `http://127.0.0.1:${port}`;
  return front;
}
