# Feeds labels and comments to Loopwright. Not needed when a hosted app receives the webhooks.
name: Loopwright control

on:
  issues:
    types: [labeled, unlabeled, closed]
  issue_comment:
    types: [created]

permissions: {}

jobs:
  control:
    name: Control
    if: >-
      github.event_name == 'issues' ||
      (github.event.comment.user.type != 'Bot' && (github.event.issue.pull_request || github.event.issue.labels[0]))
    runs-on: ubuntu-latest
    timeout-minutes: 15
    # A waiting job may be replaced by a newer one. Nothing is lost: each job reads the whole issue.
    concurrency:
      group: loopwright-control-${{ github.event.issue.number }}
    permissions:
      actions: write # dispatch rounds and see whether they still run
      checks: write # one check run a round
      contents: write # the ledger and the experiment branch
      issues: write # the status comment
      pull-requests: write # the draft pull request
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ github.event.repository.default_branch }}
          sparse-checkout: .github/actions/loopwright
          persist-credentials: false
      - uses: ./.github/actions/loopwright
        with:
          mode: control
