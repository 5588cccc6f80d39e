import { chmodSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "./project.ts";

// Stand-ins for nvidia-smi's answers to our queries. The wording and exit codes follow its manual and public bug
// reports. None was captured from a card.

export const uuidOf = (index: number) => `GPU-${index}f3e62f1-d88e-f448-415e-be2cbf2c617${index}`;
const h100 = (index: number, free = 81090) =>
  `${index}, ${uuidOf(index)}, 550.127.05, 81559, ${free}, ${free < 8e4 ? 97 : 0}, NVIDIA H100 80GB HBM3\n`;

/** As on many servers, a card's device file is not numbered like its index. */
export const minorOf = (index: number) => (index + 2) % 8;
const section = (index: number) => `
GPU 00000000:1${index}:00.0
    GPU UUID                              : ${uuidOf(index)}
    Minor Number                          : ${minorOf(index)}
    GPU Part Number                       : 2330-885-A1
`;

type Answers = { code: number; cards: string; users?: string };

export const NVIDIA = {
  none: { code: 6, cards: "No devices were found\n" },
  one: { code: 0, cards: `0, ${uuidOf(0)}, 560.35.03, 24564, 23810, 2, NVIDIA GeForce RTX 4090\n` },
  eight: {
    code: 0,
    cards: [0, 1, 2, 3, 4, 5, 6, 7].map((index) => h100(index, index === 1 ? 9650 : undefined)).join(""),
    users: `${uuidOf(1)}, 48211, 71430, /home/other/venv/bin/python\n`,
  },
  unloaded: {
    code: 9,
    cards:
      "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. Make sure that the latest NVIDIA driver is installed and running.\n\n",
  },
  mismatch: {
    code: 18,
    cards: "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 550.144\n",
  },
  fallen: { code: 15, cards: `Unable to determine the device handle for GPU0000:17:00.0: Unknown Error\n${h100(1)}` },
} satisfies Record<string, Answers>;

/** Idle cards of these models. */
export const cardsOf = (models: string[]): Answers => ({
  code: 0,
  cards: models.map((model, index) => `${index}, ${uuidOf(index)}, 550.127.05, 81559, 81090, 0, ${model}\n`).join(""),
});

/** Puts the stand-in into `folder`, which is `bin` to those who start it. It refuses any other command line. */
export function installNvidia(folder: string, answers: keyof typeof NVIDIA | Answers, bin = folder) {
  const { code, cards, users = "" }: Answers = typeof answers === "string" ? NVIDIA[answers] : answers;
  const format = "--format=csv,noheader,nounits";
  const indexes = (cards.match(/^\d+(?=,)/gm) ?? []).map(Number);
  writeFiles(folder, {
    "cards.txt": cards,
    "users.txt": users,
    "report.txt": indexes.map(section).join(""),
    "loads.txt": indexes
      .map((index) => `${uuidOf(index)}, ${1000 * (index + 1)}, ${90 - 10 * index}, 81559\n`)
      .join(""),
    "nvidia-smi": `#!/bin/sh
case "$*" in
"--query-gpu=index,uuid,driver_version,memory.total,memory.free,utilization.gpu,name ${format}") cat ${bin}/cards.txt; exit ${code};;
"--query-compute-apps=gpu_uuid,pid,used_memory,process_name ${format}") cat ${bin}/users.txt;;
"--query-gpu=uuid,memory.used,utilization.gpu,memory.total ${format} --id="*) grep -F "$(echo "\${3#--id=}" | tr , '\\n')" ${bin}/loads.txt;;
-q) cat ${bin}/report.txt;;
*) echo "Invalid combination of input arguments."; exit 2;;
esac\n`,
  });
  chmodSync(join(folder, "nvidia-smi"), 0o755);
}

/** bubblewrap's arguments for a machine that has the files of eight cards, and /dev/nvidia-uvm unless it has just booted. */
export function machineWithCards({ hasJustBooted = false } = {}): string[] {
  const names = [..."01234567", "ctl", ...(hasJustBooted ? [] : ["-uvm"])];
  const files = names.flatMap((name) => ["--dev-bind", "/dev/null", `/dev/nvidia${name}`]);
  return ["--dev-bind", "/", "/", "--dev", "/dev", ...files];
}
