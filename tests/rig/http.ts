import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

// biome-ignore lint/suspicious/noExplicitAny: the rig passes other programs' JSON through and reads a few fields of it
export type Json = any;

export interface Incoming {
  method: string;
  url: URL;
  headers: IncomingMessage["headers"];
  body: Buffer;
}

/** A Buffer is sent as it is, any other body as JSON. */
export interface Reply {
  status: number;
  headers?: Record<string, string>;
  body?: Json;
}

export interface Listener {
  url: string;
  server: Server;
  close(): Promise<void>;
}

/** Serves on a free loopback port. A handler that returns nothing has taken over the response. */
export async function listen(
  handle: (request: Incoming, response: ServerResponse) => Promise<Reply | undefined> | Reply | undefined,
): Promise<Listener> {
  let url = "";
  const server = createServer(async (request, response) => {
    try {
      const { method = "GET", headers } = request;
      const body = await buffer(request);
      const reply = await handle(
        { method, headers, body, url: new URL(request.url?.startsWith("/") ? url + request.url : `${request.url}`) },
        response,
      );
      if (reply) send(response, reply);
    } catch (error) {
      if (response.headersSent) response.destroy();
      else send(response, { status: 500, body: { message: String(error) } });
    }
  });
  // Closing an idle connection races with its reuse by a client on a busy machine.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const close = () =>
    new Promise<void>((done) => {
      server.close(() => done());
      server.closeAllConnections();
    });
  return { url, server, close };
}

function send(response: ServerResponse, { status, headers, body }: Reply): void {
  const isJson = body !== undefined && !Buffer.isBuffer(body);
  response.writeHead(status, { ...(isJson && { "content-type": "application/json; charset=utf-8" }), ...headers });
  response.end(isJson ? JSON.stringify(body) : body);
}

export async function freePort(): Promise<number> {
  const listener = await listen(() => ({ status: 404 }));
  await listener.close();
  return Number(new URL(listener.url).port);
}
