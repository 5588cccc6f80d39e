import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isWithin } from "../../base/system/disk.ts";
import { expandHome, homeOf } from "../../base/system/host.ts";
import { sharesFolders } from "../../config/executor.ts";
import { hasOwnNetwork } from "../../config/settings.ts";
import { PACKAGE_MIRRORS } from "../../sandbox/variables.ts";
import { type Finding, ok, warning } from "./pure/finding.ts";
import type { Subject } from "./subject.ts";

const AREA = "network";
const PROXY = /^(https?|all)_proxy$/i;
const CERTIFICATES = /^(SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|PIP_CERT)$/;

/** Files in the home folder that name a mirror, and the variable that does the same. */
const MIRROR_FILES = [
  {
    tool: /\bpip3?\b/,
    files: [".config/pip/pip.conf", ".pip/pip.conf"],
    key: /^\s*index[-_]url\s*[=:]/m,
    variable: "PIP_INDEX_URL",
  },
  { tool: /\buv\b/, files: [".config/uv/uv.toml"], key: /^\s*(index-url|\[\[index)/m, variable: "UV_DEFAULT_INDEX" },
  { tool: /\b(p?npm|yarn)\b/, files: [".npmrc"], key: /^\s*registry\s*=/m, variable: "NPM_CONFIG_REGISTRY" },
  {
    tool: /conda|mamba/,
    files: [".condarc"],
    key: /^(channel_alias|default_channels|custom_channels):/m,
    variable: null,
  },
];

/** Keeps only the scheme and the host, since the user, the path or the query may hold a token. */
function originOf(address: string): string | null {
  const url = address.includes("://") ? address : `http://${address}`;
  if (!URL.canParse(url)) return null;
  const { protocol, host } = new URL(url);
  return `${protocol}//${host}`;
}

/** Reads settings, and connects to nothing. */
export function networkFindings({ host: { env }, settings }: Subject): Finding[] {
  const findings: Finding[] = [];
  for (const [name, value] of Object.entries(env)) {
    if (!value) continue;
    if (CERTIFICATES.test(name)) {
      if (!value.split(":").some(existsSync))
        findings.push(warning(AREA, `${name} names ${value}, which does not exist.`, "Correct it, or unset it."));
    } else if (PROXY.test(name) || (PACKAGE_MIRRORS.test(name) && !/TRUSTED_HOST|NATIVE_TLS/.test(name))) {
      const origins = value
        .trim()
        .split(/\s+/)
        .map((entry) => originOf(entry.replace(/^[\w-]+=/, "")));
      findings.push(
        origins.includes(null)
          ? warning(AREA, `${name} is not an address.`, "Write it as http://host:port, and percent-encode a password.")
          : ok(AREA, `${name} is ${origins.join(", ")}`),
      );
    }
  }
  for (const name of ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"]) {
    const lower = name.toLowerCase();
    if (env[name] && env[lower] && env[name] !== env[lower])
      findings.push(
        warning(AREA, `${name} and ${lower} differ, and programs disagree on which wins.`, "Make them the same."),
      );
  }
  if (
    !hasOwnNetwork(settings.sandbox) &&
    (env.HTTP_PROXY || env.http_proxy) &&
    !/localhost|127\.0\.0\.1|^\*$/.test(env.no_proxy || env.NO_PROXY || "")
  ) {
    const text = "The proxy also gets requests for this machine, which breaks local servers.";
    findings.push(warning(AREA, text, "Add localhost,127.0.0.1 to NO_PROXY."));
  }

  const shown = settings.sandbox.read.map((entry) => expandHome(entry, env).replace(/\/$/, ""));
  const hidesHomeFromSetup = settings.sandbox.kind !== "none" && sharesFolders(settings);
  for (const { tool, files, key, variable } of hidesHomeFromSetup ? MIRROR_FILES : []) {
    if (!tool.test(settings.setup ?? "") || (variable && (env[variable] || env[variable.toLowerCase()]))) continue;
    for (const file of files) {
      const path = join(homeOf(env), file);
      if (shown.some((entry) => isWithin(path, entry)) || !key.test(readOrNothing(path))) continue;
      const fix = variable ? `Set ${variable}.` : `Name ~/${file} in sandbox.read, if it holds no token.`;
      findings.push(warning(AREA, `~/${file} names a mirror, and setup has a home folder of its own.`, fix));
    }
  }
  return findings.length > 0 ? findings : [ok(AREA, "No proxy or mirror is set in the environment.")];
}

function readOrNothing(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}
