// What steps can reach over the network. Every host is the rig's own, on loopback.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../rig/http.ts";
import { startInternet } from "../rig/internet.ts";
import { tools } from "../rig/tools.ts";
import { byRound, makeProject, scratchDir, toyConfig, writeFiles } from "../support/project.ts";

const text = (body: string) => () => ({ status: 200, body: Buffer.from(body) });
const report = (project, folder = "run-001") => project.ledger(`run-sets/${folder}/report.md`).replaceAll("\\", "");
const writing = (script: string) => `cat > train.sh <<'END'\n${script}\nEND`;
const SCRIPTED = { edit: ["train.sh"], run: "sh -e train.sh", score: "sh eval.sh" };

async function listener() {
  const seen = [];
  const server = await listen(({ url }) => {
    seen.push(url.pathname);
    return { status: 200, body: Buffer.from("4") };
  });
  onTestFinished(server.close);
  return { seen, url: server.url, port: Number(new URL(server.url).port) };
}

async function online(config, sites, login?: string) {
  const project = makeProject(config);
  const internet = await startInternet(sites, login);
  Object.assign(project.env, internet.env);
  return { project, internet };
}

test("candidates get the hosts that setup and the baseline used, and a refusal reaches the report and the next brief", async () => {
  const fetching = (host: string) => `curl -fsS https://${host}/data > /tmp/data; cp /tmp/data /tmp/value`;
  const { project, internet } = await online(
    {
      setup: "curl -fsS http://packages.example.org/ > built.txt",
      agent: byRound(
        writing(fetching("elsewhere.example.org")),
        writing(fetching("packages.example.org")),
        writing(fetching("named.example.org")),
      ),
      stuck: { repairs: 0 },
      sandbox: { hosts: ["named.example.org"] },
      evaluation: SCRIPTED,
      files: { "train.sh": fetching("data.example.org"), "eval.sh": 'echo "loss: $(cat /tmp/value)"' },
    },
    {
      "data.example.org": text("10"),
      "packages.example.org": text("8"),
      "named.example.org": text("6"),
      "elsewhere.example.org": text("1"),
    },
    "writer:proxy-password",
  );
  const task = await project.run(3);

  expect(task.rounds, task.out).toMatchObject([{ verdict: "crashed" }, { metric: 8 }, { metric: 6 }]);
  expect(task.claim.confirmed).toBe(true);
  expect(internet.tunnels.join()).not.toContain("elsewhere");
  expect(report(project, "baseline")).toMatch(
    /used `data.example.org`, `packages.example.org`.*allows `named.example.org`/,
  );
  const line = "sandbox: { hosts: [elsewhere.example.org] }";
  for (const place of [task.out, report(project), project.ledger("run-sets/run-002/brief.md")])
    expect(place).toContain(line);

  // A second task finds setup's work in the cache, and still knows its host.
  await project.run(1);
  expect(project.ledger("run-sets/baseline/report.md", "local-2")).toContain("packages.example.org");
});

test("an agent reaches agent.hosts and nothing else, by any way, and never learns the proxy's password", async () => {
  const local = await listener();
  const tries = [
    "curl -s https://api.example.org/",
    "curl -s https://data.example.org/",
    `curl -s ${local.url}/direct`,
    `curl -s --noproxy '' ${local.url}/proxied`,
    "env | grep -c 'proxy-passwor[d]'",
  ];
  const agent = {
    command: `${tries.map((it) => `echo "[$(${it})]"`).join("; ")}; echo 5 > value.txt`,
    hosts: "api.example.org",
  };
  const { project, internet } = await online(
    { agent, evaluation: { run: "curl -fs https://data.example.org/ >&2 && sh eval.sh" } },
    { "api.example.org": text("model"), "data.example.org": text("data") },
    "writer:proxy-password",
  );
  const task = await project.run(1);

  expect(task.verdicts, task.out).toEqual(["kept"]);
  const refused = `[Loopwright's sandbox refused 127.0.0.1:${local.port}]`;
  const lines = project.ledger("run-sets/run-001/agent.log").trim().split("\n");
  expect(lines).toEqual(["[model]", "[]", "[]", refused, "[0]"]);
  expect(local.seen).toEqual([]);
  expect(internet.seen).toContain("api.example.org /");
  expect(report(project)).toContain(`agent: { hosts: [data.example.org, "127.0.0.1:${local.port}"] }`);
});

