// A step's own network has only loopback. Before its command starts, a helper inside it opens the ports that lead out,
// and hands the listening sockets to the harness. So nothing relays inside the sandbox, and the step cannot reach the
// harness in any other way.
import { Server, type Socket } from "node:net";
import { hostname } from "node:os";
import type { ChildProcess } from "../base/system/process.ts";

/** A port on a step's loopback, whose connections the harness takes. */
export interface Port {
  address: string;
  port: number;
  /** A host name that the step resolves to `address`. */
  name?: string;
  accept(socket: Socket): void;
}

const MOST_CONNECTIONS = 1024;

/**
 * A port that cannot be opened, as one under 1024 cannot, is left to the proxy. Node holds `disconnect` back while a
 * socket is unacknowledged, so the timer is what notices a harness that was killed then.
 */
const HELPER = `const net = require("node:net");
const open = ([host, port], index) => new Promise((done) => {
  const server = net.createServer().on("error", done);
  server.listen({ host, port }, () => process.send(index, server, done));
});
process.on("disconnect", () => process.exit());
setInterval(() => process.connected || process.exit(1), 1000);
Promise.all(JSON.parse(process.argv[1]).map(open)).then(() => process.send("open"));`;

/** The command is a child of the shell, since after an exec it would inherit the helper's CPU time and peak memory. */
const WRAPPER = `NODE_OPTIONS= NODE_EXTRA_CA_CERTS= NODE_USE_ENV_PROXY= "$1" -e "$2" "$3" </dev/null || exit
shift 3; unset NODE_CHANNEL_FD NODE_CHANNEL_SERIALIZATION_MODE; exec 4<&-; "$@"; exit`;

/** `argv` behind the helper, which expects Node's channel on descriptor 4. */
export function behindPorts(argv: string[], ports: Port[]): string[] {
  const wanted = JSON.stringify(ports.map(({ address, port }) => [address, port]));
  return ["/bin/sh", "-c", WRAPPER, "sh", process.execPath, HELPER, wanted, ...argv];
}

/** The step's /etc/hosts. Launchers such as torchrun look up the machine's own name, and need it to lead to loopback. */
export function hostsFile(ports: Port[]): string {
  const named = ports.flatMap(({ address, name }) => (name ? [`${address} ${name}\n`] : []));
  return [`127.0.0.1 localhost ${hostname()}\n::1 ip6-localhost ip6-loopback\n`, ...new Set(named)].join("");
}

/** The harness's end of a step's ports. The command starts when `child` is disconnected. */
export class OpenPorts {
  readonly opened: Promise<unknown>;
  readonly #servers: Server[] = [];
  readonly #sockets = new Set<Socket>();

  constructor(child: ChildProcess, ports: Port[]) {
    this.opened = new Promise((resolve) => {
      child.on("message", (message, server) => {
        const port = ports[Number(message)];
        if (port && server instanceof Server) this.#serve(server, port);
        else resolve(null);
      });
    });
  }

  close(): void {
    for (const server of this.#servers) server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #serve(server: Server, port: Port): void {
    this.#servers.push(server);
    server.maxConnections = MOST_CONNECTIONS;
    server.on("error", () => {});
    server.on("connection", (socket) => {
      this.#sockets.add(socket);
      socket.allowHalfOpen = true;
      socket.on("error", () => {}).once("close", () => this.#sockets.delete(socket));
      port.accept(socket.setNoDelay());
    });
  }
}
