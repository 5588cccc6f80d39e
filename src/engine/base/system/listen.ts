import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { InputError, messageOf } from "../errors.ts";

/** Returns the server's address. Port 0 takes any free one. `flags` are those by which the person can choose another. */
export async function listen(server: Server, host: string, port: number, flags = "--port or --host"): Promise<string> {
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    throw new InputError(`Cannot listen on ${host}:${port} (${messageOf(error)}). Choose another ${flags}.`);
  });
  return `http://${host.includes(":") ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
}
