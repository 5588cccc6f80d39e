import { z } from "zod";
import { BlockedError } from "../../base/errors.ts";
import {
  bearer,
  type Credential,
  headersOf,
  PLACEHOLDER,
  type Provider,
  under,
  withHeaders,
} from "../../gateway/models/provider.ts";
import {
  addressIn,
  type Connection,
  checkedAddress,
  type Given,
  keyIn,
  loginIn,
  OPENCODE_FILES,
  settingsIn,
} from "./connection.ts";
import { loginAt } from "./oauth.ts";

const CALLS =
  /^POST \/(chat\/completions|responses|messages|models\/[\w.@-]+:(generateContent|streamGenerateContent))$/;
const CONTENT = "OPENCODE_CONFIG_CONTENT";

/** The addresses that OpenCode has built in, for the providers that most people use. Any other needs a `baseURL`. */
const ADDRESSES: Record<string, string> = {
  anthropic: "https://api.anthropic.com/v1",
  deepseek: "https://api.deepseek.com",
  google: "https://generativelanguage.googleapis.com/v1beta",
  groq: "https://api.groq.com/openai/v1",
  lmstudio: "http://127.0.0.1:1234/v1",
  mistral: "https://api.mistral.ai/v1",
  openai: "https://api.openai.com/v1",
  openrouter: "https://openrouter.ai/api/v1",
  xai: "https://api.x.ai/v1",
};
/** OpenCode's own services have one address for each format. */
const OWN_SERVICES: Record<string, string> = {
  opencode: "https://opencode.ai/inference",
  "opencode-go": "https://opencode.ai/inference/go",
};
/** With a subscription, OpenCode picks the address and renews the token by itself. */
const SUBSCRIPTION_HOSTS: Record<string, string[]> = {
  "github-copilot": ["*.githubcopilot.com"],
  openai: ["chatgpt.com", "auth.openai.com"],
};

const providerSchema = z.looseObject({
  api: z.string().optional(),
  env: z.array(z.string()).optional(),
  options: z
    .looseObject({
      baseURL: z.string().optional(),
      apiKey: z.string().optional(),
      headers: z.record(z.string(), z.string()).optional(),
    })
    .optional(),
});
const configSchema = z.looseObject({
  model: z.string().optional(),
  provider: z.record(z.string(), providerSchema).optional(),
});
const loginSchema = z.record(z.string(), z.object({ type: z.string(), key: z.string().optional() }));

