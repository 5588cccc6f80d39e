# Feeds labels and comments to Loopwright. Not needed when a hosted app receives the webhooks.
name: Loopwright control

on:
  issues:
    types: [labeled, unlabeled, closed, edited]
  issue_comment:
    types: [created, edited, deleted]
  pull_request:
    types: [closed]
  pull_request_review:
    types: [submitted, edited, dismissed]
  pull_request_review_comment:
    types: [created, edited, deleted]

permissions: {}

jobs:
  control:
    name: Control
    if: >-
      (github.event_name == 'issues' && (github.event.action == 'unlabeled' || github.event.issue.labels[0] || github.event.action == 'closed')) ||
      (github.event_name == 'issue_comment' && github.event.comment.user.type != 'Bot' &&
        (github.event.issue.pull_request || github.event.issue.labels[0] || contains(github.event.comment.body, '/loop'))) ||
      (github.event.pull_request.head.repo.full_name == github.repository &&
        startsWith(github.event.pull_request.head.ref, 'loopwright/task-'))
    runs-on: ubuntu-latest
    timeout-minutes: 15
    # A waiting job may be replaced by a newer one. Nothing is lost: each job reads the whole issue.
    concurrency:
      group: loopwright-control-${{ github.event.issue.number || github.event.pull_request.number }}
    permissions:
      actions: write # dispatch rounds and see whether they still run
      checks: write # one check run a round
      contents: write # the ledger and the experiment branch
      issues: write # the status comment
      pull-requests: write # the draft pull request
    steps:
      # Always the default branch: on a review event the default checkout would be the pull request's.
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ github.event.repository.default_branch }}
          sparse-checkout: .github/actions/loopwright
          persist-credentials: false
      - uses: ./.github/actions/loopwright
        with:
          mode: control
