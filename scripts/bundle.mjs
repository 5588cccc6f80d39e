// Builds dist/loopwright.mjs, which the action and the command line both run. With --check, only compares.
import { chmodSync, existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));
const target = `${root}dist/loopwright.mjs`;

const { outputFiles } = await build({
  absWorkingDir: root,
  entryPoints: ["src/cli/main.ts"],
  outfile: target,
  write: false,
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20",
  // Its default build loads its own parts in a way that no bundler can follow.
  alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
  banner: {
    js: [
      "#!/usr/bin/env node",
      "// Built from src/ by `npm run build`.",
      'import { createRequire as createBundleRequire } from "node:module";',
      "const require = createBundleRequire(import.meta.url);",
    ].join("\n"),
  },
});
const { text } = outputFiles[0];
const fresh = existsSync(target) && readFileSync(target, "utf8") === text;

if (!fresh && process.argv.includes("--check")) {
  console.error("dist/loopwright.mjs is out of date. Run `npm run build` and commit it.");
  process.exit(1);
}
if (!fresh) {
  mkdirSync(`${root}dist`, { recursive: true });
  writeFileSync(`${target}.new`, text);
  chmodSync(`${target}.new`, 0o755);
  renameSync(`${target}.new`, target);
}
