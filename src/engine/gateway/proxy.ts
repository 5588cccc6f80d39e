import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { hostname } from "node:os";
import type { Duplex } from "node:stream";
import { messageOf } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { oneLine } from "../base/text/text.ts";
import { entryFor, isAddress, isLoopback, ruleOf, type Target, targetOf } from "../config/hosts.ts";
import type { Port } from "../sandbox/ports.ts";
import type { Variables } from "../sandbox/variables.ts";
import { pour } from "./dial.ts";
import { type Rules, ruleOn } from "./rules.ts";
import { endToEnd, type Uplink } from "./uplink.ts";

/** On a step's own loopback. It lies below the ports that the kernel hands out, and no common server takes it. */
export const PROXY_PORT = 28_731;
const MOST_REFUSED = 10;

class Refused extends Error {
  constructor(entry: string) {
    super(`Loopwright's sandbox refused ${entry}`);
  }
}

/** One step's way out of its network: a web proxy, and a port of its own for each `host:port` that a person named. */
export class StepProxy {
  /** The hosts that it reached without their being named, and those that it was refused, as entries of a list. */
  readonly reached = new Set<string>();
  readonly refused = new Set<string>();
  /** Whether it got through to any host. */
  hasConnected = false;
  readonly #server = createServer({ requestTimeout: 0 });

  constructor(
    private readonly rules: Rules,
    private readonly uplink: Uplink,
  ) {
    this.#server.on("connect", (request, client, head) => void this.#tunnel(request, client, head));
    this.#server.on("request", (request) => void this.#forward(request));
  }

  get variables(): Variables {
    const url = `http://127.0.0.1:${PROXY_PORT}`;
    // A port under 1024 cannot be opened on the step's loopback, so a name that has one must go through the proxy.
    const low = this.rules.named.flatMap((entry) => ruleOf(entry) ?? []).filter(({ port }) => (port ?? 1024) < 1024);
    const own = ["localhost", "127.0.0.1", "0.0.0.0", "::1", hostname()];
    const direct = own.filter((name) => !low.some(({ host }) => host === name)).join(",");
    const both = (name: string, value: string) => ({ [name]: value, [name.toUpperCase()]: value });
    return {
      ...both("http_proxy", url),
      ...both("https_proxy", url),
      ...both("no_proxy", direct),
      NODE_USE_ENV_PROXY: "1",
    };
  }

  /** A named port also serves programs that know nothing of proxies, such as a database's client. */
  get ports(): Port[] {
    const targets = this.rules.named.flatMap((entry): Target[] => {
      const { host = "*", port = null } = ruleOf(entry) ?? {};
      return port === null || host.startsWith("*") || (isAddress(host) && !isLoopback(host)) ? [] : [{ host, port }];
    });
    const names = [...new Set(targets.map(({ host }) => host))];
    const named = targets.map((target): Port => {
      const isHere = isLoopback(target.host) || target.host === hostname().toLowerCase();
      return {
        address: isHere ? "127.0.0.1" : `127.0.2.${names.indexOf(target.host) + 1}`,
        port: target.port,
        ...(!isHere && { name: target.host }),
        accept: (client) => void this.#join(client, target, null, "").catch(() => client.resetAndDestroy()),
      };
    });
    const accept = (socket: Socket) => void this.#server.emit("connection", socket);
    return [{ address: "127.0.0.1", port: PROXY_PORT, accept }, ...named];
  }

  close(): void {
    this.uplink.close();
  }

  async #admit(target: Target, proxy: URL | null): Promise<{ addresses: string[]; note(): void }> {
    const ruling = await ruleOn(target, this.rules, this.uplink, proxy);
    if (ruling.kind === "refused") {
      if (this.refused.size < MOST_REFUSED) this.refused.add(ruling.entry);
      throw new Refused(ruling.entry);
    }
    const note = () => {
      this.hasConnected = true;
      if (!ruling.isNamed && this.reached.size < LIMITS.hosts) this.reached.add(entryFor(target));
    };
    return { addresses: ruling.addresses, note };
  }

  async #tunnel({ url = "" }: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
    client.on("error", () => {}).unshift(head);
    try {
      const { host = "*", port = null } = ruleOf(url) ?? {};
      if (port === null || host.startsWith("*")) throw new Error("That is no host and port");
      const proxy = this.uplink.proxyFor({ host, port }, port === 80 ? "http" : "https");
      await this.#join(client, { host, port }, proxy, "HTTP/1.1 200 Connection established\r\n\r\n");
    } catch (error) {
      client.end(answerTo(error));
    }
  }

  async #join(client: Duplex, target: Target, proxy: URL | null, greeting: string): Promise<void> {
    const { addresses, note } = await this.#admit(target, proxy);
    const server = await this.uplink.connect(target, proxy, addresses);
    note();
    // One side may have said all that it has to, and still wait for the answer.
    server.allowHalfOpen = true;
    client.write(greeting);
    client.pipe(server);
    pour(server, client);
  }

  /** Only the request is parsed, since it says where it goes. The answer is passed on as it comes, and ends the connection. */
  async #forward(request: IncomingMessage): Promise<void> {
    const client = request.socket;
    try {
      const url = new URL(request.url ?? "");
      if (!/^https?:$/.test(url.protocol) || !ruleOf(url.host) || url.host.startsWith("*"))
        throw new Error("That is no web address");
      const target = targetOf(url);
      const proxy = this.uplink.proxyFor(target, url.protocol === "https:" ? "https" : "http");
      const { addresses, note } = await this.#admit(target, proxy);
      const headers = { ...endToEnd(request), connection: "close" };
      const onward = this.uplink.request(url, { method: request.method ?? "GET", headers, addresses });
      const [server] = await once(request.pipe(onward.on("error", () => {})), "socket");
      note();
      pour(server, client);
    } catch (error) {
      client.end(answerTo(error));
    }
  }
}

/** Many clients show nothing of a proxy's answer but its first line. */
function answerTo(error: unknown): string {
  const reason = oneLine(messageOf(error) || String(Object(error).code), 300).replace(/[^ -~]/g, "?");
  const head = `HTTP/1.1 ${error instanceof Refused ? 403 : 502} ${reason}\r\nConnection: close`;
  return `${head}\r\nContent-Length: ${reason.length + 1}\r\n\r\n${reason}\n`;
}
