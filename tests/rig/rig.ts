// A stand-in for GitHub on loopback, with real git and the shipped workflows. A test reads like this:
//
//   const rig = await startRig({ hosting: "workflow", files: withLoopwright(projectFiles("examples/cartpole")) });
//   onTestFinished(() => rig.stop());
//   const issue = await rig.as("writer").openIssue({ title: "Balance for longer" });
//   await rig.as("writer").label(issue, "research");
//   await rig.idle();
//   expect(await rig.pulls(), rig.report()).toMatchObject([{ draft: true }]);
//   expect(rig.violations).toEqual([]);
//
// What `startRig` returns is the rest of the interface, and people.ts has what a person can do. For an agent, call
// `startModelServer` and pass `path: [tools.agentsBin]`. The servers live in the test's process, so a program that
// calls them must not be started with `spawnSync`: use `ProcessTree`.
//
// The rig is stricter than GitHub in three ways. An undeclared parameter or property is a 422, an operation without a
// route in github/ is a 501, and git needs a token even to read. The first two, and any other mismatch with GitHub's
// schemas, go into `rig.violations`.
//
// Nothing here has been compared with github.com. There are no secondary rate limits or `push` events, and a job times
// out only when a test says so. A workflow has one first job, and may have hosted jobs that need only that one. Every
// event runs the default branch's workflows, and a killed runner shows as `cancelled`.

import { rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Machine, type MachineOptions } from "./actions/machine.ts";
import type { Run } from "./actions/run.ts";
import { type RealRunnerOptions, runOnRealRunner } from "./actions/runner.ts";
import type { Files } from "./files.ts";
import type { Fault } from "./github/front.ts";
import type { PushFault } from "./github/git-server.ts";
import { startGitHub } from "./github/index.ts";
import { OWNER, Repository } from "./github/repository.ts";
import {
  ACTIONS_APP,
  botCaller,
  botLogin,
  LOOP_PERMISSIONS,
  OUR_APP,
  PEOPLE,
  type Permissions,
} from "./github/tokens.ts";
import { type HostedApp, startHostedApp } from "./hosted-app.ts";
import type { Json } from "./http.ts";
import { type Person, person, type Who } from "./people.ts";
import { projectRoot } from "./tools.ts";
import { type Delivery, Webhooks } from "./webhooks.ts";

export interface RigOptions extends MachineOptions {
  /** Where events go: to the default branch's workflows, or to the app as signed webhooks. */
  hosting: "workflow" | "app";
  /** The first commit. `withLoopwright` adds the action and the templates. */
  files: Files;
  defaultBranch?: string;
  secrets?: Record<string, string>;
  appPermissions?: Permissions;
}

