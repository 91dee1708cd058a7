# Copy to .github/workflows/. Set the repository variables ROLLPROOF_GIT and ROLLPROOF_REV to rollproof's URL and a commit.
name: rollproof nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  actions: read
  contents: read

env:
  ROLLPROOF_GIT: ${{ vars.ROLLPROOF_GIT }}
  ROLLPROOF_REV: ${{ vars.ROLLPROOF_REV }}

jobs:
  install:
    runs-on: ubuntu-24.04
    steps:
      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/rollproof
          key: rollproof-${{ runner.arch }}-${{ vars.ROLLPROOF_REV }}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: |
          sudo apt-get update && sudo apt-get install --yes protobuf-compiler
          rustup update stable
          cargo +stable install --locked --git "$ROLLPROOF_GIT" --rev "$ROLLPROOF_REV" rollproof

  test:
    needs: install
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cargo/bin/rollproof
          key: rollproof-${{ runner.arch }}-${{ vars.ROLLPROOF_REV }}
          fail-on-cache-miss: true
      - uses: actions/cache@v4
        with:
          path: ~/.cache/rollproof
          key: components-${{ matrix.shard }}-${{ vars.ROLLPROOF_REV }}
          restore-keys: components-${{ matrix.shard }}-
      # For your own scenarios, add: --scenarios FOLDER --matrix from:to=1.32:1.33,1.33:1.34
      - run: rollproof test --include-ignored --shard "$SHARD" --out "runs/shard-${SHARD%/*}"
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
      - if: always()
        uses: actions/upload-artifact@v4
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
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cargo/bin/rollproof
          key: rollproof-${{ runner.arch }}-${{ vars.ROLLPROOF_REV }}
          fail-on-cache-miss: true
      - uses: actions/download-artifact@v4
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
        uses: actions/upload-artifact@v4
        with:
          name: rollproof-nightly
          path: runs
          overwrite: true
          retention-days: 14
