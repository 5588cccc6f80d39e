import { execFileSync } from "node:child_process";

/** Tests run the bundle that users run, so it is rebuilt first. */
export default function build() {
  execFileSync(process.execPath, ["scripts/bundle.mjs"], { stdio: "inherit" });
}
