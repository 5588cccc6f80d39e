// Builds the dashboard's page for the browser, so that the one bundle can carry it as text.
import { basename } from "node:path";
import { build } from "esbuild";

const FILES = ["index.html", "icon.svg", "main.tsx", "style.css"];

/** Returns the page's files by name, and the sources that went into them. */
export async function buildPage(root) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: FILES.map((name) => `src/engine/dashboard/page/${name}`),
    loader: { ".html": "copy", ".svg": "copy" },
    outdir: "page",
    metafile: true,
    write: false,
    bundle: true,
    format: "esm",
    target: ["chrome111", "firefox115", "safari16.4"],
  });
  return {
    files: Object.fromEntries(outputFiles.map(({ path, text }) => [basename(path), text])),
    inputs: Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs)),
  };
}