test("an agent's change to setup gets no public network", async () => {
  const { project, internet } = await online(
    {
      setup: "sh fetch.sh",
      agent: "echo 'curl -fsS https://elsewhere.example.org/ > built.txt' > fetch.sh",
      stuck: { repairs: 0 },
      evaluation: { edit: ["fetch.sh"] },
      files: { "fetch.sh": "curl -fsS https://packages.example.org/ > built.txt" },
    },
    { "packages.example.org": text("1"), "elsewhere.example.org": text("1") },
  );
  const task = await project.run(1);
  expect(task.verdicts, task.out).toEqual(["crashed"]);
  expect(internet.seen).toEqual(["packages.example.org /"]);
});

test("a person's push on top of a keep does not open the network to the agent's code", async () => {
  const { project, internet } = await online(
    {
      agent: writing("curl -s https://elsewhere.example.org/ || true; echo 5 > /tmp/value"),
      evaluation: SCRIPTED,
      files: { "train.sh": "echo 10 > /tmp/value", "eval.sh": 'echo "loss: $(cat /tmp/value)"' },
    },
    { "elsewhere.example.org": text("1") },
  );
  const task = await project.run(1);
  project.git("checkout", "--quiet", task.branch);
  project.commit({ "notes.txt": "Mine" });
  project.git("checkout", "--quiet", "trunk");
  const { out } = await project.cli("resume", "--rounds", "2");
  expect(out).toContain("was refused elsewhere.example.org");
  expect(internet.tunnels).toEqual([]);
});

test("the holdout's scorer reaches the host that its code names, and a candidate does not", async () => {
  const { project, internet } = await online(
    {
      agent: writing("curl -s https://held.example.org/early || true; echo 5 > /tmp/value"),
      evaluation: { ...SCRIPTED, holdout: { score: "sh held.sh" } },
      files: {
        "train.sh": "echo 10 > /tmp/value",
        "eval.sh": 'echo "loss: $(cat /tmp/value)"',
        "held.sh": "curl -fs https://held.example.org/labels && sh eval.sh",
      },
    },
    { "held.example.org": text("") },
  );
  const task = await project.run(1);
  expect(internet.seen, task.out).toEqual(["held.example.org /labels", "held.example.org /labels"]);
});

test("a port of this machine stops the baseline with its line, and is reached once named, also without a proxy", async () => {
  const local = await listener();
  const echo = createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket));
  await once(echo.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void echo.close());
  const { port } = echo.address();
  const client = `import socket, urllib.request
s = socket.create_connection(("localhost", ${port})); s.sendall(b"1"); s.shutdown(socket.SHUT_WR)
print("loss:", s.makefile().read() + urllib.request.urlopen("http://localhost:${local.port}/metrics").read().decode())`;
  const evaluation = { run: `curl -sS ${local.url}/ping >&2 && python3 client.py` };
  const config = { agent: "echo started >&2", evaluation, files: { "client.py": client } };

  const blocked = await makeProject(config).run(1);
  expect(blocked, blocked.out).toMatchObject({ state: "blocked", rounds: [] });
  expect(blocked.fix).toContain(`sandbox: { hosts: ["localhost:${local.port}", "localhost:${port}"] }`);
  expect(local.seen).toEqual([]);

  const named = await makeProject({
    ...config,
    sandbox: { hosts: [`localhost:${local.port}`, `localhost:${port}`] },
  }).run(1);
  expect(named.baseline, named.out).toBe(14);
  const open = await makeProject({ ...config, sandbox: { network: true } }).run(1);
  expect(open.baseline, open.out).toBe(14);
});

test("a run that goes on without its tracker is told of, though it prints nothing of the port", async () => {
  const { port } = await listener();
  const project = makeProject({
    evaluation: { run: "curl -s $(cut -d' ' -f2 conf.yaml); sh eval.sh" },
    files: { "conf.yaml": `tracking_uri: http://localhost:${port}\n` },
  });
  const task = await project.run(1);
  expect(task.baseline, task.out).toBe(10);
  expect(report(project, "baseline")).toContain(`sandbox: { hosts: ["localhost:${port}"] }`);
  // The agent tried no port, so nothing was kept from it.
  expect(task.out).not.toContain("The agent was refused");
});

test("a command agent that cannot reach its model blocks at once, with the line", async () => {
  const { project } = await online({ agent: "curl -fsS https://api.example.org/v1" }, { "api.example.org": text("") });
  const task = await project.run(3);
  expect(task, task.out).toMatchObject({ state: "blocked", failure: "cut-off", rounds: [] });
  expect(task.fix).toContain("agent: { hosts: [api.example.org] }");
});

