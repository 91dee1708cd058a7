# Copy to .github/workflows/. Set the repository variables ROLLPROOF_REPOSITORY and ROLLPROOF_TAG to rollproof's
# repository on GitHub, as owner/name, and the tag of a release.
name: rollproof nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  actions: read
  contents: read

env:
  # Your folders or files, and any built-in scenarios by name: "scenarios rolling-upgrade". Empty means every built-in one.
  NIGHTLY_SCENARIOS: scenarios

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v6
      # `uses` takes no variables. Without them, these two steps are one: `uses: owner/name@tag`.
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.ROLLPROOF_REPOSITORY }}
          ref: ${{ vars.ROLLPROOF_TAG }}
          path: .rollproof
          persist-credentials: false
      - id: rollproof
        uses: ./.rollproof
        with:
          cache: shard-${{ matrix.shard }}
      # Add --allow-commands if your scenarios need it, and versions with --matrix from:to=1.32:1.33,1.33:1.34
      - run: |
          for one in $NIGHTLY_SCENARIOS; do set -- "$@" --scenarios "$one"; done
          rollproof test "$@" --include-ignored --shard "$SHARD" --out "runs/shard-${SHARD%/*}"
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
      # The action saves the cache only in a job that passes.
      - if: failure() && steps.rollproof.outputs.unsaved-cache-key
        uses: actions/cache/save@v5
        with:
          path: ${{ env.ROLLPROOF_CACHE }}
          key: ${{ steps.rollproof.outputs.unsaved-cache-key }}
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: runs
          overwrite: true
          retention-days: 1

  report:
    needs: test
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.ROLLPROOF_REPOSITORY }}
          ref: ${{ vars.ROLLPROOF_TAG }}
          path: .rollproof
          persist-credentials: false
      - uses: ./.rollproof
        with:
          cache: ""
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: runs
          merge-multiple: true
      - name: Fetch the last night's runs, if there are any
        continue-on-error: true
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          last=$(gh run list --workflow "$GITHUB_WORKFLOW" --branch "$GITHUB_REF_NAME" --status completed \
            --limit 1 --json databaseId --jq '.[0].databaseId')
          [ -z "$last" ] || gh run download "$last" --name rollproof-nightly --dir earlier
      - run: |
          compare=()
          [ ! -f earlier/index.json ] || compare=(--compare earlier)
          rollproof report runs "${compare[@]}"
          cat runs/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: rollproof-nightly
          path: runs
          overwrite: true
          retention-days: 14
