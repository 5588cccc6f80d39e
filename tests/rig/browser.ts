import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium } from "playwright-core";

/** Left to itself, Chromium calls its maker's servers at every start. */
const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
];

/** Headless Chromium from PATH, with an empty profile. It can reach only loopback. */
export function launchBrowser(): Promise<Browser> {
  const executablePath = (process.env.PATH ?? "")
    .split(delimiter)
    .map((dir) => join(dir, "chromium"))
    .find(existsSync);
  if (!executablePath) throw new Error("chromium is not on PATH. Run tests/rig/install.sh.");
  return chromium.launch({ executablePath, args: QUIET });
}
