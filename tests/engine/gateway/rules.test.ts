// The resolver and the dialler are stubs, so nothing here is sent to any address.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { StepProxy } from "../../../src/engine/gateway/proxy.ts";
import { Uplink } from "../../../src/engine/gateway/uplink.ts";
import { listen } from "../../rig/http.ts";

const PUBLIC = "93.184.215.14";
const OWN = "198.51.100.7";
const NAMES = {
  "hub.example.org": [PUBLIC],
  "cdn.hub.example.org": [PUBLIC],
  "mixed.example.org": [PUBLIC, "10.0.0.5"],
  "tracker.example.org": ["10.0.0.5"],
  "here.example.org": ["127.0.0.1"],
  "own.example.org": [OWN],
  "meta.example.org": ["169.254.169.254"],
  "proxy.example.org": ["10.0.0.1"],
  localhost: ["::1", "127.0.0.1"],
};

/** Asks a step's proxy for `target`, and says what was looked up and what would have been dialled. */
async function attempt(rules, target: string, { env = {}, method = "CONNECT", names = NAMES } = {}) {
  const [looked, dialled] = [[], []];
  const network = {
    resolve: async (name) => (looked.push(name) && names[name]) || Promise.reject(new Error("no such name")),
    dial: async (addresses, port) => dialled.push(`${addresses}:${port}`) && Promise.reject(new Error("stub")),
    ownAddresses: () => [OWN],
  };
  const proxy = new StepProxy({ named: [], public: [], ...rules }, new Uplink(env, network));
  const server = createServer(proxy.ports[0].accept);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const path = method === "CONNECT" ? target : `http://${target}/`;
  const asked = request({ host: "127.0.0.1", port: server.address().port, method, path, agent: false }).end();
  const [answer] = await once(asked, method === "CONNECT" ? "connect" : "response");
  answer.socket?.destroy();
  return { status: answer.statusCode, refused: [...proxy.refused], looked, dialled };
}

describe.each(["CONNECT", "GET"])("%s", (method) => {
  test.each([
    ["127.0.0.1:8080", "127.0.0.1:8080"],
    ["localhost:80", "localhost:80"],
    ["2130706433:8080", "127.0.0.1:8080"],
    ["0x7f.1:8080", "127.0.0.1:8080"],
    ["0.0.0.0:8080", "0.0.0.0:8080"],
    ["[::1]:8080", "[::1]:8080"],
    ["[::ffff:127.0.0.1]:8080", "[::ffff:7f00:1]:8080"],
    ["[64:ff9b::10.0.0.5]:443", "[64:ff9b::a00:5]"],
    ["10.0.0.5:443", "10.0.0.5"],
    ["172.31.0.1:443", "172.31.0.1"],
    ["192.168.1.1:9000", "192.168.1.1:9000"],
    ["100.64.0.1:443", "100.64.0.1"],
    ["[fd12::1]:443", "[fd12::1]"],
    ["[fe80::1]:443", "[fe80::1]"],
    ["169.254.169.254:80", "169.254.169.254"],
    ["168.63.129.16:80", "168.63.129.16"],
    ["tracker.example.org:443", "tracker.example.org"],
    ["mixed.example.org:443", "mixed.example.org"],
    ["here.example.org:443", "here.example.org:443"],
    ["own.example.org:443", "own.example.org:443"],
    ["meta.example.org:80", "169.254.169.254"],
  ])("people's own code is refused %s, until %s is named", async (target, entry) => {
    expect(await attempt({ public: "any" }, target, { method })).toMatchObject({
      status: 403,
      refused: [entry],
      dialled: [],
    });
    const again = target.startsWith("meta") ? `${entry}:80` : target;
    expect((await attempt({ named: [entry] }, again, { method })).dialled).toHaveLength(1);
  });

  test("a public host is dialled at the address that was checked, and looked up once", async () => {
    for (const rules of [{ public: "any" }, { public: ["hub.example.org"] }, { named: ["*.example.org"] }])
      expect(await attempt(rules, "HUB.example.org.:443", { method })).toMatchObject({
        refused: [],
        looked: ["hub.example.org"],
        dialled: [`${PUBLIC}:443`],
      });
  });

  test.each([
    [{ public: ["hub.example.org"] }, "cdn.hub.example.org:443"],
    [{ public: ["hub.example.org"] }, "hub.example.org:22"],
    [{ named: ["*.hub.example.org"] }, "hub.example.org:443"],
    [{ named: ["*.hub.example.org"] }, "nothub.example.org:443"],
    [{ named: ["localhost:5000"] }, "localhost:5001"],
  ])("with %j, %s is refused without a look-up", async (rules, target) => {
    expect(await attempt(rules, target, { method })).toMatchObject({ status: 403, looked: [], dialled: [] });
  });

  test.each([
    [{ public: ["tracker.example.org"] }, "tracker.example.org:443"],
    [{ named: ["*.example.org"] }, "tracker.example.org:443"],
    [{ named: ["here.example.org"] }, "here.example.org:443"],
    [{ named: ["meta.example.org:80"] }, "meta.example.org:80"],
  ])("with %j, %s is refused for where it leads", async (rules, target) => {
    expect(await attempt(rules, target, { method })).toMatchObject({ status: 403, dialled: [] });
  });

  test.each([
    [{ ALL_PROXY: "proxy.example.org:3128" }, "only-there.example.org:443", ["10.0.0.1:3128"]],
    [{ all_proxy: "socks5h://proxy.example.org" }, "hub.example.org:443", ["10.0.0.1:1080"]],
    [
      { ALL_PROXY: "proxy.example.org:3128", no_proxy: "a.org, .example.org" },
      "hub.example.org:443",
      [`${PUBLIC}:443`],
    ],
    [{ ALL_PROXY: "proxy.example.org:3128", NO_PROXY: "93.184.0.0/16" }, `${PUBLIC}:443`, [`${PUBLIC}:443`]],
    [{ ALL_PROXY: "proxy.example.org:3128" }, "tracker.example.org:443", []],
    [{ ALL_PROXY: "proxy.example.org:3128" }, "metadata.google.internal:80", []],
    [{ ALL_PROXY: "proxy.example.org:3128" }, "intranet:80", []],
  ])("with the person's %j, %s dials %j", async (env, target, dialled) => {
    expect((await attempt({ public: "any" }, target, { method, env })).dialled).toEqual(dialled);
  });
});

