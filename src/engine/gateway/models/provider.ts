import type { Uplink } from "../uplink.ts";

export type Headers = Record<string, string>;

/** Stands in the sandbox for every key and token. */
export const PLACEHOLDER = "loopwright-placeholder";
/** Where providers expect a key. What a step puts there is never passed on. */
export const KEY_HEADERS = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];

/** A call, as a credential needs to see it. */
export interface Unsigned {
  url: URL;
  method: string;
  body: Buffer;
  /** Those of KEY_HEADERS that the program had filled. */
  keyHeaders: string[];
  /** The `authorization` that the provider has just turned down, if this is the second try. */
  refused: string | null;
  uplink: Uplink;
}

/** The headers that sign a call. Throws a SignInError if only a person can help. */
export type Credential = (call: Unsigned) => Promise<Headers>;

export class SignInError extends Error {}

/** Where one agent's model calls go. */
export interface Provider {
  /** The address for a request such as `POST /v1/messages`. Null if that is no model call. */
  addressOf(method: string, path: string): string | null;
  credential: Credential;
}

/** Sends the requests that match `calls`, such as /^POST \/responses$/, to the same path under `base`. */
export const under =
  (base: string, calls: RegExp): Provider["addressOf"] =>
  (method, path) => {
    const [, root = "", query = ""] = /^([^?]*?)\/*(\?.*)?$/s.exec(base) ?? [];
    return calls.test(`${method} ${path}`) ? root + path + query : null;
  };

export const fixed =
  (headers: Headers): Credential =>
  async () =>
    headers;

export const bearer = (token: string | undefined): Headers => (token ? { authorization: `Bearer ${token}` } : {});

/** Those of `pairs` that have a value. */
export const headersOf = (pairs: (readonly [string, string | undefined])[]): Headers =>
  Object.fromEntries(pairs.flatMap(([name, value]) => (value ? [[name.toLowerCase(), value.trim()]] : [])));

export const withHeaders =
  (credential: Credential, headers: Headers): Credential =>
  async (call) => ({ ...(await credential(call)), ...headers });
