// MLflow's REST API, as far as the mirror needs it. Its makers publish no client for Node.
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { z } from "zod";
import { messageOf } from "../base/errors.ts";
import { awakeMs } from "../base/system/clock.ts";
import type { Environment } from "../base/system/process.ts";
import { jsonIn } from "../base/text/formats.ts";
import { oneLine } from "../base/text/text.ts";
import { Uplink } from "../gateway/uplink.ts";
import type { Pairs, View } from "./pure/mlflow-view.ts";
import type { Scalar } from "./pure/series.ts";

const REQUEST_MS = 30_000;
const REPLY_BYTES = 16_000_000;
const BATCH = { metrics: 800, params: 100, tags: 100 };
const ADDRESS_FIX = "Check tracking.mlflow, and that this machine can reach the server.";
const LOGIN_FIX = "Set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.";

/** `code` is MLflow's own, if it was MLflow that answered. */
export class TrackerError extends Error {
  constructor(
    message: string,
    readonly fix: string,
    readonly code?: string,
  ) {
    super(message);
  }
}

export const hasCode = (error: unknown, code: string): boolean => error instanceof TrackerError && error.code === code;

const pairsSchema = z
  .array(z.object({ key: z.string(), value: z.string().default("") }))
  .default([])
  .transform((list): Pairs => Object.fromEntries(list.map(({ key, value }) => [key, value])));

const runSchema = z
  .object({
    info: z.object({ run_id: z.string(), status: z.string(), lifecycle_stage: z.string() }),
    data: z.object({ tags: pairsSchema, params: pairsSchema }).prefault({}),
  })
  .transform(({ info, data }) => ({
    id: info.run_id,
    status: info.status,
    isDeleted: info.lifecycle_stage === "deleted",
    ...data,
  }));
export type ServerRun = z.infer<typeof runSchema>;

const experimentSchema = z.object({ experiment: z.object({ experiment_id: z.string(), lifecycle_stage: z.string() }) });
const refusalSchema = z.object({ error_code: z.string(), message: z.string().default("") });
const ANY_REPLY = z.object({});

const listed = (pairs: Pairs) => Object.entries(pairs).map(([key, value]) => ({ key, value }));

/** As MLflow's own client chooses. */
function loginIn(env: Environment): { authorization?: string } {
  const { MLFLOW_TRACKING_USERNAME: user, MLFLOW_TRACKING_PASSWORD: password, MLFLOW_TRACKING_TOKEN: token } = env;
  if (user && password) return { authorization: `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}` };
  return token ? { authorization: `Bearer ${token.trim()}` } : {};
}

export class MlflowClient {
  readonly #uplink: Uplink;
  readonly #login: { authorization?: string };
  #askedMs: number | null = null;

  constructor(
    readonly url: string,
    env: Environment,
    private readonly signal: AbortSignal,
  ) {
    this.#uplink = new Uplink({ ...env, SSL_CERT_FILE: env.MLFLOW_TRACKING_SERVER_CERT_PATH || env.SSL_CERT_FILE });
    this.#login = loginIn(env);
  }

  /** How long the request in flight has gone unanswered. */
  get silentMs(): number {
    return this.#askedMs === null ? 0 : awakeMs() - this.#askedMs;
  }

  close(): void {
    this.#uplink.close();
  }