test("a SOCKS proxy is given the name and carries the bytes", async () => {
  const asked = [];
  const socks = createServer((socket) => {
    socket.once("data", () => {
      socket.write(Buffer.from([5, 0]));
      socket.once("data", (bytes) => {
        asked.push(`${bytes.subarray(5, -2)}:${bytes.readUInt16BE(bytes.length - 2)}`);
        socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
        socket.pipe(socket);
      });
    });
  });
  await once(socks.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void socks.close());
  const uplink = new Uplink({ https_proxy: `socks5h://127.0.0.1:${socks.address().port}` });
  const target = { host: "hub.example.org", port: 443 };
  const socket = await uplink.connect(target, uplink.proxyFor(target, "https"));
  expect(String((await once(socket.end("hello"), "data"))[0])).toBe("hello");
  expect(asked).toEqual(["hub.example.org:443"]);
});

test.each(["CONNECT", "POST"])(
  "by %s, a large upload and its echo arrive whole at a reader that is slow",
  async (method) => {
    const origin = await listen(({ body }) => ({ status: 200, body }));
    const { host } = new URL(origin.url);
    const proxy = new StepProxy({ named: [host], public: [] }, new Uplink({}));
    const server = createServer({ allowHalfOpen: true }, proxy.ports[0].accept);
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close(() => origin.close()));
    const via = { host: "127.0.0.1", port: server.address().port, agent: false };
    const [, tunnel] = method === "CONNECT" ? await once(request({ ...via, method, path: host }).end(), "connect") : [];
    const sent = randomBytes(30e6);
    const asked = request({
      ...(tunnel ? { createConnection: () => tunnel } : { ...via, path: origin.url }),
      method: "POST",
    });
    const [answer] = await once(asked.end(sent), "response");
    const hash = createHash("sha256");
    let chunks = 0;
    for await (const chunk of answer) {
      hash.update(chunk);
      if (chunks++ % 40 === 0) await sleep(5);
    }
    expect(hash.digest("hex")).toBe(createHash("sha256").update(sent).digest("hex"));
  },
);

test("localhost goes through the proxy only if a port of it is named that a step cannot open", () => {
  const direct = (named) => new StepProxy({ named, public: [] }, new Uplink({})).variables.no_proxy.split(",");
  expect(direct(["localhost:5000"])).toContain("localhost");
  expect(direct(["localhost:80"])).not.toContain("localhost");
});
