import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort, type Json } from "./http.ts";
import { ProcessTree } from "./processes.ts";

const START_WITHIN_MS = 30_000;

export interface HostedApp {
  url: string;
  webhookUrl: string;
  readonly log: string;
  health(): Promise<Json>;
  /** Whether it has work that runs, waits or will be tried again. */
  isBusy(): Promise<boolean>;
  /** Sends SIGTERM, and returns the exit code. */
  terminate(): Promise<number | null>;
  /** Kills it outright. */
  stop(): Promise<void>;
}

/** Starts `loopwright serve` on loopback and waits until it listens. */
export async function startHostedApp(bundle: string, env: Record<string, string>): Promise<HostedApp> {
  const port = await freePort();
  const args = [bundle, "serve", "--port", String(port), "--host", "127.0.0.1"];
  const tree = new ProcessTree(process.execPath, args, { cwd: env.HOME, env });
  const deadline = Date.now() + START_WITHIN_MS;
  while (!(await isListening(port))) {
    if (tree.child.exitCode !== null || Date.now() > deadline) {
      await tree.kill();
      throw new Error(`The app did not start:\n${tree.output}`);
    }
    await sleep(50);
  }
  const url = `http://127.0.0.1:${port}`;
  const health = async (): Promise<Json> => (await fetch(`${url}/health`, { headers: { connection: "close" } })).json();
  return {
    url,
    health,
    async isBusy() {
      const { work } = await health();
      return work.running + work.waiting + work.delayed > 0;
    },
    webhookUrl: `${url}/api/github/webhooks`,
    get log() {
      return tree.output;
    },
    terminate() {
      tree.child.kill("SIGTERM");
      return tree.exited;
    },
    stop: () => tree.kill(),
  };
}

function isListening(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(port, "127.0.0.1", () => {
      socket.destroy();
      resolve(true);
    }).on("error", () => resolve(false));
  });
}
