// Codex and KunlunCode are reached through their own `mcp add` and `mcp remove`, and their entries are global.

import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../engine/base/errors.ts";
import { homeOf } from "../../engine/base/system/host.ts";
import { type Environment, findProgram, run } from "../../engine/base/system/process.ts";
import { jsonIn } from "../../engine/base/text/formats.ts";
import { type Entry, entrySchema, type Place, type Store, tableSchema } from "./store.ts";

const TIMEOUT_MS = 30_000;
/** All that `mcp add` can express. */
const plainSchema = z.strictObject({ command: z.string(), args: z.array(z.string()).default([]) });
const withVariablesSchema = plainSchema.extend({ env: z.record(z.string(), z.string()).default({}) });

export function codexStore({ env }: Place): Store {
  const codex = programOf("codex", env);
  const read = async (name: string) => {
    const output = await codex(["mcp", "get", name, "--json"], /No MCP server named/);
    if (output === null) return undefined;
    const { transport, ...rest } = parsed("codex", output, z.object({ transport: tableSchema }).catchall(entrySchema));
    return essentialsOf({ ...rest, ...transport });
  };
  return {
    where: "Codex's own settings, for every project",
    scope: env.CODEX_HOME || join(homeOf(env), ".codex"),
    entryFor: ({ command, args }) => essentialsOf({ command, args }),
    canWrite: (entry) => withVariablesSchema.safeParse(entry).success,
    read,
    async write(name, entry) {
      if (entry === undefined) return void (await codex(["mcp", "remove", name]));
      const { command, args, env: variables } = withVariablesSchema.parse(entry);
      const pairs = Object.entries(variables).map(([key, value]) => `--env=${key}=${value}`);
      await codex(["mcp", "add", name, ...pairs, "--", command, ...args]);
    },
  };
}

export function kunlunStore({ env }: Place): Store {
  const kunlun = programOf("kunluncode", env);
  const read = async (name: string) => {
    const output = (await kunlun(["config", "get", "mcp_servers"]))?.trim() || "[]";
    const entry = parsed("kunluncode", output, z.array(tableSchema)).find((server) => server.name === name);
    return entry && essentialsOf(entry);
  };
  return {
    where: "KunlunCode's own settings, for every project",
    scope: homeOf(env),
    entryFor: ({ command, args }) => essentialsOf({ command, args }),
    canWrite: (entry) => plainSchema.safeParse(entry).success,
    read,
    async write(name, entry) {
      if (await read(name)) await kunlun(["mcp", "remove", name]);
      if (entry === undefined) return;
      const { command, args } = plainSchema.parse(entry);
      await kunlun(["mcp", "add", name, "--command", command, ...(args.length > 0 ? ["--args", ...args] : [])]);
    },
  };
}

/** An entry without its name and the defaults that a host fills in when it lists one. */
function essentialsOf(listed: Record<string, Entry>): Entry {
  const isDefault = (key: string, value: Entry) =>
    key === "name" ||
    (key === "enabled" && value === true) ||
    (["type", "transport"].includes(key) && value === "stdio") ||
    value === null ||
    // An empty list of enabled tools turns them all off.
    (typeof value === "object" && Object.keys(value).length === 0 && key !== "enabled_tools");
  return Object.fromEntries(Object.entries(listed).filter(([key, value]) => !isDefault(key, value)));
}

/** The function returns the program's output, or null for a failure that matches `absent`. */
function programOf(program: string, env: Environment) {
  return async (args: string[], absent?: RegExp): Promise<string | null> => {
    const path = findProgram(program, env);
    if (!path) throw new InputError(`The ${program} program is not on PATH. Install it, then try again.`);
    // Outside any project, it shows only the global entries.
    const { code, stdout, stderr } = await run([path, ...args], { env, cwd: "/", timeoutMs: TIMEOUT_MS });
    if (code === 0) return stdout.toString();
    if (absent?.test(stderr)) return null;
    // The whole command line may hold an entry's secrets.
    const command = [program, ...args.slice(0, 3)].join(" ");
    throw new InputError(`\`${command}\` failed: ${stderr.trim().replace(/\.$/, "") || "it gave no reason"}.`);
  };
}

function parsed<Schema extends z.ZodType>(program: string, output: string, schema: Schema): z.infer<Schema> {
  const { success, data } = schema.safeParse(jsonIn(output));
  if (success) return data;
  throw new InputError(`${program} lists its MCP servers in an unknown form. Use its own \`mcp\` command instead.`);
}
