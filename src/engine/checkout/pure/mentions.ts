// Finds the paths, hosts and ports that code, commands and logs speak of.
import { entryFor, targetOf } from "../../config/hosts.ts";

const ABSOLUTE = /(?<![\w./~*})\]$<])(?<!\+ ?f?["'])\/[\p{L}\p{N}_][^\s"'`,;:|&<>()[\]\\]{0,1000}/gu;
/** A quoted path may hold spaces. After a plus, either kind is only the end of a path. */
const QUOTED = /(?<=(["']))(?<!\+ ?f?["'])\/[\p{L}\p{N}_][^\n"']{0,1000}(?=\1)/gu;
/** A name with a part that is filled in or matched stands for its folder. */
const TEMPLATE = /\/[^/]*[*?{$%].*$/;
/** Such as /data/{user}/c4, which says too little. */
const TEMPLATE_AT_TOP = /^\/[^/]+\/[^/]*[*?{$%][^/]*\//;
/** The folders that only hold other people's and programs' folders. */
const TOO_WIDE =
  /^(\/var(\/(lib|log|cache|spool|opt|local|www))?|\/(srv|opt|mnt|media|boot|net|nfs|users|export|scratch|gpfs|lustre|projects?|groups?)?)$/i;
const SECRET =
  /(^|\/)(\.(env[^/]*|ssh|aws|azure|gnupg|kube|docker|config|netrc|pgpass|npmrc|pypirc|git|git-credentials)|[^/]*\.(env|pem|key|p12|keytab|sock)|id_(rsa|ecdsa|ed25519)|\.?(secrets?|credentials?|passwords?|token|stored_tokens)(\.(json|ya?ml|toml|txt|ini))?|kaggle\.json)(\/|$)/i;

export function pathsNamedIn(text: string): string[] {
  const found = [...(text.match(ABSOLUTE) ?? []), ...(text.match(QUOTED) ?? [])];
  const paths = found
    .filter((path) => !TEMPLATE_AT_TOP.test(path))
    .map((path) => path.replace(TEMPLATE, "").replace(/(?<=[^/.])[/.}]{1,9}$/, ""));
  return [...new Set(paths)].filter(Boolean);
}

export const looksSecret = (path: string): boolean => SECRET.test(path);

/** Whether a path that the project names may be shown without a person's say. */
export const mayBeData = (path: string): boolean => path !== "" && !TOO_WIDE.test(path) && !looksSecret(path);

const MANY_SIBLINGS = 20;

/** `paths`, with a folder in place of the many that a list of files names inside it. */
export function gathered(paths: string[]): string[] {
  const parentOf = (path: string) => path.slice(0, path.lastIndexOf("/"));
  const counts = new Map<string, number>();
  for (const path of paths) counts.set(parentOf(path), (counts.get(parentOf(path)) ?? 0) + 1);
  const isCrowded = (folder: string) => (counts.get(folder) ?? 0) >= MANY_SIBLINGS && mayBeData(folder);
  const fewer = [...new Set(paths.map((path) => (isCrowded(parentOf(path)) ? parentOf(path) : path)))];
  return fewer.length < paths.length ? gathered(fewer) : paths;
}

const NOT_FOUND =
  /no such file|not found|ENOENT|(does not|doesn't|n't|not) exist|(cannot|can't|could not|couldn't|unable to|failed to) (open|access|find|stat|load)|FileNotFound|not a (valid )?directory/i;

/** The paths that a failed command says that it could not find. */
export const pathsMissedIn = (log: string): string[] =>
  pathsNamedIn(
    log
      .split("\n")
      .filter((line) => NOT_FOUND.test(line))
      .join("\n"),
  );

export function hostsOfUrlsIn(text: string): string[] {
  const urls = text.match(/https?:\/\/[^\s"',/]+/g) ?? [];
  return [...new Set(urls.flatMap((url) => (URL.canParse(url) ? entryFor(targetOf(new URL(url))) : [])))];
}

const LOCAL_PORT = /(?:localhost|127\.0\.0\.1)['"]?(?::|\)?,?\s{1,20}["']?port["']?[ =:] ?|, )(\d{2,5})\b/gi;

export const localPortsIn = (text: string): number[] => [
  ...new Set([...text.matchAll(LOCAL_PORT)].map(([, port]) => Number(port))),
];

/** Whether a program failed as it does when it ignores the proxy's variables and tries the network by itself. */
export const wentAroundProxy = (log: string): boolean =>
  /EAI_AGAIN|failure in name resolution|could not resolve host|network is unreachable|ENETUNREACH|UnknownHostException/i.test(
    log,
  );
