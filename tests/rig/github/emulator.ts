import { randomUUID } from "node:crypto";
import { createEmulator } from "emulate";
import { freePort, type Json, type Reply } from "../http.ts";
import { OWNER, type Repository } from "./repository.ts";
import { type Call, Refusal, timestamp } from "./route.ts";
import { ACTIONS_APP, botLogin, INSTALLATION_ID, OTHER_APP, OUR_APP, PEOPLE, type Permissions } from "./tokens.ts";

/** The store of issues, comments, pull requests and the app. Its errors are thrown as refusals. */
export interface Emulator {
  /** Passes a request on, as its sender. */
  forward(call: Call): Promise<Reply>;
  get(path: string): Promise<Json>;
  /** Every page of a list. */
  all(path: string, query?: URLSearchParams | Record<string, string>): Promise<Json[]>;
  close(): Promise<void>;
}

interface Options {
  url: string;
  apiUrl: string;
  repository: Repository;
  appKey: string;
  appPermissions: Permissions;
}

export async function startEmulator({ url, apiUrl, repository, appKey, appPermissions }: Options): Promise<Emulator> {
  // To the emulator everyone is a user of a public repository. The front alone decides who may do what.
  const logins = [...Object.keys(PEOPLE), ...[ACTIONS_APP, OUR_APP, OTHER_APP].map(botLogin)];
  const port = await freePort();
  const emulator = await createEmulator({
    service: "github",
    hostname: "127.0.0.1",
    port,
    baseUrl: url,
    seed: {
      tokens: Object.fromEntries(logins.map((login) => [login, { login }])),
      github: {
        users: logins.map((login) => ({ login })),
        repos: [{ owner: OWNER, name: repository.name, default_branch: repository.defaultBranch }],
        apps: [
          {
            app_id: OUR_APP.id,
            slug: OUR_APP.slug,
            name: OUR_APP.name,
            private_key: appKey,
            permissions: appPermissions,
            installations: [{ installation_id: INSTALLATION_ID, account: OWNER }],
          },
        ],
      },
    },
  });

  /** Mends, in any reply, what the emulator has differently from GitHub. */
  function correct(key: string, value: Json): Json {
    if (typeof value === "string" && key.endsWith("_at")) return timestamp(new Date(value));
    if (typeof value === "string" && /url$|^href$/.test(key) && key !== "html_url") {
      return value.replace(new RegExp(`^${url}(?=/(repos|users|app|installation)/)`), apiUrl);
    }
    return value?.login?.endsWith?.("[bot]") ? { ...value, type: "Bot" } : value;
  }

  async function send(token: string, method: string, path: string, body?: Json): Promise<Reply> {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, {
      method,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json", connection: "close" },
      body: method === "GET" ? undefined : JSON.stringify(body ?? {}),
    });
    const text = await response.text();
    const parsed = text ? JSON.parse(text, correct) : undefined;
    if (!response.ok) throw new Refusal(response.status, parsed?.message, parsed?.errors);
    return { status: response.status, body: parsed };
  }

  // The emulator takes any token and counts each one's requests, so a new one keeps the rig's reads off its limit.
  const get = async (path: string) => (await send(randomUUID(), "GET", path)).body;

  return {
    get,
    forward: ({ caller, method, path, url, body }) =>
      send(caller.kind === "app" ? caller.jwt : caller.login, method, path + url.search, body),
    async all(path, query) {
      const items: Json[] = [];
      const search = new URLSearchParams(query);
      search.set("per_page", "100");
      for (let number = 1; items.length === (number - 1) * 100; number++) {
        search.set("page", String(number));
        items.push(...(await get(`${path}?${search}`)));
      }
      return items;
    },
    close: () => emulator.close(),
  };
}
