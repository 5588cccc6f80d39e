import { isUtf8 } from "node:buffer";
import { InputError } from "../base/errors.ts";
import { chartSvg } from "../report/chart/chart.ts";
import { curvesOfRound, liveRuns, overlayOf } from "./curves-view.ts";
import { imageTypeOf, readBytes, readDiff, readStep, readStored, readText } from "./ledger-files.ts";
import { markupOf } from "./markup.ts";
import { memoryView } from "./memory-view.ts";
import type { Reply } from "./server.ts";
import type { Sources } from "./sources.ts";
import { sweepOfRound, sweepOfTask } from "./sweep-view.ts";
import { taskView } from "./task-view.ts";

/** The page's files by name. scripts/bundle.mjs builds them from page/, and puts them here. */
declare const DASHBOARD_FILES: Record<string, string>;

const PAGE: Record<string, [file: string, type: string]> = {
  "/": ["index.html", "text/html"],
  "/main.js": ["main.js", "text/javascript"],
  "/style.css": ["style.css", "text/css"],
  "/icon.svg": ["icon.svg", "image/svg+xml"],
};

/** Opened in a tab of its own, an artifact has no script, no origin and no network. Plots need their own styles. */
const ARTIFACT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

const CHART_PX = { least: 260, most: 1200 };

interface Request {
  sources: Sources;
  /** A parameter of the query, which must be there. */
  given(name: string): string;
  source(): ReturnType<Sources["find"]>;
}

const API = {
  overview: ({ sources }) => sources.overview(),
  async task({ source }) {
    const found = await source();
    return taskView(found.task, await readStored(found, found.task));
  },
  async chart({ source, given }) {
    const { task, commit } = await source();
    const width = Math.min(CHART_PX.most, Math.max(CHART_PX.least, Math.round(Number(given("width"))) || 0));
    return { svg: chartSvg(task, await commit.history(task.progress.rounds), width) };
  },
  step: async ({ source, given }) => readStep(await source(), given("folder")),
  diff: async ({ sources, source, given }) => readDiff(sources, await source(), Number(given("round"))),
  curves: async ({ source, given }) => curvesOfRound(await source(), Number(given("round"))),
  overlay: async ({ source, given }) => overlayOf(await source(), [...new Set(given("rounds").split(",").map(Number))]),
  live: async ({ sources, source }) => liveRuns(await source(), sources.repo),
  sweep: async ({ source, given }) => sweepOfRound(await source(), Number(given("round"))),
  tuning: async ({ source }) => sweepOfTask(await source()),
  text: async ({ source, given }) => ({ text: await readText(await source(), given("path")) }),
  report: async ({ source, given }) => markupOf(await readText(await source(), given("path"))),
  memory: async ({ sources }) => Promise.all((await sources.survey()).memories.map(memoryView)),
} satisfies Record<string, (request: Request) => Promise<unknown>>;

/** What each path under /api/ answers. The page comes from the same bundle, so this is no public contract. */
export type Api = { [Name in keyof typeof API]: Awaited<ReturnType<(typeof API)[Name]>> };
const FILE_PATH = "/file";

export const ROUTES: string[] = [...Object.keys(PAGE), FILE_PATH, ...Object.keys(API).map((name) => `/api/${name}`)];

export async function answer(sources: Sources, { pathname, searchParams }: URL): Promise<Reply> {
  const given = (name: string): string => {
    const value = searchParams.get(name);
    if (!value) throw new InputError(`${pathname} needs ?${name}=.`);
    return value;
  };
  const request: Request = { sources, given, source: () => sources.find(given("task")) };
  const read = Object.entries(API).find(([name]) => pathname === `/api/${name}`)?.[1];
  if (read) return { type: "application/json", body: JSON.stringify(await read(request)) };
  if (pathname === FILE_PATH) return fileReply(given("path"), await readBytes(await request.source(), given("path")));
  const [file, type] = PAGE[pathname] ?? [];
  if (!file || !type) throw new InputError("There is no such page.");
  return { type: `${type}; charset=utf-8`, body: DASHBOARD_FILES[file] ?? "" };
}

/** Evaluated code wrote it, so it is a picture, plain text or a download, and never a page. */
function fileReply(path: string, body: Buffer): Reply {
  const type = imageTypeOf(path) ?? (isUtf8(body) && !body.includes(0) ? "text/plain; charset=utf-8" : null);
  const name = path.slice(path.lastIndexOf("/") + 1).replace(/[^\w.-]/g, "_");
  return {
    type: type ?? "application/octet-stream",
    body,
    headers: {
      "content-security-policy": ARTIFACT_POLICY,
      "content-disposition": `${type ? "inline" : "attachment"}; filename="${name}"`,
    },
  };
}
