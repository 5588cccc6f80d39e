import { existsSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { join } from "node:path";
import { applyEdits, modify, type ParseError, parse } from "jsonc-parser";
import { InputError } from "../../engine/base/errors.ts";
import { replaceFile } from "../../engine/base/system/disk.ts";
import { lineAt } from "../../engine/base/text/text.ts";
import { type Entry, type Store, tableSchema } from "./store.ts";

interface Layout extends Pick<Store, "entryFor" | "nextStep"> {
  /** From the project's folder. The first that exists is used, or else the last is made. */
  files: string[];
  /** The key that holds the servers by name. */
  section: string;
}

/** Entries in a JSON file of the project. Its comments and its other content stay as they are. */
export function settingsFile(projectDir: string, { files, section, ...layout }: Layout): Store {
  const where = files.find((name) => existsSync(join(projectDir, name))) ?? files.at(-1) ?? "";
  const file = join(projectDir, where);
  const load = () => (existsSync(file) && readFileSync(file, "utf8").trim() ? readFileSync(file, "utf8") : "{}\n");

  function serversIn(text: string): Record<string, Entry> {
    const errors: ParseError[] = [];
    const settings = tableSchema.safeParse(parse(text, errors, { allowTrailingComma: true })).data;
    if (errors[0]) {
      throw new InputError(
        `${where}:${lineAt(text, errors[0].offset)}: this is not valid JSON. Correct it, then try again.`,
      );
    }
    const servers = settings && tableSchema.safeParse(section in settings ? settings[section] : {}).data;
    if (!servers) throw new InputError(`${where}: ${section} is not a table of servers. Correct it, then try again.`);
    return servers;
  }

  return {
    where,
    scope: realpathSync(projectDir),
    ...layout,
    canWrite: () => true,
    async read(name) {
      return new Map(Object.entries(serversIn(load()))).get(name);
    },
    async write(name, entry) {
      const before = load();
      const indent = /^[ \t]+(?=")/m.exec(before)?.[0] ?? "  ";
      const formattingOptions = { insertSpaces: indent[0] === " ", tabSize: indent.length };
      const edit = (text: string, path: string[], value: Entry | undefined) =>
        applyEdits(text, modify(text, path, value, { formattingOptions }));
      const text = edit(before, [section, name], entry);
      // An edit that spoiled the file must not be saved.
      serversIn(text);
      const isLink = existsSync(file) && realpathSync(file) !== join(realpathSync(projectDir), where);
      if (text.replace(/\s/g, "") === `{"${section}":{}}` && !isLink) rmSync(file, { force: true });
      else replaceFile(file, text);
    },
  };
}
