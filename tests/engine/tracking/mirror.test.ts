import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { Mirror } from "../../../src/engine/tracking/mirror.ts";
import { MlflowClient } from "../../../src/engine/tracking/mlflow-client.ts";
import { baseline, started, stateOf } from "../../support/records.ts";

async function serve(answer: http.RequestListener): Promise<string> {
  const server = http.createServer(answer);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

function ask(url: string, env = {}) {
  const client = new MlflowClient(url, env, new AbortController().signal);
  return client.findExperiment("any").finally(() => client.close());
}

test("a server that refuses its own name is not said to want a login", async () => {
  const url = await serve((_, response) =>
    response.writeHead(403).end("Invalid Host header - possible DNS rebinding attack detected"),
  );
  await expect(ask(url)).rejects.toMatchObject({
    fix: expect.stringContaining(`--allowed-hosts ${new URL(url).host}`),
  });
});

test("the login does not follow a redirect", async () => {
  const elsewhere = vi.fn((_, response) => response.end());
  const location = await serve(elsewhere);
  const url = await serve((_, response) => response.writeHead(307, { location }).end());
  await expect(ask(url, { MLFLOW_TRACKING_TOKEN: "token" })).rejects.toThrow("a redirect");
  expect(elsewhere).not.toHaveBeenCalled();
});

test("Ctrl-C ends the wait for a mirror that is still catching up", async () => {
  const active = { lifecycle_stage: "active" };
  const runs = [{ info: { run_id: "1", status: "RUNNING", ...active } }];
  const mlflow = await serve((_, response) =>
    response.end(JSON.stringify({ experiment: { experiment_id: "1", ...active }, runs })),
  );
  const state = { ...stateOf(started({ tracking: { mlflow } }), baseline()), status: "paused" };
  const recordsBetween = vi.fn(() => new Promise(() => {}));
  const ledger = { state, lastSeen: state, commit: { sha: "a", recordsBetween }, remote: { url: "/project" } };
  const [interrupt, notice] = [new AbortController(), vi.fn()];
  const context = { host: { env: {}, tokens: [] }, observer: { notice }, signal: interrupt.signal };
  let isClosed = false;
  void new Mirror(ledger, context).close().then(() => {
    isClosed = true;
  });
  await vi.waitUntil(() => recordsBetween.mock.calls.length > 0, 10_000);
  expect(isClosed).toBe(false);
  interrupt.abort();
  // Without Ctrl-C it would stay for twice as long as this waits.
  await vi.waitUntil(() => isClosed, 10_000);
  expect(notice).toHaveBeenCalledWith(expect.stringContaining("export --format mlflow"));
}, 30_000);
