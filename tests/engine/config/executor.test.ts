import { expect, test } from "vitest";
import { parseConfig } from "../../../src/engine/config/file/parse.ts";

const read = (executor: string) =>
  parseConfig(`evaluations: { default: { edit: [a], run: x } }\nexecutor: ${executor}\n`).executor;

test.each([
  ["{ kind: Slurm, jobs: '4' }", { kind: "slurm", jobs: 4 }],
  ["\n  kind: slurm\n  args: --partition=a,b", { kind: "slurm", args: ["--partition=a,b"] }],
  ["{ kind: slurm, args: [-p, gpu, -c, 4] }", { kind: "slurm", args: ["-p", "gpu", "-c", "4"] }],
  ["{ kind: slurm, args: [-A, 0123, -q, 1e3] }", { kind: "slurm", args: ["-A", "0123", "-q", "1e3"] }],
  ["{ kind: slurm, args: ['--comment=a b'] }", { kind: "slurm", args: ["--comment=a b"] }],
  ["{ kind: slurm, args: [--wait-all-nodes=1] }", { kind: "slurm", args: ["--wait-all-nodes=1"] }],
  ["\n  kind: ssh\n  hosts: 10.0.0.1, me@box", { kind: "ssh", hosts: ["10.0.0.1", "me@box"] }],
])("the executor %j is read as it is meant", (written, executor) => {
  expect(read(written)).toEqual(executor);
});

test.each([
  ["slurm", ':2: executor is "slurm". Write its kind, such as { kind: slurm'],
  ["{ kind: pbs }", 'executor.kind is "pbs". Write "local", "slurm" or "ssh".'],
  ["{ args: [--mem=1G] }", "executor.kind is missing."],
  [
    "{ kind: slurm, partition: gpu }",
    'executor.partition is not a known key. Write it as an option of sbatch: "args: [--partition=...]"',
  ],
  ["{ kind: slurm, args: [--partition gpu] }", /args\[0\] is "--partition gpu".* Join a value to its option with "="/],
  ["\n  kind: slurm\n  args: -p gpu --mem=1G", ':4: executor.args is "-p gpu --mem=1G". Write one option'],
  ["{ kind: slurm, args: [--nodelist=n1,n2] }", /args\[1\] is "n2".* holds a comma in quotes/],
  ["{ kind: slurm, args: [--export=ALL] }", "Remove --export: "],
  ["{ kind: slurm, args: [--arr=1-4] }", "Remove --arr: "],
  ["{ kind: slurm, args: [-o, log] }", "Remove -o: "],
  ["{ kind: slurm, hosts: [a] }", 'With "kind: slurm", write host.'],
  ["{ kind: slurm, host: 'login:22' }", /"login:22".* A port and a key belong in ~\/.ssh\/config/],
  ["{ kind: slurm, host: -v }", 'executor.host is "-v". Write a name'],
  ["{ kind: slurm, jobs: 0 }", "executor.jobs is 0. Write a whole number from 1."],
  ["{ kind: slurm, checkout: ~/p }", "without host, jobs see this machine's own folders"],
  ["{ kind: ssh, hosts: [] }", "Add hosts, such as [box1, box2]."],
  ["{ kind: ssh, host: a }", 'With "kind: ssh", write hosts.'],
  ["\n  kind: ssh\n  hosts: a b", ':4: executor.hosts is "a b". Write a name'],
  ["{ kind: ssh, hosts: [a, a] }", "Name each machine once."],
  ["{ kind: ssh, hosts: [a], args: [-v] }", 'Remove it: it does not apply to "kind: ssh".'],
])("the executor %j is refused with its place, its value and a fix", (written, message) => {
  expect(() => read(written)).toThrow(message);
});
