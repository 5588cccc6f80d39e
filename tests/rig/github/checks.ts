import type { Json, Reply } from "../http.ts";
import { type Call, invalid, page, Refusal, type Routes, type Site } from "./route.ts";

const MAX_OUTPUT_BYTES = 65_535;

/** Check runs, kept in `created` too: the emulator can list them only for commits that it made itself. */
export function checkRoutes(site: Site, created: Json[]): Routes {
  const noCommit = (ref: string) => new Refusal(422, `No commit found for SHA: ${ref}`);

  async function create(call: Call): Promise<Reply> {
    const { caller, body } = call;
    if (!("app" in caller)) throw new Refusal(403, "You must authenticate via a GitHub App.");
    if (site.repository.resolve(body.head_sha) !== body.head_sha) throw noCommit(body.head_sha);
    for (const field of ["summary", "text"]) {
      if (Buffer.byteLength(body.output?.[field] ?? "") <= MAX_OUTPUT_BYTES) continue;
      throw invalid("CheckRun", `${field} exceeds a maximum bytesize of ${MAX_OUTPUT_BYTES}`);
    }
    // A conclusion implies that the run is completed.
    const reply = await site.emulator.forward({
      ...call,
      body: body.conclusion ? { ...body, status: "completed" } : body,
    });
    created.push({ ...reply.body, app: caller.app });
    return { status: 201, body: created.at(-1) };
  }

  function list(call: Call): Reply {
    const { ref, check_name, status, app_id, filter = "latest" } = call.params;
    const sha = site.repository.resolve(ref);
    if (!sha) throw noCommit(ref);
    const onCommit = created.filter((run) => run.head_sha === sha).reverse();
    const isLatest = (run: Json) => run === onCommit.find(({ name, app }) => name === run.name && app === run.app);
    const runs = onCommit
      .filter((run) => filter === "all" || isLatest(run))
      .filter((run) => (check_name ?? run.name) === run.name && (status ?? run.status) === run.status)
      .filter((run) => (app_id ?? run.app.id) === run.app.id);
    return page(call, runs, "check_runs");
  }

  return {
    "checks/create": { needs: "checks:write", handle: create },
    "checks/list-for-ref": { needs: "checks:read", handle: list },
  };
}
