import { codexStore, kunlunStore } from "./commands.ts";
import { settingsFile } from "./settings-file.ts";
import type { Place, Server, Store } from "./store.ts";

export const MCP_HOSTS = ["claude", "codex", "gemini", "opencode", "cursor", "kunlun"] as const;
export type McpHost = (typeof MCP_HOSTS)[number];

const common = { section: "mcpServers", entryFor: ({ command, args }: Server) => ({ command, args }) };

export const STORE_BY_HOST: Record<McpHost, (place: Place) => Store> = {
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
