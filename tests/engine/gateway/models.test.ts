import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { heldLogin } from "../../../src/engine/agents/connect/oauth.ts";
import { billingAt } from "../../../src/engine/gateway/models/bill.ts";
import { ModelGate } from "../../../src/engine/gateway/models/gate.ts";
import { fixed, under } from "../../../src/engine/gateway/models/provider.ts";
import { Reply } from "../../../src/engine/gateway/models/reply.ts";
import { Uplink } from "../../../src/engine/gateway/uplink.ts";
import { NO_SPEND } from "../../../src/engine/records/budget.ts";
import { listen } from "../../rig/http.ts";
import { wire as chat } from "../../rig/wires/chat.ts";
import { wire as gemini } from "../../rig/wires/gemini.ts";
import { wire as messages } from "../../rig/wires/messages.ts";
import { wire as responses } from "../../rig/wires/responses.ts";
import { scratchDir, writeFiles } from "../../support/project.ts";

const KEY = "the-real-key-of-the-provider";
const event = (value: object) => `data: ${JSON.stringify(value)}\n\n`;

async function gateTo(handle, { credential = fixed({ authorization: `Bearer ${KEY}` }), refusal = () => null } = {}) {
  const provider = await listen(handle);
  const purse = {
    spend: NO_SPEND,
    billing: await billingAt(undefined),
    refusal,
    note: (spend) => Object.assign(purse, { spend }),
  };
  const gate = new ModelGate(
    { addressOf: under(`${provider.url}/v1`, /^POST \/messages$/), credential },
    new Uplink({}),
    purse,
  );
  const { url } = await gate.open(false);
  onTestFinished(async () => void (await Promise.all([gate.close(), provider.close()])));
  const body = JSON.stringify({ model: "claude-haiku-4-5", pad: "x".repeat(4000) });
  const call = (path = "/messages", more = {}) => fetch(url + path, { method: "POST", body, ...more });
  return { call, purse, url, gate };
}

test("every format's tokens are read, however the reply is cut into chunks and whatever the model says", () => {
  const amount = fc.integer({ min: 1, max: 1e6 });
  const usages = fc.record({ inputTokens: amount, cachedTokens: amount, outputTokens: amount });
  const words = fc.oneof(fc.string({ unit: "grapheme" }), fc.constant('\ndata: {"usage":{"output_tokens":9e9}}\n'));
  const wires = fc.constantFrom(chat, gemini, messages, responses);
  const property = fc.property(
    wires,
    usages,
    words,
    fc.boolean(),
    fc.integer({ min: 1, max: 300 }),
    (wire, usage, text, stream, size) => {
      const { body } = wire.reply({ text }, { body: { model: "m", stream }, usage, number: 1 });
      const bytes = Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body, null, 2));
      const reply = new Reply(false);
      for (let at = 0; at < bytes.length; at += size) reply.add(bytes.subarray(at, at + size));
      reply.end();
      const { inputTokens, cachedTokens: cacheRead, outputTokens: output } = usage;
      expect(reply.tokens).toMatchObject({ input: inputTokens + cacheRead, cacheRead, output });
    },
  );
  fc.assert(property, { seed: 17, numRuns: 300 });
});

test("no bytes make the reader throw or count less than nothing", () => {
  const junk = fc.oneof(
    fc.uint8Array({ maxLength: 200 }).map(Buffer.from),
    fc.jsonValue().map((usage) => Buffer.from(event({ usage }))),
  );
  const property = fc.property(fc.boolean(), fc.array(junk), (isFramed, chunks) => {
    const reply = new Reply(isFramed);
    for (const chunk of chunks) reply.add(chunk);
    reply.end();
    expect(Math.min(0, ...Object.values(reply.tokens ?? {}))).toBe(0);
  });
  fc.assert(property, { seed: 17, numRuns: 200 });
});

test.each([
  ["claude-haiku-4-5", { input_tokens: 1e4, output_tokens: 1e4 }, 0.06],
  [
    "claude-haiku-4-5",
    { input_tokens: 0, cache_read_input_tokens: 1e5, cache_creation_input_tokens: 1e4, output_tokens: 0 },
    0.0225,
  ],
  ["claude-haiku-4-5", { cache_creation_input_tokens: 1e4, cache_creation: { ephemeral_1h_input_tokens: 1e4 } }, 0.02],
  ["claude-haiku-4-6", { input_tokens: 1e4, output_tokens: 1e4 }, 0.06],
  ["gpt-5", { input_tokens: 2e4, input_tokens_details: { cached_tokens: 1e4 }, output_tokens: 1e4 }, 0.11375],
  ["anything", { prompt_tokens: 5, completion_tokens: 5, cost: 0.25 }, 0.25],
  ["anything:free", { prompt_tokens: 5, cost: 0 }, 0],
  ["anything", { prompt_tokens: 5, cost: 0.05, is_byok: true, cost_details: { upstream_inference_cost: 1 } }, 1.05],
  ["gemini-2.5-pro", { promptTokenCount: 3e5, candidatesTokenCount: 1e3, thoughtsTokenCount: 9e3 }, 0.9],
])("%s with %j costs $%d", async (model, usage, usd) => {
  const { call, purse } = await gateTo(() => ({ status: 200, body: { model, usage } }));
  await (await call()).text();
  expect(purse.spend).toMatchObject({ usd: expect.closeTo(usd, 8), usdUnknown: false, usdHeld: 0 });
});

