import { readFileSync } from "node:fs";
import { shippedPath } from "./host.ts";

/** A shipped skill's text, without its front matter. */
export function readSkill(name: string): string {
  const text = readFileSync(shippedPath("skills", name, "SKILL.md"), "utf8");
  return text.replace(/^---\r?\n[\s\S]*?\n---\r?\n/, "").trim();
}
