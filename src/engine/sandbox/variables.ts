import { existsSync } from "node:fs";
import { BlockedError } from "../base/errors.ts";
import type { Host } from "../base/system/host.ts";
import { looksLikeSecretName, Secrets } from "../base/text/secrets.ts";
import { MODEL_KEY_NAMES } from "../config/agent.ts";
import type { Settings } from "../config/settings.ts";

export type Variables = Record<string, string>;

/** Set for every step, so that the command line can refuse to steer a task from inside it. */
export const IN_ROUND = "LOOPWRIGHT_IN_ROUND";

/** What every step gets. The runner finds leftover processes by RUNNER_TRACKING_ID, so it stays. */
const BASICS =
  /^(PATH|LANG|LANGUAGE|LC_\w+|TZ|USER|LOGNAME|SHELL|LD_LIBRARY_PATH|PYTHONPATH|VIRTUAL_ENV|CONDA_(PREFIX|DEFAULT_ENV|EXE)|MAMBA_ROOT_PREFIX|PYENV_(ROOT|VERSION)|JAVA_HOME|CUDA_(HOME|PATH|VISIBLE_DEVICES|DEVICE_ORDER)|(HIP|ROCR)_VISIBLE_DEVICES|(OMP|MKL)_NUM_THREADS|OPENBLAS_\w+|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|(HTTPS?|NO|ALL)_PROXY|(https?|no|all)_proxy|RUNNER_TRACKING_ID)$/;
/** The person's own proxy, whose address may hold a password. Only the gateway needs it where it is the way out. */
export const PROXY_VARIABLE = /^(https?|no|all)_proxy$/i;
export const PACKAGE_MIRRORS =
  /^(PIP_(INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST|CERT)|UV_(DEFAULT_INDEX|INDEX|INDEX_URL|EXTRA_INDEX_URL|NATIVE_TLS)|npm_config_registry|NPM_CONFIG_REGISTRY|HF_ENDPOINT)$/;

/** The basics, and of the host's other variables only those that `wanted` names. */
export function variablesFor({ env, tokens }: Host, wanted: (string | RegExp)[]): Variables {
  const isWanted = (name: string) =>
    [BASICS, ...wanted].some((want) => (typeof want === "string" ? want === name : want.test(name)));
  // A secret that is not set reaches a workflow as an empty string.
  const variables = Object.entries(env).flatMap(([name, value]) =>
    value && isWanted(name) ? [[name, value] as const] : [],
  );
  refuseCopies(variables, tokens, "a GitHub token, which agent-written code never gets");
  return { [IN_ROUND]: "1", PYTHONUNBUFFERED: "1", ...Object.fromEntries(variables) };
}

/** The variables of setup and evaluation. These run what the agent wrote, so they never get the agent's key. */
export function variablesForCode(host: Host, { evaluation }: Settings, more: RegExp[] = []): Variables {
  const variables = variablesFor(host, [...evaluation.env, ...more]);
  const keys = MODEL_KEY_NAMES.flatMap((name) => host.env[name] || []);
  refuseCopies(Object.entries(variables), keys, "the agent's key, which evaluated code never gets");
  return { ...variables, ...evaluation.vars };
}

function refuseCopies(variables: (readonly [string, string])[], values: string[], what: string): void {
  const copy = variables.find(([, value]) =>
    values.some((secret) => value === secret || (secret.length >= 12 && value.includes(secret))),
  );
  if (copy)
    throw new BlockedError({
      reason: `The variable ${copy[0]} holds ${what}.`,
      fix: "Remove it from env, or give it a value of its own.",
    });
}

/** Each secret with its variable. A job cannot tell which came from secrets, so all that are passed on by name count. */
export function secretVariables({ env }: Host, settings?: Settings): { name: string; value: string }[] {
  const passedOn = settings
    ? [...settings.agent.env, ...(settings.reviewer?.env ?? []), ...settings.evaluation.env]
    : [];
  return Object.entries(env).flatMap(([name, value = ""]) => {
    const password = /:\/\/[^/\s:@]*:([^/\s@]+)@/.exec(value)?.[1];
    const harmless =
      /^(\d{1,7}|true|false|offline|online|disabled)$/i.test(value) || (value.startsWith("/") && existsSync(value));
    const named =
      (passedOn.includes(name) || looksLikeSecretName(name)) && !name.startsWith("GIT_CONFIG_") && !harmless;
    return [...(password ? [{ name, value: password }] : []), ...(named ? [{ name, value }] : [])];
  });
}

export const secretsOf = (host: Host, settings?: Settings): Secrets =>
  new Secrets([...host.tokens, ...secretVariables(host, settings).map(({ value }) => value)]);
