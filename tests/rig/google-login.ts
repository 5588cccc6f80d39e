import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { type Json, listen } from "./http.ts";

/**
 * What Gemini CLI talks to when it is signed in with an account. The address at which it checks its token cannot be
 * set, so this is a proxy on loopback that answers every request itself. Returns the variables that lead there.
 */
export async function startGoogleLogin(dir: string, modelUrl: string): Promise<Record<string, string>> {
  const [key, cert] = [join(dir, "key.pem"), join(dir, "cert.pem")];
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=rig -addext subjectAltName=DNS:*.googleapis.com";
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "pipe" });

  const secure = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, async (incoming, response) => {
    if (incoming.url?.includes(":streamGenerateContent")) {
      response.writeHead(200, { "content-type": "text/event-stream" }).end(await generate(incoming, modelUrl));
      return;
    }
    const account = { currentTier: { id: "standard-tier" }, cloudaicompanionProject: "toy" };
    const body = incoming.url?.includes(":loadCodeAssist") ? account : { expires_in: 3600, scope: "" };
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  const proxy = await listen(() => ({ status: 404 }));
  proxy.server.on("connect", (_, socket) => {
    socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
    secure.emit("connection", socket);
  });
  onTestFinished(proxy.close);
  return { HTTPS_PROXY: proxy.url, NODE_EXTRA_CA_CERTS: cert };
}

/** An account's requests and replies are those of the Gemini API, each in an envelope. */
async function generate(incoming: IncomingMessage, modelUrl: string): Promise<string> {
  const { model, request }: Json = await json(incoming);
  const reply = await fetch(`${modelUrl}/v1beta/models/${model}:streamGenerateContent`, {
    method: "POST",
    headers: { authorization: incoming.headers.authorization ?? "" },
    body: JSON.stringify(request),
  });
  return (await reply.text()).replace(/^data: (.*)$/gm, 'data: {"response":$1}');
}
