# Copy to .github/workflows/. Set the repository variables ROLLPROOF_REPOSITORY and ROLLPROOF_TAG to rollproof's
# repository on GitHub, as owner/name, and the tag of a release.
# It gates each of your scenarios in the folder SCENARIOS that a pull request changes, or whose files it changes.
name: rollproof gate

# No `paths`: a required check whose workflow is filtered out stays pending.
on:
  pull_request:

permissions:
  actions: read
  contents: read

env:
  SCENARIOS: scenarios

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2
      # `uses` takes no variables. Without them, these two steps are one: `uses: owner/name@tag`.
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.ROLLPROOF_REPOSITORY }}
          ref: ${{ vars.ROLLPROOF_TAG }}
          path: .rollproof
          persist-credentials: false
      # No pull request sees another's cache, so each starts from one that the nightly saved on the default branch.
      - id: rollproof
        uses: ./.rollproof
      - name: Fetch the last night's runs, if there are any
        continue-on-error: true
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          last=$(gh run list --workflow 'rollproof nightly' --branch "$GITHUB_BASE_REF" --status completed \
            --limit 1 --json databaseId --jq '.[0].databaseId')
          [ -z "$last" ] || gh run download "$last" --name rollproof-nightly --dir .earlier
      # If a scenario names a file that you build, build it in both trees after this step.
      # The checkout is the merge commit, whose first parent is the branch that is merged into.
      - run: git worktree add --detach .base HEAD^
      # Add --allow-commands if your scenarios need it, and you trust those who can open a pull request.
      - run: |
          mkdir -p .earlier
          code=0
          rollproof gate "$SCENARIOS" --baseline-tree .base --reuse .earlier --time 3h --out gate || code=$?
          case $code in
            0) ;;
            1) echo '::error title=Regression::The change does worse than its base. See the summary.' ;;
            2) echo '::error title=Bad input::A scenario or an argument is wrong. See the log.' ;;
            3) echo '::error title=Cannot tell::No regression was shown, and none was ruled out. See the summary.' ;;
            *) echo '::error title=Broken runner::A cluster could not be run. The log says why, and on which side.' ;;
          esac
          exit "$code"
      # The action saves the cache only in a job that passes.
      - if: failure() && steps.rollproof.outputs.unsaved-cache-key
        uses: actions/cache/save@v5
        with:
          path: ${{ env.ROLLPROOF_CACHE }}
          key: ${{ steps.rollproof.outputs.unsaved-cache-key }}
      - if: always() && hashFiles('gate/summary.md') != ''
        run: cat gate/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: rollproof-gate
          path: gate
          overwrite: true
