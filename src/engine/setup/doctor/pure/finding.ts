import { oneLine, plural } from "../../../base/text/text.ts";
import type { PolicyAction } from "../../../config/policy.ts";

/** What `doctor --fix` would do about a finding. */
export interface Repair {
  title: string;
  action: Extract<PolicyAction, "install-packages" | "global-install">;
  commands: string[][];
  env?: Record<string, string>;
  /** The environment's folder in the project. */
  folder?: string;
  /** The folder holds an environment that no longer starts, and is moved aside first. */
  replaces?: boolean;
}

/** Only a `blocker` is sure to stop a task. A `warning` may, and a `note` is worth knowing. */
export interface Finding {
  area: string;
  status: "ok" | "note" | "warning" | "blocker";
  text: string;
  fix?: string;
  repair?: Repair;
  /** The variable that it finds to be set, or not to be. */
  variable?: string;
}

const finding =
  (status: Finding["status"]) =>
  (area: string, text: string, fix?: string, repair?: Repair | null): Finding => ({
    area,
    status,
    text,
    ...(fix && { fix }),
    ...(repair && { repair }),
  });

export const ok = finding("ok");
export const note = finding("note");
export const warning = finding("warning");
export const blocker = finding("blocker");

export const isBlocker = ({ status }: Finding): boolean => status === "blocker";

/** Each evaluation is audited by itself, and most of what they find is the same. */
export const distinct = (findings: Finding[]): Finding[] => [
  ...new Map(findings.map((entry) => [`${entry.area}\n${entry.text}`, entry])).values(),
];

export const formatGib = (bytes: number): string =>
  `${Number((bytes / 2 ** 30).toFixed(bytes < 10 * 2 ** 30 ? 1 : 0))} GiB`;

export function findingLines(findings: Finding[]): string {
  const width = Math.max(...findings.map(({ area }) => area.length));
  return findings
    .flatMap(({ area, status, text, fix }) => [
      `${status.padEnd(8)} ${area.padEnd(width)}  ${oneLine(text, 600)}`,
      ...(fix ? [`${" ".repeat(width + 11)}To fix: ${oneLine(fix, 600)}`] : []),
    ])
    .join("\n");
}

export function verdictLine(findings: Finding[]): string {
  const blockers = findings.filter(isBlocker).length;
  const warnings = findings.filter(({ status }) => status === "warning").length;
  const counts = [blockers > 0 && plural(blockers, "blocker"), warnings > 0 && plural(warnings, "warning")];
  const listed = counts.filter(Boolean).join(", ");
  return `${blockers > 0 ? "Not ready" : "Ready"}${listed && `: ${listed}`}.`;
}
