import { PassThrough, Readable } from "node:stream";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { BlockedError } from "../../src/engine/base/errors.ts";
import { LIMITS } from "../../src/engine/base/limits.ts";
import { Slurm } from "../../src/engine/evaluation/executors/slurm.ts";
import { jobIdIn, jobsIn, nodesIn } from "../../src/engine/evaluation/executors/slurm-output.ts";
import { MARK, sayingsOf, serve } from "../../src/engine/evaluation/far/wire.ts";
import { scratchDir } from "../support/project.ts";
import { hostile, inPieces, listOf, oneOf, property, soup, whole } from "./support.ts";

async function heard(output) {
  const all = [];
  for await (const saying of sayingsOf(output)) all.push(saying);
  return all;
}

describe("a desk's messages", () => {
  const desk = {
    echo: (text, { observer }) => observer.notice(text) ?? text,
    refuse: (reason) => Promise.reject(new BlockedError({ reason, fix: "" })),
  };

  property(
    "carry any text there and back, however it is cut into pieces",
    fc.tuple(hostile, whole(1, 40)),
    async ([text, size]) => {
      const calls = ["echo", "refuse"].map((method, id) => `${JSON.stringify({ id, method, argument: text })}\n`);
      const output = new PassThrough();
      await serve(desk, Readable.from(inPieces(calls.join(""), size)), output, new AbortController().signal);
      expect(await heard(inPieces(output.read(), size))).toEqual([
        { kind: "ready" },
        { kind: "told", id: 0, what: "notice", texts: [text, ""] },
        { kind: "answer", id: 0, value: text },
        { kind: "error", id: 1, message: expect.any(String), obstacle: { reason: text, fix: "" } },
      ]);
    },
  );

  const malformed = oneOf(
    "null",
    '{"kind":"answer","id":1,"val',
    '{"kind":"told","id":1,"what":"constructor","texts":["",""]}',
    '{"kind":"told","id":1,"what":"notice"}',
    '{"kind":"refusal","why":"lacks","programs":7}',
    '{"kind":"error","id":1,"message":"","obstacle":{}}',
  ).map((json) => MARK + json);

  property(
    "are found among what a profile prints, and lines that are malformed",
    fc.tuple(listOf(fc.oneof(hostile, malformed), 0, 6), fc.nat(6), whole(1, 40)),
    async ([others, at, size]) => {
      const output = others.toSpliced(at, 0, `${MARK}{"kind":"ready"}`).join("\n");
      expect(await heard(inPieces(`${output}\n`, size))).toEqual([{ kind: "ready" }]);
    },
  );

  test("may be as long as the limit, and a line without an end is not held", async () => {
    const megabytes = Array(LIMITS.farMessageBytes / 1e6).fill(Buffer.alloc(1e6, "x"));
    expect(await heard([...megabytes, Buffer.from(`\n${MARK}{"kind":"ready"}\n`)])).toEqual([{ kind: "ready" }]);
    await expect(heard([...megabytes, Buffer.from("x")])).rejects.toThrow("A message is over 100 MB.");
  });

  test("stop when the desk is signalled, which calls off what it is doing", async () => {
    const [input, output, stop] = [new PassThrough(), new PassThrough(), new AbortController()];
    const wait = (_, { signal }) => new Promise((resolve) => signal.addEventListener("abort", () => resolve("off")));
    input.write('{"id":1,"method":"wait"}\n{"id":2,"method":"quit"}\n');
    await serve({ wait, quit: () => stop.abort() }, input, output, stop.signal);
    expect(await heard(output.end())).toContainEqual({ kind: "answer", id: 1, value: "off" });
  });
});

describe("Slurm's output", () => {
  const id = whole(1, 1e8).map(String);
  const banner = oneOf("", "CLUSTER: lab", "sbatch: your account has 12 hours left");

  property(
    "gives each job, whatever its folder is called",
    fc.tuple(
      listOf(
        fc.record({
          id: fc.oneof(
            id,
            id.map((array) => `${array}_[1-9%2]`),
          ),
          state: oneOf("PENDING", "RUNNING", "COMPLETING"),
          reason: oneOf("None", "ReqNodeNotAvail, UnavailableNodes:n[1-2]", "launch failed requeued held"),
          partitions: oneOf("gpu", "gpu,long"),
          dir: soup([..."/| a%é"]),
        }),
        0,
        6,
      ),
      banner,
    ),
    ([jobs, first]) => {
      const rows = jobs.map((job) => [job.id, job.state, job.reason, job.partitions, job.dir].join("|"));
      expect(jobsIn([first, ...rows, ""].join("\n"))).toEqual(jobs);
    },
  );

  const STATES = { idle: true, mixed: true, "idle~": true, "idle*": false, down: false, draining: false, fail: false };

  property(
    "gives each node, and whether it takes jobs",
    fc.tuple(listOf(fc.tuple(oneOf(...Object.entries(STATES)), oneOf("(null)", "gpu:a100:4(S:0-1)")), 0, 6), banner),
    ([nodes, first]) => {
      const rows = nodes.map(([[state], gres], at) => `n${at}|${state}|${gres}|8|64000|ib,avx2`);
      expect(nodesIn([first, ...rows, ""].join("\n"))).toEqual(
        nodes.map(([[, isInService], gres], at) => ({ name: `n${at}`, kind: `${gres}|8|64000|ib,avx2`, isInService })),
      );
    },
  );

  property("gives a new job's id, and no other number", fc.tuple(id, oneOf("", ";lab"), banner), ([job, on, first]) =>
    expect([jobIdIn(`${first}\n${job}${on}\n`), jobIdIn(first)]).toEqual([job, undefined]),
  );

  test.each([
    { squeue: "7|COMPLETING|None|gpu|/run", kind: "running" },
    { squeue: "7|COMPLETING|None|gpu|/run", log: "JOB 7 CANCELLED DUE TO TIME LIMIT", death: "timed-out" },
    { squeue: "7|PREEMPTED|None|gpu|/run", death: "pre-empted" },
    { squeue: null, kind: "waiting" },
    { squeue: "", death: "exited" },
    { squeue: "", sacct: "CANCELLED by 1000\n", death: "cancelled" },
    { squeue: "", sacct: "RUNNING\n", death: "exited" },
    { squeue: "", sacct: "PENDING\n", death: "exited" },
  ])("says what has become of a job: %j", async ({ kind = "ended", death, log = "", ...printed }) => {
    const link = {
      about: async () => ({ user: 1000 }),
      async call(method, { argv }) {
        if (method === "log") return log;
        const stdout = printed[argv[0]];
        return stdout === undefined ? null : { ok: stdout !== null, stdout: stdout ?? "", output: "" };
      },
    };
    const slurm = new Slurm({ linkTo: () => link, notesDir: scratchDir() }, {});
    const state = await slurm.stateOf({ link, run: "a", dir: "/run", id: "7" }, {}, new AbortController().signal);
    expect([state.kind, state.death]).toEqual([kind, death]);
  });
});
