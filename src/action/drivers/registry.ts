import type { DriverName } from "../../core/drivers.ts";
import { claude } from "./claude.ts";
import { command } from "./command.ts";
import type { Driver } from "./driver.ts";
import { tune } from "./tune.ts";

export const DRIVER_BY_NAME: Partial<Record<DriverName, Driver>> = {
  claude,
  command,
  tune,
};
