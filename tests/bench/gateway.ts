// What the gateway adds to a model call and takes from a download, through the built command line and the sandbox.
//
// A script stands in for the agent and makes 200 calls in a row, each of which is signed, metered and saved to disk. A
// download is the median of five with curl. Plain HTTP on loopback is bound only by copying, and the gateway adds a
// third process that copies each byte twice more.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import { median } from "d3-array";
import { stringify } from "yaml";
import { wire } from "../rig/wires/messages.ts";

const BUNDLE = fileURLToPath(new URL("../../dist/loopwright.mjs", import.meta.url));
const CALLS = 200;
const REPEATS = 5;
const root = mkdtempSync(join(tmpdir(), "loopwright-bench-"));
const [key, cert] = [join(root, "key.pem"), join(root, "cert.pem")];
const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=bench -addext subjectAltName=DNS:localhost";
execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "pipe" });

const block = Buffer.alloc(1e6, 1);
const usage = { inputTokens: 1, cachedTokens: 0, outputTokens: 1 };
function serve(incoming, response) {
  if (incoming.method === "GET") {
    const megabytes = Number(incoming.url.slice(1));
    response.writeHead(200, { "content-length": megabytes * block.length });
    return Readable.from(Array(megabytes).fill(block)).pipe(response);
  }
  const { headers, body } = wire.reply(
    { text: "ok" },
    { body: { model: "claude-haiku-4-5", stream: true }, usage, number: 1 },
  );
  incoming.resume().on("end", () => response.writeHead(200, headers).end(body));
}
const servers = [
  http.createServer(serve),
  https.createServer({ key: readFileSync(key), cert: readFileSync(cert) }, serve),
];
await Promise.all(servers.map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
const [plain, secure] = servers.map((server) => `localhost:${server.address().port}`);

/** Stands in for the agent program: it times calls of 200 KB, the size of a conversation in mid-round. */
const CALLER = `#!${process.execPath}
const body = JSON.stringify({ model: "claude-haiku-4-5", messages: Array(400).fill({ role: "user", content: "x".repeat(470) }) });
(async () => {
  const times = [];
  for (let call = 0; call < ${CALLS}; call++) {
    const from = performance.now();
    await (await fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", { method: "POST", body })).text();
    times.push(performance.now() - from);
  }
  times.sort((a, b) => a - b);
  const result = "ms " + times[${CALLS / 2}] + " " + times[${0.95 * CALLS}];
  console.log(JSON.stringify({ type: "result", subtype: "success", is_error: false, result }));
})();`;

const env = {
  PATH: `${root}/bin:${dirname(process.execPath)}:/usr/bin:/bin`,
  HOME: join(root, "home"),
  ANTHROPIC_BASE_URL: `http://${plain}`,
  ANTHROPIC_API_KEY: "dummy-key-for-the-benchmark",
  CURL_CA_BUNDLE: cert,
};
for (const folder of ["bin", "home"]) mkdirSync(join(root, folder));
writeFileSync(join(root, "bin/claude"), CALLER);
chmodSync(join(root, "bin/claude"), 0o755);

/** What a program printed, and the most memory that its first process held. */
async function output([program, ...args]: string[], cwd = root) {
  const child = spawn(program, args, { cwd, env, stdio: ["ignore", "pipe", "pipe"] });
  let [out, peakMb] = ["", 0];
  for (const stream of [child.stdout, child.stderr])
    stream.on("data", (chunk) => {
      out += chunk;
    });
  const timer = setInterval(() => {
    peakMb =
      Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))?.[1] ?? 1024 * peakMb) / 1024;
  }, 50);
  await once(
    child.once("exit", () => clearInterval(timer)),
    "close",
  );
  return { out, peakMb };
}

/** Runs a task of one round, and gives a file of its ledger with the harness's peak memory. */
async function task(agent: object, run: string, file: string) {
  const dir = mkdtempSync(join(root, "project-"));
  const git = (...args: string[]) =>
    String(
      execFileSync("git", ["-c", "user.name=a", "-c", "user.email=a@example.invalid", ...args], { cwd: dir, env }),
    );
  const evaluation = {
    edit: ["value.txt"],
    run: `${run}; echo loss: 1`,
    metric: "loss",
    direction: "minimize",
    noise: "none",
  };
  mkdirSync(join(dir, ".github"));
  writeFileSync(
    join(dir, ".github/loopwright.yml"),
    stringify({ agent, evaluations: { default: evaluation }, sandbox: { hosts: [plain, secure] } }),
  );
  for (const args of [
    ["init", "-qb", "main"],
    ["add", "."],
    ["commit", "-qm", "Start"],
  ])
    git(...args);
  const { peakMb } = await output([process.execPath, BUNDLE, "run", "--goal", "Lower the loss", "--rounds", "1"], dir);
  return { out: git("show", `loopwright/ledger/local-1:run-sets/${file}`), peakMb };
}

try {
  const timesIn = ({ out }) => /ms ([\d.]+) ([\d.]+)/.exec(out).slice(1).map(Number);
  const direct = timesIn(await output(["claude"]));
  const gated = timesIn(await task({ driver: "claude" }, "true", "run-001/agent.log"));
  console.table(
    ["median", "95th percentile"].map((name, at) => ({
      "a model call": name,
      "direct ms": direct[at].toFixed(1),
      "gateway ms": gated[at].toFixed(1),
      "added ms": (gated[at] - direct[at]).toFixed(1),
    })),
  );

  const rows = [];
  for (const [url, megabytes] of [
    [`https://${secure}`, 100],
    [`https://${secure}`, 1000],
    [`http://${plain}`, 1000],
  ]) {
    // Without --noproxy, curl would take the named port and not the proxy, which is what public hosts go through.
    const download = `for i in $(seq ${REPEATS}); do curl -fsS --noproxy '' -o /dev/null -w 'speed %{speed_download}\\n' ${url}/${megabytes}; done`;
    const speedOf = ({ out }) => median([...out.matchAll(/^speed (\d+)/gm)].map(([, speed]) => speed / 1e6));
    const alone = speedOf(await output(["sh", "-c", download]));
    const through = await task({ command: "true" }, download, "baseline/evaluation.log");
    rows.push({
      download: `${megabytes} MB, ${url.split(":")[0]}`,
      "direct MB/s": Math.round(alone),
      "gateway MB/s": Math.round(speedOf(through)),
      ratio: (speedOf(through) / alone).toFixed(2),
      "harness's peak MB": Math.round(through.peakMb),
    });
  }
  console.table(rows);
} finally {
  for (const server of servers) server.close().closeAllConnections();
  rmSync(root, { recursive: true, force: true });
}
