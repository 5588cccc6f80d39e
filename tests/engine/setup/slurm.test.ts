import { expect, test } from "vitest";
import { partitionsIn } from "../../../src/engine/setup/cluster/pure/slurm.ts";
import { executorOf } from "../../../src/engine/setup/pure/find/executor.ts";

const LISTING = `cpu*|up|(null)
gpu|up|gpu:a100:4(S:0-1),shard:a100:32(S:0-1)
gpu|up|gpu:h100:8(S:0-1),gpu:a100:4
scratch|up|tmpdisk:100G,nogpu:1
old|drain|gpu:k80:2
`;
const slurm = { partitions: partitionsIn(LISTING), isInJob: false };

test("sinfo's lines become the partitions that take jobs, each with its kinds of GPU", () => {
  expect(slurm.partitions).toEqual([
    { name: "cpu", isDefault: true, gpus: [] },
    { name: "gpu", isDefault: false, gpus: ["gpu:a100:4", "gpu:h100:8"] },
    { name: "scratch", isDefault: false, gpus: [] },
  ]);
});

test.each([
  [{}, slurm, { kind: "slurm", args: ["--partition=gpu"] }],
  [{}, null, undefined],
  [{}, { ...slurm, isInJob: true }, undefined],
  [{}, { ...slurm, partitions: null }, undefined],
  [{ executor: "local" }, slurm, { kind: "local" }],
  [
    { partition: "big", sbatch: ["--account=lab"] },
    null,
    { kind: "slurm", args: ["--partition=big", "--account=lab"] },
  ],
  [{ sbatch: ["-pbig"] }, slurm, { kind: "slurm", args: ["-pbig"] }],
  [{ executor: "slurm", host: ["login"] }, slurm, { kind: "slurm", host: "login" }],
  [{ host: ["a", "b"], prelude: "ml node" }, slurm, { kind: "ssh", hosts: ["a", "b"], prelude: "ml node" }],
] as const)("the flags %j choose an executor (%#)", (said, found, executor) => {
  expect(executorOf(said as never, found, true)).toEqual(executor);
});

test.each([
  [{ executor: "ssh" }, "Add --host"],
  [{ executor: "slurm", host: ["a", "b"] }, "one login node"],
  [{ executor: "local", partition: "gpu" }, "--partition goes with --executor slurm"],
  [{ executor: "ssh", host: ["a"], sbatch: ["--mem=1G"] }, "--sbatch goes with"],
  [{ executor: "local", host: ["a"] }, "--host goes with"],
  [{ prelude: "ml node" }, "--prelude goes with"],
])("the flags %j are refused", (said, message) => {
  expect(() => executorOf(said as never, null, true)).toThrow(message);
});
