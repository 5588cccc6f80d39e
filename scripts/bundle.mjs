// Builds dist/loopwright.mjs, which the action and the command line both run. With --check, only compares.
// Its npm script is not called "build": that name makes npm install every dev dependency for an install from git.
import { createHash } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { buildPage } from "./dashboard-page.mjs";
import { licensesText } from "./licenses.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));

// Only the code that a stored state depends on counts, so that most updates keep the ledgers' caches.
const fold = await build({
  absWorkingDir: root,
  stdin: { contents: 'export { LedgerCommit } from "./src/engine/ledger/layout.ts";', resolveDir: root },
  write: false,
  bundle: true,
  minify: true,
  format: "esm",
  packages: "external",
});
const foldDigest = createHash("sha256").update(fold.outputFiles[0].text).digest("hex").slice(0, 16);

const page = await buildPage(root);
const { outputFiles, metafile } = await build({
  absWorkingDir: root,
  entryPoints: ["src/cli/main.ts"],
  outfile: "dist/loopwright.mjs",
  metafile: true,
  write: false,
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20",
  define: { DASHBOARD_FILES: JSON.stringify(page.files), FOLD_DIGEST: JSON.stringify(foldDigest) },
  // Its default build loads its own parts in a way that no bundler can follow.
  alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
  banner: {
    js: [
      "#!/usr/bin/env node",
      "// Built from src/ by `npm run bundle`. The licences are in licenses.txt.",
      'import { createRequire as createBundleRequire } from "node:module";',
      "const require = createBundleRequire(import.meta.url);",
    ].join("\n"),
  },
});

const bundled = [...Object.keys(metafile.outputs["dist/loopwright.mjs"].inputs), ...page.inputs];
write("dist/loopwright.mjs", outputFiles[0].text, 0o755);
write("dist/licenses.txt", licensesText(root, bundled), 0o644);
// npm leaves every .gitignore out of a package, so the examples' travel in a file of another name.
const examples = readdirSync(`${root}examples`).sort();
const ignores = examples.map((name) => [name, readFileSync(`${root}examples/${name}/.gitignore`, "utf8")]);
write("dist/gitignores.json", `${JSON.stringify(Object.fromEntries(ignores), null, 2)}\n`, 0o644);

function write(name, text, mode) {
  const target = `${root}${name}`;
  if (existsSync(target) && readFileSync(target, "utf8") === text) return;
  if (process.argv.includes("--check")) {
    console.error(`${name} is out of date. Run \`npm run bundle\` and commit it.`);
    process.exit(1);
  }
  mkdirSync(`${root}dist`, { recursive: true });
  writeFileSync(`${target}.new`, text);
  chmodSync(`${target}.new`, mode);
  renameSync(`${target}.new`, target);
}