export async function startRig(options: RigOptions) {
  const { hosting, defaultBranch = "main", secrets = {}, appPermissions = LOOP_PERMISSIONS } = options;
  const machine = new Machine(options);
  const webhooks = new Webhooks();
  const github = await startGitHub({
    machine,
    defaultBranch,
    secrets,
    appPermissions,
    onEvent(caller, event, payload) {
      if (hosting === "app") webhooks.send(event, payload);
      // What a job's token does starts no workflow, though an app still hears of it.
      else if (caller.kind !== "job") github.queue.trigger(event, payload);
    },
  });
  const { site, front, queue } = github;
  const { repository, tokens } = site;
  repository.commit(OWNER, options.files, { message: "First commit" });

  const people = new Map<Who, Person>();
  function as(who: Who): Person {
    const known = people.get(who) ?? person(front, who);
    people.set(who, known);
    return known;
  }

  const apps: HostedApp[] = [];
  const appEnv = {
    APP_ID: String(OUR_APP.id),
    PRIVATE_KEY: tokens.appKey,
    WEBHOOK_SECRET: webhooks.secret,
    GITHUB_API_URL: site.apiUrl,
    GITHUB_SERVER_URL: site.url,
  };

  /** Every run with the end of its log, the apps' logs and the violations: for a failed test's message. */
  function report(): string {
    const tail = (log: string) => log.split("\n").slice(-40).join("\n");
    return [
      ...queue.runs.map((run) => `== ${run.workflow}: ${run.title}: ${run.conclusion ?? run.status}\n${tail(run.log)}`),
      ...apps.map((app) => `== app\n${tail(app.log)}`),
      ...front.violations.map((violation) => `== violation: ${violation}`),
    ].join("\n");
  }

  async function isBusy(): Promise<boolean> {
    const activity = () => queue.runs.length + webhooks.deliveries.length + front.requests.length;
    const before = activity();
    if (queue.busy || webhooks.busy || front.busy) return true;
    const appsAtWork = await Promise.all(apps.map((app) => app.isBusy()));
    // An app may have started a job or a webhook just before it answered.
    return appsAtWork.includes(true) || activity() !== before;
  }

  /** Waits until no job runs or can start, no webhook is on its way and no app from `serve()` has work left. */
  async function idle({ timeoutMs = 400_000 } = {}): Promise<void> {
    const startMs = Date.now();
    while (Date.now() - startMs < timeoutMs) {
      if (!(await isBusy())) return;
      await sleep(50);
    }
    throw new Error(`The rig is still busy after ${timeoutMs} ms.\n${report()}`);
  }

  /** Fires one workflow's schedule and waits for its run. The payload is the least that GitHub promises. */
  async function schedule(file: string): Promise<Run[]> {
    const runs = queue.trigger("schedule", { schedule: "* * * * *" }, file);
    await Promise.all(runs.map((run) => run.done));
    return runs;
  }

  return {
    url: site.url,
    apiUrl: site.apiUrl,
    graphqlUrl: site.graphqlUrl,
    /** `owner/name` */
    repository: repository.fullName,
    cloneUrl: `${site.url}/${repository.fullName}.git`,
    /** Holds all of the rig's files, and goes with `stop()`. */
    dir: machine.dir,
    /** The HOME of every job. */
    home: machine.home,
    /** The cleared environment that jobs start from. */
    jobEnv: machine.environment(),
    app: { ...OUR_APP, login: botLogin(OUR_APP), env: appEnv },

    as,
    issue: (number: number): Promise<Json> => as("owner").api("GET", `/issues/${number}`),
    comments: (number: number) => as("owner").list(`/issues/${number}/comments`),
    pulls: () => as("owner").list("/pulls?state=all&direction=asc"),
    /** Such as `["eyes", "+1"]`, oldest first. */
    reactions: async (comment: number, kind: "issue" | "review" = "issue"): Promise<string[]> =>
      (await as("owner").list(`/${kind === "issue" ? "issues" : "pulls"}/comments/${comment}/reactions`)).map(
        ({ content }) => content,
      ),
    checks: (): Json[] => [...github.checks],
    git: (...args: string[]) => repository.git(...args),
    runs: queue.runs,
    /** How many jobs hosted runners have run. GitHub bills at least a minute for each. */
    hostedJobs: () => queue.runs.reduce((sum, run) => sum + run.hostedJobs, 0),
    /** The runs for self-hosted runners. */
    rounds: () => queue.runs.filter((run) => run.selfHosted),
    requests: front.requests,
    violations: front.violations,
    deliveries: webhooks.deliveries,
    tokens: tokens.issued,
    report,
    idle,

    holdRounds: () => queue.hold(true),
    releaseRounds: () => queue.hold(false),
    /** Starts the oldest queued round under act. */
    startRound: () => queue.startNext(),
    /** Runs the oldest queued round under act, to its end. */
    async stepRound(): Promise<Run> {
      const run = queue.startNext();
      await run.done;
      return run;
    },
    /** Starts the oldest queued round on GitHub's own runner. */
    startRoundOnRealRunner: (runner: RealRunnerOptions = {}) => queue.startNext((job) => runOnRealRunner(job, runner)),
    schedule,
    sweep: () => schedule("loopwright-sweep.yml"),

    /** Starts `loopwright serve`, with a HOME of its own, and sends the webhooks there. */
    async serve({ bundle = join(projectRoot, "dist/loopwright.mjs"), env = {} } = {}): Promise<HostedApp> {
      const HOME = machine.folder("app-home");
      const app = await startHostedApp(bundle, { ...machine.environment(), HOME, ...appEnv, ...env });
      apps.push(app);
      webhooks.url = app.webhookUrl;
      return app;
    },
    sendWebhooksTo(url: string): void {
      webhooks.url = url;
    },
    dropWebhooks(dropping = true): void {
      webhooks.dropping = dropping;
    },
    redeliver: (delivery: Delivery) => webhooks.deliver(delivery),

    settings: site.settings,
    admin: site.admin,
    disabledWorkflows: site.disabledWorkflows,
    failNext: (fault: Fault) => front.failNext(fault),
    /** The next pushes fail, one for each. */
    failPushes: (...faults: PushFault[]) => void front.git.pushFaults.push(...faults),
    limits: front.limits,
    /** A ruleset against refs that match a shell pattern. Returns the way to lift it. */
    refusePushes(pattern: string): () => void {
      repository.refusedRefs.add(pattern);
      return () => void repository.refusedRefs.delete(pattern);
    },
    /** A job's token without the job. */
    jobToken: (permissions = LOOP_PERMISSIONS) => tokens.issue(botCaller(ACTIONS_APP, permissions)),
    /** A person's token whose requests are logged. With `permissions`, it is a fine-grained one. */
    personalToken: (login: keyof typeof PEOPLE, permissions?: Permissions) =>
      tokens.issue({ kind: "person", login, role: PEOPLE[login], permissions }),
    revokeToken: (token: string) => tokens.revoke(token),
    /** Another repository of the same owner, for git alone. A job's token cannot read a private one. */
    addRepository(name: string, files: Files, { isPrivate = false } = {}) {
      const added = new Repository(machine.folder("git"), name, "main", !isPrivate);
      front.git.repositories.set(added.fullName, added);
      return { url: `${site.url}/${added.fullName}.git`, sha: added.commit(OWNER, files) };
    },

    async stop(): Promise<void> {
      await Promise.all(apps.map((app) => app.stop()));
      await github.close();
      await rm(machine.dir, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}

export type Rig = Awaited<ReturnType<typeof startRig>>;
