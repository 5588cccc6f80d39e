// How the dashboard's speed depends on a task's length. Usage: tsx tests/bench/dashboard.ts
//
// Each figure is the median of five, in a new page of headless Chromium, against a server that has just started.
// Opening ends when every round is in the list and in the chart, and filtering when the list has shrunk to one.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { median } from "d3-array";
import { launchBrowser } from "../rig/browser.ts";
import { night } from "../support/night.ts";
import { append } from "../system/dashboard-page.ts";
import { BUNDLE, toyProject } from "./harness-project.ts";
import { header, row } from "./verdict-table.ts";

const browser = await launchBrowser();

async function timesAt(rounds: number): Promise<number[]> {
  const project = toyProject();
  const scores = Array.from({ length: rounds }, (_, at) => 100 + (at % 4 === 0 ? -at : at) / 20);
  await append(project, "7", night(101, scores).records);
  const tries = [];
  for (let count = 0; count < 5; count++) {
    const server = spawn(process.execPath, [BUNDLE, "dashboard", "--port", "0"], {
      cwd: project.dir,
      env: project.env,
    });
    const [address] = /http:\S+/.exec(String(await once(server.stdout, "data")));
    const page = await browser.newPage({ bypassCSP: true });
    const shows = (selector: string, wanted: number) =>
      page.waitForFunction(([all, count]) => document.querySelectorAll(all).length === count, [selector, wanted]);
    const startMs = performance.now();
    await page.goto(address, { waitUntil: "commit" });
    await Promise.all([shows("a.round", rounds), shows(".chart [data-round]", rounds)]);
    const openMs = performance.now();
    await page.getByRole("searchbox").fill("#77");
    await shows("a.round", 1);
    tries.push([openMs - startMs, performance.now() - openMs]);
    await page.close();
    server.kill("SIGINT");
  }
  return [0, 1].map((step) => median(tries, (times) => times[step]));
}

const [short, long] = [await timesAt(100), await timesAt(1000)];
await browser.close();
header("Step", "100 rounds", "1,000 rounds", "Ratio");
for (const [step, name] of ["Opening", "Filtering"].entries())
  row(name, `${short[step].toFixed(0)} ms`, `${long[step].toFixed(0)} ms`, (long[step] / short[step]).toFixed(1));
