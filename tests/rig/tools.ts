import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const here = fileURLToPath(new URL(".", import.meta.url));
const cache = resolve(process.env.LOOPWRIGHT_RIG_DIR || join(homedir(), ".cache/loopwright-rig"));

export const projectRoot = resolve(here, "../..");

/** Where install.sh puts things. */
export const tools = {
  act: join(cache, "workflows/bin/act"),
  actionlint: join(cache, "workflows/bin/actionlint"),
  zizmor: join(cache, "workflows/bin/zizmor"),
  /** The folder that holds the runner's `bin/`. */
  runner: join(cache, "runner/lib/actions-runner"),
  dotnet: join(cache, "runner/lib/dotnet"),
  node24: join(cache, "node24/bin/node"),
  /** The prefix of a conda environment with `bin/python`. */
  condaEnv: join(cache, "python"),
  /** For `path`: a Python with PyTorch, Stable-Baselines3, Lightning, Transformers and TensorBoard. */
  mlBin: join(cache, "ml/bin"),
  /** For `path`: a Python with MLflow and wandb. */
  trackersBin: join(cache, "trackers/bin"),
  /** For `path`: the folder that holds `uv`. */
  uvBin: join(cache, "uv/bin"),
  /** The folder that holds the git of Ubuntu 22.04. */
  oldGitBin: join(cache, "old-git/bin"),
  /** The folder that holds git 2.31, the last that is too old. */
  tooOldGitBin: join(cache, "too-old-git/bin"),
  /** Debian's Python, which has PyTorch. */
  python: "/usr/bin/python3",
  fashionMnist: "/usr/share/datasets/fashion-mnist",
  claude: join(here, "node_modules/.bin/claude"),
  /** For `path`, to let jobs find `claude`, `codex`, `gemini` and `opencode`. */
  agentsBin: join(here, "node_modules/.bin"),
  /** For `path` too: stand-ins for the agents that cannot be installed. */
  standIns: join(here, "stand-ins"),
  packages: join(here, "node_modules"),
  checkoutAction: join(here, "actions/checkout"),
};
