name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    name: Every check
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: read
    # The rig takes Chromium and PyTorch from Debian's packages, so the job runs in Debian.
    container:
      image: node:20.20.2-bookworm
      # The sandbox needs namespaces and mounts. Tests kill processes, and something must reap the orphans.
      options: --privileged --init --shm-size=2g
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
          generate-run-shell: false
      - name: Allow user namespaces
        # Ubuntu's kernel limits them, also inside a container. The machine is thrown away after the job.
        run: |
          limit=/proc/sys/kernel/apparmor_restrict_unprivileged_userns
          if [ -e "$limit" ]; then echo 0 >"$limit"; fi
      - name: Own the checkout
        # It belongs to the runner's user, so git would refuse it to root.
        run: chown -R "$(id -u):$(id -g)" .
      - run: .ci/run
