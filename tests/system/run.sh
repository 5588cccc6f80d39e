#!/usr/bin/env bash
# Installs what the system tests need, then runs them in a network namespace that has only loopback.
set -euo pipefail
cd "$(dirname "$0")/../.."
bash tests/rig/install.sh
exec bwrap --dev-bind / / --unshare-net --die-with-parent node_modules/.bin/vitest run -c vitest.system.config.ts "$@"
