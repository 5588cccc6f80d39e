import { type DriverName, driverOf, type Settings } from "../../core/config/settings.ts";
import { claude } from "./claude.ts";
import { command } from "./command.ts";
import type { Driver } from "./driver.ts";
import { tune } from "./tune.ts";

const DRIVERS: Record<DriverName, Driver> = { claude, command, tune };

export const driverFor = ({ agent }: Settings): Driver => DRIVERS[driverOf(agent)];
