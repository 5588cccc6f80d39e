# Picks up what events missed: a lost webhook, a dead runner, a retry that is due.
# The schedule has a file of its own because GitHub disables a whole workflow when its repository is idle.
name: Loopwright sweep

on:
  schedule:
    - cron: "11,41 * * * *"
  workflow_dispatch:

permissions: {}

jobs:
  sweep:
    name: Sweep
    runs-on: ubuntu-latest
    timeout-minutes: 20
    concurrency:
      group: loopwright-sweep
    permissions:
      actions: write # dispatch rounds and see whether they still run
      checks: write # one check run a round
      contents: write # the ledger and the experiment branch
      issues: write # the status comment
      pull-requests: write # the draft pull request
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ github.event.repository.default_branch || github.ref }}
          sparse-checkout: .github/actions/loopwright
          persist-credentials: false
      - uses: ./.github/actions/loopwright
        with:
          mode: sweep
