#!/usr/bin/env bash
# Installs what the system tests need on Debian. With everything present it only looks.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${LOOPWRIGHT_RIG_DIR:-$HOME/.cache/loopwright-rig}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)

# Two checkouts may share one cache.
exec 9>"$cache/install.lock"
flock 9

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

disable_services() {
  local name
  for name in "$@"; do as_root update-rc.d "$name" disable; done
}

debian_packages() {
  local name missing=()
  for name in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] || missing+=("$name")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "rig: installing ${missing[*]}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
  # The lists may be locked or partly stale and still be good enough, so the install has the last word.
  as_root "${apt[@]}" update || true
  # Debian starts a service as it installs it, unless this script forbids it. The tests start their own.
  local policy=/usr/sbin/policy-rc.d
  (
    if [ ! -e $policy ]; then
      trap 'as_root rm -f $policy' EXIT
      printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin $policy
    fi
    as_root "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
  )
  # Nor may they start with the machine.
  for name in "${missing[@]}"; do
    case $name in
      openssh-server) disable_services ssh ;;
      munge) disable_services munge ;;
      slurm-wlm) disable_services slurmctld slurmd ;;
    esac
  done
}

# The stamp is written last, so an interrupted install starts again.
conda_environment() {
  local prefix=$cache/$1
  shift
  [ "$(cat "$prefix/.installed" 2>/dev/null)" != "$*" ] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "rig: micromamba is not on PATH. It installs $* from conda-forge. Install micromamba and run this again." >&2
    exit 1
  fi
  echo "rig: installing $*"
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
  echo "$*" >"$prefix/.installed"
}

npm_packages() {
  local prefix
  prefix=$cache/npm-$(sha256sum <"$here/package-lock.json" | cut -c1-12)
  if [ ! -e "$prefix/.installed" ]; then
    echo "rig: installing npm packages"
    mkdir -p "$prefix"
    cp "$here/package.json" "$here/package-lock.json" "$prefix"
    (cd "$prefix" && npm ci --ignore-scripts --no-audit --no-fund)
    # The only install scripts that are needed: each puts this platform's binary in place.
    (cd "$prefix" && npm rebuild @anthropic-ai/claude-code opencode-ai)
    touch "$prefix/.installed"
  fi
  if [ "$(readlink "$here/node_modules")" != "$prefix/node_modules" ]; then
    rm -rf "$here/node_modules"
    ln -s "$prefix/node_modules" "$here/node_modules"
  fi
}

debian_packages git curl gcc libc6-dev bubblewrap git-lfs openssh-client openssl python3-torch dataset-fashion-mnist \
  python3-venv python3-pip python3-setuptools python3-wheel python3-pytest chromium tini e2fsprogs mount strace faketime \
  slurm-wlm munge openssh-server iproute2
conda_environment workflows act=0.2.87 actionlint=1.7.12 zizmor=1.23.1
conda_environment runner actions-runner=2.324.0
conda_environment node24 nodejs=24
conda_environment python python=3.12
conda_environment uv uv
conda_environment old-git git=2.34.1
conda_environment too-old-git git=2.31.0
conda_environment ml python=3.12 pytorch-cpu=2 torchvision=0 stable-baselines3=2 gymnasium=1 lightning=2 \
  transformers=5 accelerate=1 tensorboard=2
conda_environment trackers python=3.12 mlflow=3.10 wandb=0.25
npm_packages
