import { basename, dirname, join } from "node:path";
import type { Remote } from "../../base/git/git.ts";
import { isWithin, pathsIn, remove, writeInside } from "../../base/system/disk.ts";
import type { Host } from "../../base/system/host.ts";
import { isTuned } from "../../config/agent.ts";
import { sharesFolders } from "../../config/executor.ts";
import type { Settings } from "../../config/settings.ts";
import type { Artifacts, Settled, Standing } from "../../records/artifacts.ts";
import type { Handle } from "../executor.ts";
import { Link } from "./link.ts";
import type { Cluster, FarJob, Scheduler } from "./scheduler.ts";

const CANCEL_MS = 30_000;
/** How long a cancelled job is given to end, so that its folder can go with it. */
const ENDING_MS = 4000;

/** The machines that one task's runs go to, and the links to them, which all of a job's executors share. */
export class FarSide implements Cluster {
  readonly settings: Settings;
  readonly notesDir: string;
  readonly scheduler: Scheduler;
  /** Whether it has this machine's cache, so that nothing has to be sent or fetched. */
  readonly isShared: boolean;
  readonly #links = new Map<string | null, Link>();
  /** Another name than the cache's here, since a machine may have the same home folder. */
  readonly #cacheName: string;

  constructor(
    private readonly here: Host,
    private readonly remote: Remote,
    private readonly own: Settings,
    schedulerFor: (cluster: Cluster) => Scheduler,
  ) {
    // An agent's own settings can hold anything, and no run needs them.
    const agent = { ...own.agent, command: undefined, args: [], env: [] };
    this.settings = { ...own, agent, reviewer: undefined, executor: undefined };
    this.notesDir = join(remote.cacheDir, "executor");
    this.isShared = sharesFolders(own);
    this.#cacheName = `${basename(remote.cacheDir)}-runs`;
    this.scheduler = schedulerFor(this);
  }

  linkTo(host: string | null): Link {
    const link = this.#links.get(host) ?? this.#newLink(host);
    this.#links.set(host, link);
    return link;
  }

  jobOf({ id, far }: Handle): FarJob | null {
    return far ? { link: this.linkTo(far.host), run: id, dir: far.dir, id: null } : null;
  }

  /** Ends a run's job, wherever it stands. A run that has finished is left for whoever follows it next. */
  async cancel(job: FarJob): Promise<void> {
    const { link, run } = job;
    const caller = { signal: AbortSignal.timeout(CANCEL_MS) };
    const state = await link.call("callOff", run, caller);
    if (state === "finished") return;
    if (state === "started") await this.scheduler.cancel(job);
    await link.call("discard", { id: run, waitMs: ENDING_MS }, caller);
  }

  /** Brings the files that go into the ledger to where they would be if the run had been made here. The rest stay there. */
  async fetch(link: Link, { folder, files }: Artifacts): Promise<void> {
    if (this.isShared) return;
    // Whoever is root there could otherwise name any file of this machine, for us to write or to push.
    const outside = files.find(({ path }) => !isWithin(join(folder, path), join(this.#cacheName, "artifacts")));
    if (outside) throw new Error(`${link.name} has named an artifact outside its folder.`);
    for (const { path, bytes } of files.filter(({ place }) => place === "ledger")) {
      const base64 = await link.call("artifact", { folder, path, bytes });
      if (base64 !== null)
        writeInside(dirname(this.remote.cacheDir), join(folder, path), Buffer.from(base64, "base64"));
    }
  }

  /** Has each machine that is connected keep only the artifacts that are still wanted. */
  async settle(latest: Standing, capBytes: number): Promise<Settled[]> {
    if (this.isShared) return [];
    const root = dirname(this.remote.cacheDir);
    const fetched = pathsIn(join(root, this.#cacheName, "artifacts", latest.task));
    for (const dir of fetched) if (latest.judgedUntilMs > 0 || dir === join(root, latest.delivered ?? "")) remove(dir);
    const open = [...this.#links.values()].filter((link) => link.isOpen);
    return Promise.all(open.map((link) => link.call("settle", { latest, capBytes })));
  }

  close(): void {
    for (const link of this.#links.values()) link.close();
  }

  #newLink(host: string | null): Link {
    const { here, own } = this;
    const { cacheDir } = this.remote;
    const mayDoWithout = own.sandbox.kind === "none" || (own.sandbox.kind === "auto" && isTuned(own.agent));
    const needs = ["git", ...(mayDoWithout ? [] : ["bwrap"])];
    const { prelude, checkout } = own.executor ?? {};
    if (host !== null) {
      const opening = { name: host, cacheName: this.#cacheName, checkout };
      return new Link(host, here, { prelude, needs, node: "node", cacheRoot: null }, opening);
    }
    const { name, projectDir, hidden } = here;
    const site = { name, projectDir, hidden, cacheDir, historyDir: join(cacheDir, "history.git") };
    return new Link(host, here, { prelude, needs, node: process.execPath, cacheRoot: dirname(cacheDir) }, { site });
  }
}