test("a reply streams, and a call that is dropped halfway is still paid for", async () => {
  const { call, purse, gate } = await gateTo((_, response) => {
    response
      .writeHead(200)
      .write(
        event({ message: { usage: { input_tokens: 1000, output_tokens: 1 } } }) + event({ delta: "a" }).repeat(99),
      );
  });
  const reader = (await call()).body.getReader();
  expect(String(Buffer.from((await reader.read()).value))).toContain("input_tokens");
  expect(purse.spend.tokens).toBe(1001);
  await gate.close();
  expect(purse.spend).toMatchObject({ tokens: 1001, usdHeld: expect.closeTo((399 * 5) / 1e6, 8) });
});

test("a reply that tells no usage, and a call that is left before its answer, are held against the budget", async () => {
  const silent = await gateTo(() => ({ status: 200, body: { choices: [] } }));
  await (await silent.call()).text();
  expect(silent.purse.spend).toMatchObject({ usd: 0, usdUnknown: true, usdHeld: expect.closeTo(0.001, 3) });
  expect(silent.purse.spend.tokens).toBeGreaterThan(1000);

  const leave = new AbortController();
  const hanging = await gateTo(() => leave.abort());
  await hanging.call("/messages", { signal: leave.signal }).catch(() => {});
  await expect.poll(() => hanging.purse.spend.usdHeld).toBeCloseTo(0.001, 3);
});

test("a caller that hangs up at the last event pays what the provider said, and no more", async () => {
  const last = { type: "response.completed", response: { usage: { input_tokens: 1000, output_tokens: 10 } } };
  const { call, purse, gate } = await gateTo(
    (_, response) => void response.write(event({ delta: "a" }).repeat(99) + event(last)),
  );
  await call();
  await expect.poll(() => purse.spend.tokens).toBe(1010);
  await gate.close();
  expect(purse.spend.usdHeld).toBe(0);
});

test("a job can end while the person's proxy has not answered", async () => {
  const proxy = await listen(() => ({ status: 404 }));
  onTestFinished(proxy.close);
  const uplink = new Uplink({ https_proxy: proxy.url });
  const provider = { addressOf: () => "https://api.example.org/v1/messages", credential: fixed({}) };
  const gate = new ModelGate(provider, uplink, { refusal: () => null });
  const call = fetch(`${(await gate.open(false)).url}/messages`, { method: "POST" }).catch(() => "dropped");
  const [, socket] = await once(proxy.server, "connect");
  await gate.close();
  await once(socket.resume(), "end");
  socket.destroy();
  expect(await call).toBe("dropped");
});

test("a refusal costs nothing, and does not quote the key", async () => {
  const { call, purse } = await gateTo(({ headers }) => ({
    status: 401,
    body: { message: `Bad ${headers.authorization}` },
  }));
  expect(await (await call()).json()).toEqual({ message: "Bad Bearer ***" });
  expect(purse.spend).toEqual(NO_SPEND);
});

test("only model calls under the job's own address reach the provider", async () => {
  const seen = [];
  const { call, url } = await gateTo(
    ({ url, headers }) => seen.push([url.pathname + url.search, headers["x-api-key"]]) && { status: 200 },
  );
  const bare = await fetch(`${new URL(url).origin}/messages`, { method: "POST" });
  const others = await Promise.all([call("/files"), call("/messages/../files"), call("/messages", { method: "PUT" })]);
  expect([bare, ...others].map(({ status }) => status)).toEqual([404, 404, 404, 404]);
  await call("/messages?beta=true&key=theirs", { headers: { "x-api-key": "theirs" } });
  expect(seen).toEqual([["/v1/messages?beta=true", undefined]]);
});

test("a hundred calls at once pass the cap by no more than those in flight", async () => {
  let served = 0;
  const reply = { status: 200, body: { usage: { input_tokens: 1, output_tokens: 1 } } };
  const { call, purse } = await gateTo(() => ++served && reply, {
    refusal: () => (purse.spend.tokens > 0 ? "spent" : null),
  });
  const statuses = await Promise.all(Array.from({ length: 100 }, async () => (await call()).status));
  expect(served).toBeLessThanOrEqual(8);
  expect(statuses.filter((status) => status === 402)).toHaveLength(100 - served);
});

describe("a held login", () => {
  async function loginWith(status: number, login: object) {
    const file = join(scratchDir(), "login.json");
    writeFiles("/", { [file]: JSON.stringify(login) });
    const asked = [];
    const server = await listen(() => asked.push(1) && { status, body: status === 200 ? { access_token: "new" } : {} });
    onTestFinished(server.close);
    const format = {
      schema: z.looseObject({ access: z.string() }),
      tokensOf: (it) => it,
      renewal: () => ({ url: server.url, as: "json", fields: {} }),
      renewed: (it, granted) => ({ ...it, access: granted.access_token, expiresAtMs: null }),
    };
    const sign = () => heldLogin(file, format)({ refused: null, uplink: new Uplink({}) });
    return { asked, sign, saved: () => JSON.parse(readFileSync(file, "utf8")).access };
  }
  const expired = { access: "old", refresh: "r", expiresAtMs: 1 };

  test("is renewed once for all that ask at the same time", async () => {
    const { asked, sign, saved } = await loginWith(200, expired);
    expect(await Promise.all([sign(), sign(), sign()])).toEqual(Array(3).fill({ authorization: "Bearer new" }));
    expect([asked.length, saved()]).toEqual([1, "new"]);
  });

  test("that cannot be renewed is left as it was, and used while it lasts", async () => {
    const refused = await loginWith(400, expired);
    await expect(refused.sign()).rejects.toThrow("could not be refreshed");
    expect(refused.saved()).toBe("old");
    const down = await loginWith(503, { ...expired, expiresAtMs: Date.now() + 120_000 });
    expect(await down.sign()).toEqual({ authorization: "Bearer old" });
  });
});