export function connectOpenCode(given: Given): Connection {
  const { env, settings, files, key: place } = given;
  const content = settingsIn(env[CONTENT] ?? "", CONTENT, configSchema);
  const configs = [...OPENCODE_FILES.map((name) => settingsIn(files.get(name) ?? "", name, configSchema)), content];
  const used: string[] = [];
  const filled = (text: string) =>
    text.replace(/\{env:(\w+)\}/g, (_, name: string) => {
      used.push(name);
      return env[name] ?? "";
    });

  const inArgs = / (?:-m|--model)[ =](\S+)/.exec(` ${settings.args.join(" ")}`)?.[1];
  const model = filled(inArgs ?? settings.model ?? configs.findLast((config) => config.model)?.model ?? "");
  const [, id] = /^([\w.-]+)\/./.exec(model) ?? [];
  if (!id)
    throw new BlockedError({
      reason: `OpenCode has no model with its provider${model && ` ("${model}" names none)`}, and would pick one by itself.`,
      fix: `Name one, such as: ${place}: { model: anthropic/claude-sonnet-4-5 }.`,
    });
  // Without these, OpenCode turns to a free hosted model when the named one cannot be used, or for small jobs.
  const pinned = { model, small_model: model, enabled_providers: [id] };

  const entries = configs.map(({ provider }) => provider?.[id]).filter((entry) => entry !== undefined);
  const options: NonNullable<z.infer<typeof providerSchema>["options"]> = Object.assign(
    {},
    ...entries.map((it) => it.options),
  );
  const baseUrl = filled(options.baseURL ?? entries.findLast(({ api }) => api)?.api ?? "");
  const headers = headersOf(Object.entries(options.headers ?? {}).map(([name, value]) => [name, filled(value)]));
  const variables = [...entries.flatMap((entry) => entry.env ?? []), ...variablesOf(id)];
  const variable = variables.find((name) => env[name]);
  const saved = given.login && loginAt(given.login.source, loginSchema)?.[id];
  const ownKey = filled(options.apiKey ?? "");
  if (ownKey.includes("{file:"))
    throw new BlockedError({
      reason: `OpenCode's key for ${id} is in a file, which the gateway does not read.`,
      fix: `Write "{env:NAME}" in its place, and add NAME to ${place}.env.`,
    });
  const key = ownKey || (variable ? env[variable] : saved?.key);
  const login = saved && !ownKey && !variable ? given.login : null;
  const signedInWith = ownKey ? keyIn("its settings") : (keyIn(variable) ?? loginIn(login));

  const isSubscription = login !== null && saved?.type === "oauth";
  const addressOf = isSubscription ? null : addressesOf(id, baseUrl, given);
  if (!addressOf) {
    const hosts = (isSubscription && SUBSCRIPTION_HOSTS[id]) || [];
    if (hosts.length + settings.hosts.length === 0)
      throw new BlockedError({
        reason: `The gateway does not know where OpenCode's provider ${id} is.`,
        fix: `Set provider.${id}.options.baseURL in opencode.json. For a provider that takes no plain key, name its hosts in ${place}.hosts.`,
      });
    const lent = login && { ...login, entry: id };
    return { kind: "direct", signedInWith, hosts, lent, env: { [CONTENT]: JSON.stringify({ ...content, ...pinned }) } };
  }
  if (!key && !baseUrl && id !== "lmstudio" && !env[`${id.toUpperCase()}_BASE_URL`] && !(id in OWN_SERVICES))
    throw new BlockedError({
      reason: `OpenCode has no key for ${id}.`,
      fix: `Set the secret ${variables[0]}, and name it in ${place}.env. Or run \`opencode auth login\` on this machine.`,
      failure: "authentication",
    });

  // The header for a key depends on the provider's format, which OpenCode knows.
  const credential: Credential = async ({ keyHeaders: [header = "authorization"] }) =>
    !key || header === "authorization" ? bearer(key || (id in OWN_SERVICES ? "public" : "")) : { [header]: key };
  return {
    kind: "gateway",
    signedInWith: signedInWith ?? "a provider that needs no key",
    provider: { addressOf, credential: withHeaders(credential, headers) },
    withheld: [...variables, ...used, "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"],
    needless: ["models.dev", "registry.npmjs.org"],
    inside(url) {
      const own = content.provider?.[id];
      const entry = { ...own, options: { ...own?.options, headers: undefined, baseURL: url, apiKey: PLACEHOLDER } };
      return { env: { [CONTENT]: JSON.stringify({ ...content, ...pinned, provider: { [id]: entry } }) } };
    },
  };
}

function variablesOf(id: string): string[] {
  if (id === "google") return ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"];
  return [`${(id in OWN_SERVICES ? "opencode" : id).toUpperCase().replace(/\W/g, "_")}_API_KEY`];
}

function addressesOf(id: string, baseUrl: string, { env }: Given): Provider["addressOf"] | null {
  if (baseUrl) return under(checkedAddress(baseUrl, `OpenCode's baseURL for ${id}`), CALLS);
  const [usual, service] = [ADDRESSES[id], OWN_SERVICES[id]];
  if (typeof usual === "string") return under(addressIn(env, `${id.toUpperCase()}_BASE_URL`, usual), CALLS);
  if (typeof service !== "string") return null;
  return (method, path) => {
    const format = path === "/messages" ? "anthropic/v1" : path.startsWith("/models/") ? "google/v1beta" : "openai/v1";
    return under(`${service}/${format}`, CALLS)(method, path);
  };
}
