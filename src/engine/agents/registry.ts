import type { DriverName } from "../config/drivers.ts";
import { claude } from "./drivers/claude.ts";
import { codex } from "./drivers/codex/codex.ts";
import { command } from "./drivers/command.ts";
import { cursor } from "./drivers/cursor.ts";
import type { Driver } from "./drivers/driver.ts";
import { flick } from "./drivers/flick.ts";
import { gemini } from "./drivers/gemini.ts";
import { kunlun } from "./drivers/kunlun/kunlun.ts";
import { opencode } from "./drivers/opencode.ts";

/** `tune` is a driver only in the configuration. It is a way to search, and runs no agent. */
export type AgentDriver = Exclude<DriverName, "tune">;

export const DRIVER_BY_NAME: Record<AgentDriver, Driver> = {
  claude,
  codex,
  gemini,
  opencode,
  cursor,
  flick,
  kunlun,
  command,
};
