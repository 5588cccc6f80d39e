import { foldAll } from "../../src/engine/state/fold.ts";
import { decide } from "../../src/engine/task/decide.ts";
import { readMessage } from "../../src/engine/task/steering/commands.ts";
import { AT, stateOf } from "./records.ts";

const OPEN = {
  issueOpen: true,
  labelled: true,
  relabelled: null,
  pull: "open",
  refusal: null,
  remarks: [],
  deleted: [],
  cursors: {},
  edit: null,
  history: [],
  ceiling: {},
};

export const leased = { type: "leased", at: AT, lease: "lease", allowance: { seconds: 1e6, usd: null, tokens: null } };
export const taken = {
  type: "taken",
  at: AT,
  lease: "lease",
  runner: "gpu",
  runId: 1,
  purpose: "round",
  round: null,
  todo: null,
};
export const ACTIVE = { kind: "active", ids: [1] };

export const remark = (id: number, body: string, more = {}) => ({
  source: `issue-${id}`,
  thread: 7,
  author: "writer",
  body,
  at: AT,
  url: `comment/${id}`,
  message: readMessage(body),
  ...more,
});

/** One decision on the task that `records` make. `all` is those and the decided ones, for the next step. */
export function step(records, { github = {}, run = null, now = AT, copied = [], rivals = [], dream = null } = {}) {
  const task = stateOf(...records);
  const runs = Object.fromEntries(task.lanes.leases.map(({ id }) => [id, run]));
  const effects = decide({
    now,
    task,
    runs,
    others: { copied, rivals, dream, lastLease: "" },
    github: { ...OPEN, ...github },
  });
  const added = effects.flatMap((effect) => effect.records ?? []);
  const after = foldAll(task, added);
  const kinds = effects.map(({ kind }) => kind);
  return {
    kinds,
    effects,
    after,
    added,
    all: [...records, ...added],
    reason: after.stop?.reason,
    reply: after.steering.replies.at(-1),
  };
}