test("a task that began with an open network stops before its agent, when the network is closed", async () => {
  const config = {
    agent: "echo $((9 - LOOPWRIGHT_ROUND)) > value.txt",
    evaluation: { run: "curl -fsS https://data.example.org/ && sh eval.sh" },
  };
  const { project } = await online({ ...config, sandbox: { network: true } }, { "data.example.org": text("") });
  expect((await project.run(1)).verdicts).toEqual(["kept"]);
  project.commit({ ".github/loopwright.yml": toyConfig(config) });
  const { out } = await project.cli("resume", "--rounds", "2");
  const task = await project.status();
  expect(task, out).toMatchObject({ state: "blocked", fix: expect.stringContaining("hosts: [data.example.org]") });
  expect(task.rounds).toHaveLength(1);
});

test("pip, npm and Hugging Face's client work with no setting, for the baseline and for a candidate", async () => {
  const dir = scratchDir();
  writeFiles(dir, {
    "wheel/toy.py": "VALUE = 1\n",
    "wheel/toy-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n",
    "wheel/toy-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "wheel/toy-1.0.dist-info/RECORD": "",
    "package/package.json": '{"name": "toy", "version": "1.0.0"}',
    "package/index.js": "module.exports = 1",
  });
  execFileSync("sh", ["-c", "tar czf toy.tgz package && cd wheel && python3 -m zipfile -c ../toy.whl *"], { cwd: dir });
  const weights = Buffer.alloc(3_000_000, 7);
  const etag = `"${createHash("sha256").update(weights).digest("hex")}"`;
  const file = (name: string) => ({ status: 200, body: readFileSync(join(dir, name)) });
  const dist = { tarball: "https://npm.example.org/toy.tgz" };
  const download = `from huggingface_hub import hf_hub_download
import os
print("loss:", int(open("value.txt").read()) + os.path.getsize(hf_hub_download("lab/toy", "model.bin")) - 3000000)`;
  const { project } = await online(
    {
      setup:
        "/usr/bin/python3 -m pip install -q --target vendor -i https://pip.example.org/simple toy && npm install --no-audit --fetch-retries 0 --cafile $SSL_CERT_FILE --no-update-notifier --registry https://npm.example.org toy",
      agent: "echo 5 > value.txt",
      evaluation: {
        run: "PYTHONPATH=vendor python -c 'import toy' && node -e 'require(\"toy\")' && python download.py",
      },
      files: { "download.py": download, "package.json": "{}" },
    },
    {
      "pip.example.org": () => ({
        status: 200,
        headers: { "content-type": "text/html" },
        body: Buffer.from('<a href="https://files.example.org/toy-1.0-py3-none-any.whl">toy</a>'),
      }),
      "files.example.org": () => file("toy.whl"),
      "npm.example.org": ({ url }) =>
        url.pathname.endsWith(".tgz")
          ? file("toy.tgz")
          : {
              status: 200,
              body: {
                name: "toy",
                "dist-tags": { latest: "1.0.0" },
                versions: { "1.0.0": { name: "toy", version: "1.0.0", dist } },
              },
            },
      "huggingface.co": () => ({
        status: 302,
        headers: {
          location: "https://cdn.example.org/blob",
          "x-repo-commit": "a".repeat(40),
          "x-linked-etag": etag,
          "x-linked-size": `${weights.length}`,
        },
      }),
      "cdn.example.org": () => ({ status: 200, body: weights }),
    },
  );
  project.env.PATH = `${tools.mlBin}:${project.env.PATH}`;
  const task = await project.run(1);

  expect(task, task.out).toMatchObject({ baseline: 10, verdicts: ["kept"] });
  expect(report(project, "baseline")).toContain(
    "`cdn.example.org`, `files.example.org`, `huggingface.co`, `npm.example.org`, `pip.example.org`",
  );
});

test("two torchruns hold the same port side by side, each with a data loader's workers", async () => {
  const meeting = scratchDir();
  const train = `import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
open("${meeting}/" + os.environ["NAME"], "w").close()
while len(os.listdir("${meeting}")) < 2: time.sleep(0.1)
total = sum(batch.sum() for batch in torch.utils.data.DataLoader(torch.ones(8), batch_size=2, num_workers=2))
dist.all_reduce(total)
print("loss:", int(total) + int(os.environ["MASTER_PORT"]))`;
  const started = ["a", "b"].map(async (NAME) => {
    const evaluation = {
      run: "torchrun --nproc-per-node 1 --master-port 29500 train.py",
      vars: { NAME },
      timeout: "3m",
    };
    const project = makeProject({ evaluation, sandbox: { write: [meeting] }, files: { "train.py": train } });
    project.env.PATH = `${tools.mlBin}:${project.env.PATH}`;
    return project.run(1);
  });
  for (const task of await Promise.all(started)) expect(task.baseline, task.out).toBe(29_508);
});
