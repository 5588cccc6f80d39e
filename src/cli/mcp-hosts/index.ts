import { realpathSync } from "node:fs";
import { isDeepStrictEqual as same } from "node:util";
import { InputError, messageOf } from "../../engine/base/errors.ts";
import type { Environment } from "../../engine/base/system/process.ts";
import { sentences } from "../../engine/base/text/blocks.ts";
import { codexStore, kunlunStore } from "./commands.ts";
import { settingsFile } from "./settings-file.ts";
import { type Entry, type Place, Receipts, type Server, type Store } from "./store.ts";

export const MCP_HOSTS = ["claude", "codex", "gemini", "opencode", "cursor", "kunlun"] as const;
export type McpHost = (typeof MCP_HOSTS)[number];

const common = { section: "mcpServers", entryFor: ({ command, args }: Server) => ({ command, args }) };

const STORE_BY_HOST: Record<McpHost, (place: Place) => Store> = {
  claude: ({ projectDir }) =>
    settingsFile(projectDir, { ...common, files: [".mcp.json"], nextStep: "Approve it when claude next starts here." }),
  codex: codexStore,
  gemini: ({ projectDir }) =>
    settingsFile(projectDir, {
      ...common,
      files: [".gemini/settings.json"],
      nextStep: "Gemini uses it once you trust this folder.",
    }),
  opencode: ({ projectDir }) =>
    settingsFile(projectDir, {
      files: ["opencode.jsonc", "opencode.json"],
      section: "mcp",
      entryFor: ({ command, args }) => ({ type: "local", command: [command, ...args] }),
    }),
  cursor: ({ projectDir }) => settingsFile(projectDir, { ...common, files: [".cursor/mcp.json"] }),
  kunlun: kunlunStore,
};

interface Target extends Place {
  host: string;
  name: string;
}

export interface McpRegistration {
  host: McpHost;
  name: string;
  where: string;
  /** `unreadable`: the host's file is broken, or its program would not say. */
  state: "ours" | "changed" | "gone" | "unreadable";
}

/** Registers the server with a host, and returns what to tell the person. */
export async function installMcp(request: Target & { replace: boolean; server: Server }): Promise<string> {
  const { host, name, replace, server } = request;
  const { store, receipts } = open(request);
  const projectDir = realpathSync(request.projectDir);
  const ours = store.entryFor(server);
  const current = await store.read(name);
  const receipt = receipts.get(name);
  if (same(current, ours)) {
    receipts.set(name, { projectDir, ours, replaced: receipt?.replaced });
    return `"${name}" is already registered with ${host}, in ${store.where}.`;
  }

  const foreign = current !== undefined && !same(current, receipt?.ours);
  const taken = `${host} already has an MCP server named "${name}", in ${store.where}`;
  const choices = "Choose another name, or pass --replace.";
  if (foreign && !store.canWrite(current)) {
    throw new InputError(`${taken}. It has settings that could not be put back. Choose another name, or remove it.`);
  }
  if (foreign && !replace) throw new InputError(`${taken}, and it is not ours. ${choices}`);
  if (current !== undefined && receipt && receipt.projectDir !== projectDir && !replace) {
    throw new InputError(`${taken}, and it serves ${receipt.projectDir}. ${choices}`);
  }

  // The receipt is saved first, so that the replaced entry can be restored if this process is killed.
  receipts.set(name, { projectDir, ours, replaced: foreign ? current : receipt?.replaced });
  await change(store, name, { from: current, to: ours }, () => receipts.set(name, receipt));
  const replacing = foreign && "Uninstalling puts back the entry that it replaced.";
  return sentences(`Registered "${name}" with ${host}, in ${store.where}.`, replacing, store.nextStep);
}

/** Removes our entry, and puts back the one that it replaced. */
export async function uninstallMcp(request: Target): Promise<string> {
  const { host, name } = request;
  const { store, receipts } = open(request);
  const current = await store.read(name);
  const receipt = receipts.get(name);
  const entry = `The MCP server "${name}" of ${host}, in ${store.where},`;
  if (!receipt) {
    if (current === undefined) return `"${name}" is not registered with ${host}.`;
    throw new InputError(`${entry} was not registered from here, so it stays. Remove it there yourself.`);
  }
  if (!same(current, receipt.replaced)) {
    if (current !== undefined && !same(current, receipt.ours)) {
      throw new InputError(`${entry} has changed since we wrote it, so it stays. Remove it there, then try again.`);
    }
    await change(store, name, { from: current, to: receipt.replaced }, () => {});
  }
  receipts.set(name, null);
  return `Removed "${name}" from ${host}${receipt.replaced === undefined ? "" : ", and put back the entry that it replaced"}.`;
}

/** Our registrations that this project's agents can see. A host with no receipt is not asked. */
export async function mcpRegistrations(projectDir: string, env: Environment): Promise<McpRegistration[]> {
  const found = MCP_HOSTS.flatMap((host) => {
    const store = STORE_BY_HOST[host]({ projectDir, env });
    const receipts = new Receipts(env, host, store.scope);
    return receipts.names().map(async (name): Promise<McpRegistration> => {
      const state = await store.read(name).then(
        (entry) => (entry === undefined ? "gone" : same(entry, receipts.get(name)?.ours) ? "ours" : "changed"),
        () => "unreadable" as const,
      );
      return { host, name, where: store.where, state };
    });
  });
  return Promise.all(found);
}

function open({ host, name, projectDir, env }: Target): { store: Store; receipts: Receipts } {
  const known = MCP_HOSTS.find((candidate) => candidate === host);
  if (!known) throw new InputError(`The host is "${host}". Write one of ${MCP_HOSTS.join(", ")}.`);
  if (!/^[a-z0-9][\w-]{0,63}$/i.test(name)) {
    throw new InputError(
      `The name is "${name}". Write up to 64 letters, digits, - and _, starting with a letter or digit.`,
    );
  }
  const store = STORE_BY_HOST[known]({ projectDir, env });
  return { store, receipts: new Receipts(env, known, store.scope) };
}

/** Makes the change, or leaves the entry as it was and calls `onUndone`. */
async function change(
  store: Store,
  name: string,
  { from, to }: Record<"from" | "to", Entry | undefined>,
  onUndone: () => void,
): Promise<void> {
  try {
    await store.write(name, to);
  } catch (error) {
    const cause = `"${name}" could not be changed in ${store.where}: ${messageOf(error).replace(/\.$/, "")}.`;
    try {
      if (!same(await store.read(name), from)) await store.write(name, from);
    } catch {
      throw new InputError(
        `${cause} Undoing that failed too. Correct the cause, then uninstall to get any old entry back.`,
      );
    }
    onUndone();
    throw new InputError(`${cause} The entry is as it was. Correct the cause, then try again.`);
  }
}
