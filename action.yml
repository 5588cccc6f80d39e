name: Loopwright
description: Runs an autonomous research loop from a labelled issue, one measured round a job.
branding:
  icon: repeat
  color: purple

inputs:
  mode:
    description: "`control` handles the workflow's event, `round` does leased work on this runner, `recover` follows a round job that died, `sweep` looks at every open task, `dream` tends the memory."
    required: true
  github-token:
    description: The token for git and GitHub's API. Setup, agent and evaluation never see it.
    default: ${{ github.token }}
  task:
    description: For `round` and `recover`, the task's id, from the dispatch.
    default: ""
  lease:
    description: For `round` and `recover`, the lease's id, from the dispatch.
    default: ""
  job-minutes:
    description: For `round`, the job's `timeout-minutes`. The job takes on only work that fits.
    default: "360"
  cache-dir:
    description: Where the runner keeps clones and environments between jobs. The default is `~/.cache/loopwright`.
    default: ""

outputs:
  outcome:
    description: For `round`, how the job's last piece of work ended. A verdict, or `waiting` for a winner that is to be measured again, `baseline`, `measured`, `finished`, `blocked`, `fault` or `duplicate`.
    value: ${{ steps.loopwright.outputs.outcome }}

runs:
  using: composite
  steps:
    - id: loopwright
      shell: bash
      env:
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        INPUT_TASK: ${{ inputs.task }}
        INPUT_LEASE: ${{ inputs.lease }}
        INPUT_JOB_MINUTES: ${{ inputs.job-minutes }}
        INPUT_CACHE_DIR: ${{ inputs.cache-dir }}
      # The runner's own Node comes first and PATH stays as it is, so the project's commands see the Node they always did.
      # `exec` matters: a cancellation signals only the step's first process.
      run: |
        worker=$(readlink "/proc/$PPID/exe" 2>/dev/null || true)
        for node in "${worker%/*/*}"/externals/node{24,20}/bin/node "${RUNNER_TEMP%/*/*}"/externals/node{24,20}/bin/node node; do
          case "$("$node" --version 2>/dev/null)" in
            v[2-9][0-9].*) exec "$node" "$GITHUB_ACTION_PATH/dist/loopwright.mjs" action ;;
          esac
        done
        echo "::error::Loopwright found no Node 20 or newer, in the runner's externals folder or on PATH. Update the runner or install Node."
        exit 1
