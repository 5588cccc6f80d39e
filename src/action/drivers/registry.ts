import type { DriverName } from "../../core/drivers.ts";
import { claude } from "./claude.ts";
import { codex } from "./codex.ts";
import { command } from "./command.ts";
import { cursor } from "./cursor.ts";
import type { Driver } from "./driver.ts";
import { flick } from "./flick.ts";
import { gemini } from "./gemini.ts";
import { kunlun } from "./kunlun.ts";
import { opencode } from "./opencode.ts";
import { tune } from "./tune.ts";

export const DRIVER_BY_NAME: Record<DriverName, Driver> = {
  claude,
  codex,
  gemini,
  opencode,
  cursor,
  flick,
  kunlun,
  command,
  tune,
};