  /** Null if there is none of that name. Throws if it was deleted, since its name stays taken. */
  async findExperiment(name: string): Promise<string | null> {
    const query = new URLSearchParams({ experiment_name: name });
    const found = await this.#call(`experiments/get-by-name?${query}`, null, experimentSchema).catch(
      (error: unknown) => (hasCode(error, "RESOURCE_DOES_NOT_EXIST") ? null : Promise.reject(error)),
    );
    if (found?.experiment.lifecycle_stage === "deleted")
      throw new TrackerError(
        `The experiment "${name}" was deleted in MLflow.`,
        `Restore it with "mlflow experiments restore -x ${found.experiment.experiment_id}", or name another in tracking.experiment.`,
      );
    return found?.experiment.experiment_id ?? null;
  }

  async experiment(name: string): Promise<string> {
    const create = () => this.#call("experiments/create", { name }, z.object({ experiment_id: z.string() }));
    try {
      return (await this.findExperiment(name)) ?? (await create()).experiment_id;
    } catch (error) {
      const other = hasCode(error, "RESOURCE_ALREADY_EXISTS") && (await this.findExperiment(name));
      if (other) return other;
      throw error;
    }
  }

  /** The runs that have all of `tags`, deleted ones too. No value may hold a quote. */
  async search(experiment: string, tags: Pairs, status?: View["status"]): Promise<ServerRun[]> {
    const terms = listed(tags).map(({ key, value }) => `tags.\`${key}\` = '${value}'`);
    const filter = [...terms, ...(status ? [`attributes.status = '${status}'`] : [])].join(" and ");
    const body = { experiment_ids: [experiment], filter, run_view_type: "ALL", max_results: 100 };
    return (await this.#call("runs/search", body, z.object({ runs: z.array(runSchema).default([]) }))).runs;
  }

  /** It starts out as running. */
  async create(experiment: string, { name, startMs }: View, tags: Pairs): Promise<ServerRun> {
    const body = { experiment_id: experiment, run_name: name, start_time: startMs, tags: listed(tags) };
    return (await this.#call("runs/create", body, z.object({ run: runSchema }))).run;
  }

  async log(id: string, { metrics = [], params = {}, tags = {} }: Partial<View>): Promise<void> {
    const points = metrics.map(({ name, step, atMs, value }) => ({
      key: name,
      step,
      timestamp: atMs,
      value: Number.isFinite(value) ? value : "NaN",
    }));
    const [paramList, tagList] = [listed(params), listed(tags)];
    while (points.length + paramList.length + tagList.length > 0) {
      const batch = {
        metrics: points.splice(0, BATCH.metrics),
        params: paramList.splice(0, BATCH.params),
        tags: tagList.splice(0, BATCH.tags),
      };
      await this.#call("runs/log-batch", { run_id: id, ...batch }, ANY_REPLY);
    }
  }

  /** The steps at which a run has a value of one metric. */
  async stepsOf(id: string, name: Scalar["name"]): Promise<Set<number>> {
    const query = new URLSearchParams({ run_id: id, metric_key: name, max_results: "25000" });
    const schema = z.object({ metrics: z.array(z.object({ step: z.coerce.number().default(0) })).default([]) });
    return new Set((await this.#call(`metrics/get-history?${query}`, null, schema)).metrics.map(({ step }) => step));
  }

  async update(id: string, { name, status, endMs }: Partial<View>): Promise<void> {
    await this.#call("runs/update", { run_id: id, run_name: name, status, end_time: endMs }, ANY_REPLY);
  }

  async delete(id: string): Promise<void> {
    await this.#call("runs/delete", { run_id: id }, ANY_REPLY);
  }

  async restore(id: string): Promise<void> {
    await this.#call("runs/restore", { run_id: id }, ANY_REPLY);
  }

  async #call<Reply>(path: string, body: object | null, schema: z.ZodType<Reply>): Promise<Reply> {
    const { status, text } = await this.#send(path, body);
    const json = jsonIn(text);
    const reply = status === 200 ? schema.safeParse(json) : undefined;
    if (reply?.success) return reply.data;
    const server = `MLflow at ${this.url}`;
    // By default a server takes only the names of its own machine and private addresses, and no login helps with that.
    if (status === 403 && text.startsWith("Invalid Host header"))
      throw new TrackerError(
        `${server} does not answer to that name.`,
        `Start it with "--allowed-hosts ${new URL(this.url).host}", or put a name that it allows in tracking.mlflow.`,
      );
    if (status === 401 || status === 403) {
      const what = this.#login.authorization ? "refused the login" : "asks for a login";
      throw new TrackerError(`${server} ${what} (status ${status}).`, LOGIN_FIX);
    }
    const refusal = refusalSchema.safeParse(json).data;
    if (refusal)
      throw new TrackerError(
        `${server} said: ${oneLine(refusal.message, 300)}`,
        "Look at its log.",
        refusal.error_code,
      );
    // A redirect is not followed, so that the login goes to no other server.
    const what = status >= 300 && status < 400 ? "a redirect" : `status ${status}`;
    throw new TrackerError(`${this.url} answered with ${what}, and not as MLflow does.`, ADDRESS_FIX);
  }

  async #send(path: string, body: object | null): Promise<{ status: number; text: string }> {
    this.signal.throwIfAborted();
    const payload = body ? JSON.stringify(body) : "";
    const headers = {
      ...this.#login,
      "content-type": "application/json",
      "content-length": Buffer.byteLength(payload),
    };
    const limit = new AbortController();
    const timer = setTimeout(() => limit.abort(), REQUEST_MS);
    const giveUp = () => limit.abort();
    this.signal.addEventListener("abort", giveUp);
    this.#askedMs = awakeMs();
    try {
      const url = new URL(`${this.url}/api/2.0/mlflow/${path}`);
      const { signal } = limit;
      const request = this.#uplink.request(url, { method: body ? "POST" : "GET", headers, signal });
      // An error may still come when nobody waits for the answer any more, and would end the process.
      request.on("error", () => {}).end(payload);
      const [response] = (await once(request, "response", { signal })) as [IncomingMessage];
      let text = "";
      for await (const piece of response.setEncoding("utf8")) {
        text += piece;
        if (text.length > REPLY_BYTES) throw new Error("its answer has no end");
      }
      return { status: response.statusCode ?? 0, text };
    } catch (error) {
      const why = limit.signal.aborted
        ? "it does not answer"
        : oneLine(messageOf(error) || Object(error).code || "", 200);
      throw new TrackerError(`MLflow at ${this.url} cannot be reached: ${why}.`, ADDRESS_FIX);
    } finally {
      this.#askedMs = null;
      clearTimeout(timer);
      this.signal.removeEventListener("abort", giveUp);
    }
  }
}
