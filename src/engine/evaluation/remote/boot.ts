import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { type Host, shippedPath } from "../../base/system/host.ts";
import { shellQuoted } from "../../base/text/text.ts";
import { PACKAGE_MIRRORS, type Variables, variablesFor } from "../../sandbox/variables.ts";
import { MARK, type Saying } from "../far/wire.ts";

// How a desk is started: by a shell on the far side, which reads a script of ours and then the bundle, if it lacks that.

export const LEAST_NODE = 20;

const SSH_OPTIONS = [
  "BatchMode=yes",
  "ConnectTimeout=15",
  "ServerAliveInterval=15",
  "ServerAliveCountMax=4",
  // The person's keys and ports must not be within reach of the far side.
  "ForwardAgent=no",
  "ForwardX11=no",
  "ClearAllForwardings=yes",
  "RemoteCommand=none",
];

/** SendEnv could pass on any variable, so ssh gets only those that say who the person is to it and its proxies. */
const FOR_SSH = /^(HOME|SSH_AUTH_SOCK|KRB5\w+|XDG_\w+|AWS_(PROFILE|REGION)|CLOUDSDK_CONFIG|KUBECONFIG)$/;
/** Where the cache and the scheduler are, and what `module` needs in a prelude. */
const FOR_HERE =
  /^(HOME|XDG_CACHE_HOME|LOOPWRIGHT_CACHE_DIR|SLURM_CONF(_SERVER)?|SBATCH_\w+|BASH_FUNC_(module|ml|_module_raw)%%|MODULE\w+|LMOD_\w+|LOADEDMODULES|_LMFILES_|_ModuleTable\w+)$/;

/** A login shell, since clusters put Slurm and `module` in their profiles. Every person's shell reads this line alike. */
const LOGIN = `sh -c 'export LOOPWRIGHT_PATH="$PATH"; command -v bash >/dev/null && exec bash -l; exec sh -l'`;

/** The shell that is to read the script: on `host`, or else on this machine. It gets no token and no secret. */
export function shellOn(host: string | null, here: Host): { argv: string[]; env: Variables } {
  if (host === null)
    return {
      argv: ["/bin/sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"],
      env: variablesFor(here, [FOR_HERE, PACKAGE_MIRRORS]),
    };
  const options = SSH_OPTIONS.flatMap((option) => ["-o", option]);
  return { argv: ["ssh", "-T", ...options, "--", host, LOGIN], env: variablesFor(here, [FOR_SSH]) };
}

let known: { bytes: Buffer; name: string } | undefined;

/** Our own program, named by its content, so that the far side never runs another version than this one. */
export function bundle(): { bytes: Buffer; name: string } {
  if (!known) {
    const bytes = readFileSync(shippedPath("dist", "loopwright.mjs"));
    known = { bytes, name: `${createHash("sha256").update(bytes).digest("hex").slice(0, 20)}.mjs` };
  }
  return known;
}

export interface Boot {
  prelude: string | undefined;
  /** The program that runs the bundle. */
  node: string;
  /** The other programs that have to be there. */
  needs: string[];
  /** The root of the cache, if it is the owner's own. */
  cacheRoot: string | null;
}

/** It is one command, so the shell has read all of it before anything else reads from the same pipe. */
export function bootScript({ prelude = "", node, needs, cacheRoot }: Boot): string {
  const { bytes, name } = bundle();
  const say = (saying: Saying) => `printf '\\n%s\\n' ${shellQuoted(MARK + JSON.stringify(saying))}`;
  const root = cacheRoot
    ? shellQuoted(cacheRoot)
    : `"\${LOOPWRIGHT_CACHE_DIR:-\${XDG_CACHE_HOME:-$HOME/.cache}/loopwright}"`;
  return `{
# Some profiles start PATH afresh, and lose what the server or a shell's own start-up file had put there.
lost=; old_ifs=$IFS; IFS=:
for entry in $LOOPWRIGHT_PATH; do case ":$PATH:" in *":$entry:"*) ;; *) lost=$lost$entry: ;; esac; done
IFS=$old_ifs; PATH=$lost$PATH; unset LOOPWRIGHT_PATH
eval ${shellQuoted(prelude)} </dev/null >&2 || { ${say({ kind: "refusal", why: "prelude" })}; exit 1; }
set +eu; lacks=; node=${shellQuoted(node)}
for program in "$node" ${needs.join(" ")}; do command -v "$program" >/dev/null || lacks="$lacks $program"; done
[ -z "$lacks" ] || { printf '\\n${MARK}{"kind":"refusal","why":"lacks","programs":"%s"}\\n' "$lacks"; exit 1; }
version=$("$node" --version); version=\${version#v}
[ "\${version%%.*}" -ge ${LEAST_NODE} ] || { ${say({ kind: "refusal", why: "old-node" })}; exit 1; }
folder=${root}/bundles; file=$folder/${name}
if ! [ "$(wc -c 2>/dev/null <"$file")" -eq ${bytes.length} ] 2>/dev/null; then
  (umask 077; mkdir -p "$folder") || exit 1
  ${say({ kind: "send-bundle" })}
  head -c ${bytes.length} >"$file.$$" && [ "$(wc -c <"$file.$$")" -eq ${bytes.length} ] && mv -f "$file.$$" "$file" || { rm -f "$file.$$"; exit 1; }
fi
touch "$file"
exec "$node" "$file" far desk
}
`;
}
