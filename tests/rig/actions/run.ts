import { timestamp } from "../github/route.ts";
import type { Json } from "../http.ts";
import type { ProcessInfo } from "../processes.ts";
import type { Conclusion, Execution, Executor, Job } from "./job.ts";
import { holds, interpolate, type Workflow } from "./workflow.ts";

/** One run of a workflow. Its fields follow the job as it goes. */
export class Run {
  status: "queued" | "in_progress" | "completed" = "queued";
  conclusion: Conclusion | null = null;
  /** Processes that were still alive when the job ended. The rig has killed them since. */
  leftovers: ProcessInfo[] = [];
  readonly id: number;
  readonly workflow: string;
  readonly event: string;
  readonly inputs: Record<string, string>;
  readonly title: string;
  readonly selfHosted: boolean;
  readonly group: string | undefined;
  readonly createdAt = timestamp();
  updatedAt = this.createdAt;
  readonly done: Promise<Conclusion>;
  #finish: (conclusion: Conclusion) => void = () => {};
  #execution: Execution | undefined;
  #cancelled = false;
  #failure = "";

  constructor(
    readonly definition: Workflow,
    readonly github: Json,
  ) {
    const { document, job, file } = definition;
    this.id = Number(github.run_id);
    this.workflow = file;
    this.event = github.event_name;
    this.inputs = github.event.inputs ?? {};
    this.done = new Promise((resolve) => {
      this.#finish = resolve;
    });
    const contexts = { github, inputs: this.inputs, vars: {} };
    const concurrency = job.concurrency ?? document.concurrency;
    this.title = interpolate(document["run-name"], contexts) ?? github.event.issue?.title ?? github.workflow;
    this.group = interpolate(concurrency?.group ?? concurrency, contexts);
    this.selfHosted = ![interpolate(job["runs-on"], contexts)].flat().every((label) => /^ubuntu-/.test(label));
    if (!holds(job.if, contexts)) this.#complete("skipped");
  }

  get log(): string {
    return (this.#execution?.log() ?? "") + this.#failure;
  }

  /** The job's processes at this moment. */
  processes(): ProcessInfo[] {
    return this.#execution?.tree.alive() ?? [];
  }

  /** A queued run never starts. The real runner signals the step, as on GitHub; under act it is killed outright. */
  cancel(): Promise<Conclusion> {
    this.#cancelled = true;
    if (this.status === "queued") this.#complete("cancelled");
    if (this.status === "in_progress") this.#execution?.cancel();
    return this.done;
  }

  /** Ends the job with no warning, as a power cut would. */
  async kill(): Promise<Conclusion> {
    const done = this.cancel();
    await this.#execution?.tree.kill();
    return done;
  }

  async execute(executor: Executor, job: Job, revokeToken: () => void): Promise<void> {
    this.status = "in_progress";
    this.updatedAt = timestamp();
    let conclusion: Conclusion = "failure";
    try {
      this.#execution = await executor(job);
      if (this.#cancelled) this.#execution.cancel();
      conclusion = await this.#execution.done;
      this.leftovers = this.processes();
      await this.#execution.tree.kill();
    } catch (error) {
      this.#failure = `The rig could not run this job: ${(error as Error).stack}\n`;
    }
    revokeToken();
    this.#complete(conclusion);
  }

  #complete(conclusion: Conclusion): void {
    this.status = "completed";
    this.conclusion = conclusion;
    this.updatedAt = timestamp();
    this.#finish(conclusion);
  }
}
