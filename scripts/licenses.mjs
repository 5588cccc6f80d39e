// The notices that must go wherever the bundle goes: our licence, and that of each library in it.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const PERMISSIVE = /^(MIT|ISC|0BSD|BSD-[23]-Clause|Apache-2\.0|BlueOak-1\.0\.0)$/;
const NOTICE_FILE = /^(licen[cs]e|copying|notice)/i;
/** Packages whose manifest names no licence, though they ship the text of one. */
const UNDECLARED = { jstat: "MIT" };

/** `inputs` are the bundled files, by their paths from `root`. */
export function licensesText(root, inputs) {
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = new Set([...folders].map((folder) => noticeOf(join(root, folder))).sort());
  const ours = `Loopwright\n\n${textOf(join(root, "LICENSE"))}\n\nloopwright.mjs also holds the libraries below.`;
  return `${[ours, ...notices].join(`\n\n${"=".repeat(80)}\n`)}\n`;
}

function noticeOf(folder) {
  const { name, version, author, license = UNDECLARED[name] } = JSON.parse(textOf(join(folder, "package.json")));
  if (!PERMISSIVE.test(license))
    throw new Error(`${name} has the licence ${license}. Check that it may be bundled, and list it in licenses.mjs.`);
  const files = readdirSync(folder).filter((file) => NOTICE_FILE.test(file));
  const texts = files.sort().map((file) => textOf(join(folder, file)));
  const declared = `By ${author?.name ?? author ?? "its authors"}. The package ships no text: https://spdx.org/licenses/${license}`;
  return `${name} ${version} (${license})\n\n${texts.join("\n\n") || declared}`;
}

const textOf = (path) => readFileSync(path, "utf8").replaceAll("\r\n", "\n").trim();
