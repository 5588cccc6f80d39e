name: Checkout stand-in
description: Stands in for actions/checkout, offline. It fetches one ref from the rig's git server with the job's token.

inputs:
  ref:
    description: The branch or ref. The default is the event's.
    default: ""
  sparse-checkout:
    description: The folders to check out, one a line.
    default: ""
  persist-credentials:
    description: Whether the token stays in the checkout's configuration.
    default: "true"
  token:
    description: The token for the fetch.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - shell: bash
      env:
        CHECKOUT_REF: ${{ inputs.ref || github.ref }}
        CHECKOUT_SPARSE: ${{ inputs.sparse-checkout }}
        CHECKOUT_PERSIST: ${{ inputs.persist-credentials }}
        CHECKOUT_TOKEN: ${{ inputs.token }}
      run: |
        cd "$GITHUB_WORKSPACE"
        find . -mindepth 1 -delete
        git init --quiet --initial-branch=checkout
        git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
        header="http.$GITHUB_SERVER_URL/.extraheader"
        git config "$header" "AUTHORIZATION: basic $(printf 'x-access-token:%s' "$CHECKOUT_TOKEN" | base64 -w0)"
        [ -z "$CHECKOUT_SPARSE" ] || git sparse-checkout set --cone --stdin <<<"$CHECKOUT_SPARSE"
        git -c core.compression=0 fetch --quiet --no-tags --depth=1 origin "$CHECKOUT_REF"
        GIT_LFS_SKIP_SMUDGE=1 git checkout --quiet --detach FETCH_HEAD
        [ "$CHECKOUT_PERSIST" = true ] || git config --unset "$header"
