import type { Json, Reply } from "../http.ts";
import { OWNER } from "./repository.ts";
import { type Call, checkText, invalid, page, Refusal, type Routes, type Site } from "./route.ts";

const FILE_STATUS: Record<string, string> = { A: "added", D: "removed", M: "modified", T: "changed" };

/** Pull requests. The emulator sees no pushes, so all that concerns commits comes from the bare repository. */
export function pullRoutes(site: Site): Routes {
  const { repository, emulator, settings } = site;
  const base = `/repos/${repository.fullName}/pulls`;
  const tip = (branch: string) => repository.resolve(`refs/heads/${branch}`);
  const lastSeen = new Map<number, { head: string; base: string }>();

  /** A closed pull request stops following its branches, and one whose branch is gone keeps the last commit. */
  function withCommits(pull: Json): Json {
    const seen = lastSeen.get(pull.number);
    const follow = (side: "head" | "base") =>
      (pull.state === "open" ? tip(pull[side].ref) : undefined) ?? seen?.[side] ?? pull[side].sha;
    const shas = { head: follow("head"), base: follow("base") };
    lastSeen.set(pull.number, shas);
    const commits = Number(repository.git("rev-list", "--count", `${shas.base}..${shas.head}`));
    return {
      ...pull,
      commits,
      draft: pull.draft && !site.readiedPulls.has(pull.number),
      head: { ...pull.head, sha: shas.head },
      base: { ...pull.base, sha: shas.base },
    };
  }

  const find = async (call: Call) => withCommits(await emulator.get(`${base}/${call.params.pull_number}`));

  async function list(call: Call): Promise<Reply> {
    const query = new URLSearchParams(call.url.searchParams);
    // GitHub silently ignores a head that lacks its `owner:`.
    if (!query.get("head")?.includes(":")) query.delete("head");
    return page(call, (await emulator.all(base, query)).map(withCommits));
  }

  async function create(call: Call): Promise<Reply> {
    const { caller, body } = call;
    if (caller.kind === "job" && !settings.actionsMayCreatePulls) {
      throw new Refusal(403, "GitHub Actions is not permitted to create or approve pull requests.");
    }
    checkText("Issue", body);
    const head = body.head.replace(`${OWNER}:`, "");
    for (const [field, branch] of Object.entries({ head, base: body.base })) {
      if (!tip(branch))
        throw new Refusal(422, "Validation Failed", [{ resource: "PullRequest", field, code: "invalid" }]);
    }
    if (repository.git("rev-list", "-1", `${tip(body.base)}..${tip(head)}`) === "") {
      throw invalid("PullRequest", `No commits between ${body.base} and ${head}`);
    }
    if ((await emulator.all(base, { head, base: body.base })).length > 0) {
      throw invalid("PullRequest", `A pull request already exists for ${OWNER}:${head}.`);
    }
    if (body.draft && !settings.draftPulls) {
      throw invalid("PullRequest", "Draft pull requests are not supported in this repository.");
    }
    const pull = withCommits((await emulator.forward({ ...call, body: { ...body, head } })).body);
    await site.emit(caller, "pull_request", { action: "opened", number: pull.number, pull_request: pull });
    return { status: 201, body: pull };
  }

  async function update(call: Call): Promise<Reply> {
    checkText("Issue", call.body ?? {});
    const before = await find(call);
    const pull = withCommits((await emulator.forward(call)).body);
    const action = pull.state === before.state ? "edited" : pull.state === "closed" ? "closed" : "reopened";
    await site.emit(call.caller, "pull_request", { action, number: pull.number, pull_request: pull });
    return { status: 200, body: pull };
  }

  async function files(call: Call): Promise<Reply> {
    const pull = await find(call);
    const diff = (...args: string[]) =>
      repository.git("diff", "--no-renames", `${pull.base.sha}...${pull.head.sha}`, ...args);
    const changed = [...diff("--name-status", "-z").matchAll(/(\w)\0([^\0]+)\0/g)];
    const entries = changed.map(([, letter = "", filename = ""]) => {
      const patch = /^@@.*/ms.exec(diff("--", filename))?.[0];
      const [additions = 0, deletions = 0] = [/^\+/gm, /^-/gm].map((sign) => patch?.match(sign)?.length);
      return { filename, status: FILE_STATUS[letter], additions, deletions, changes: additions + deletions, patch };
    });
    return page(call, entries);
  }

  return {
    "pulls/list": { needs: "pull_requests:read", handle: list },
    "pulls/get": { needs: "pull_requests:read", handle: async (call) => ({ status: 200, body: await find(call) }) },
    "pulls/list-files": { needs: "pull_requests:read", handle: files },
    "pulls/create": { needs: "pull_requests:write", handle: create },
    "pulls/update": { needs: "pull_requests:write", handle: update },
  };
}
