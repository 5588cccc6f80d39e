// Connections that can carry a large download quickly, in flat memory.
import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import type { Duplex } from "node:stream";

/** Node's own quarter of a second gives up on an address that is merely far away. */
const ATTEMPT_MS = 2000;
const BUFFER_BYTES = 2 ** 20;

/** Takes bytes that are valid only until the socket reads again. False pauses the socket. */
type Sink = (bytes: Buffer) => boolean;
const sinks = new WeakMap<Socket, Sink>();

/** Connects to one of exactly these addresses. `signal` ends the connection, whenever it aborts. */
export async function dial(addresses: string[], port: number, signal: AbortSignal): Promise<Socket> {
  const found = addresses.map((address) => ({ address, family: isIP(address) }));
  const buffer = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  const socket: Socket = connect({
    host: "resolved",
    port,
    lookup: (_name, _options, answer) => setImmediate(answer, null, found),
    autoSelectFamily: true,
    autoSelectFamilyAttemptTimeout: ATTEMPT_MS,
    noDelay: true,
    signal,
    // A stream allocates for every 64 KB that it reads, which halves what a download gets.
    onread: { buffer, callback: (length) => sinks.get(socket)?.(buffer.subarray(0, length)) ?? false },
  });
  sinks.set(socket, (bytes) => socket.push(Buffer.from(bytes)));
  await once(
    socket.on("error", () => {}),
    "connect",
  );
  return socket;
}

/** Sends on to `client` all that `server` says from now on. When either has gone, so does the other. */
export function pour(server: Socket, client: Duplex): void {
  server.once("end", () => client.end());
  server.on("error", () => client.destroy());
  server.once("close", () => client.end(() => client.destroy()));
  client.once("close", () => server.destroySoon());
  if (client.destroyed) server.destroy();
  if (!sinks.has(server)) {
    server.pipe(client, { end: false });
    return;
  }
  for (let early = server.read(); early !== null; early = server.read()) client.write(early);
  sinks.set(server, (bytes) => {
    let isPaused = false;
    client.write(bytes, () => isPaused && server.resume());
    isPaused = client.writableLength > 0;
    return !isPaused;
  });
  server.resume();
}
