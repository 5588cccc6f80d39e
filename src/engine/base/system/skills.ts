import { readFile } from "node:fs/promises";
import { shippedPath } from "./host.ts";

/** A shipped skill's text, without its front matter. */
export async function readSkill(name: string): Promise<string> {
  const text = await readFile(shippedPath("skills", name, "SKILL.md"), "utf8");
  return text.replace(/^---\r?\n[\s\S]*?\n---\r?\n/, "").trim();
}
