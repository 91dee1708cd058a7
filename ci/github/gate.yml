# Copy to .github/workflows/. Set the repository variables ROLLPROOF_GIT and ROLLPROOF_REV to rollproof's URL and a commit.
# It gates a pull request that changes the version in the file `kubernetes-version`.
name: rollproof gate

on:
  pull_request:
    paths: [kubernetes-version]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/rollproof
          key: rollproof-${{ runner.arch }}-${{ vars.ROLLPROOF_REV }}
      - if: steps.cache.outputs.cache-hit != 'true'
        env:
          ROLLPROOF_GIT: ${{ vars.ROLLPROOF_GIT }}
          ROLLPROOF_REV: ${{ vars.ROLLPROOF_REV }}
        run: |
          sudo apt-get update && sudo apt-get install --yes protobuf-compiler
          rustup update stable
          cargo +stable install --locked --git "$ROLLPROOF_GIT" --rev "$ROLLPROOF_REV" rollproof
      - uses: actions/cache@v4
        with:
          path: ~/.cache/rollproof
          key: components-gate-${{ hashFiles('kubernetes-version') }}
          restore-keys: components-gate-
      # The checkout is the merge commit, whose first parent is the branch that is merged into.
      - run: |
          old=$(git show HEAD^:kubernetes-version)
          # The baseline rolls the cluster to the version that it has, so both sides restart every node once.
          rollproof gate rolling-upgrade --time 90m --out gate \
            --set "from=$old" --baseline "to=$old" --candidate "to=$(cat kubernetes-version)"
      - if: always() && hashFiles('gate/summary.md') != ''
        run: cat gate/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: rollproof-gate
          path: gate
          overwrite: true
