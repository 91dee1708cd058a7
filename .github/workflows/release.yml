# Publishes the release that a tag names. CONTRIBUTING.md has the steps, and dist-workspace.toml says what is built.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

env:
  DIST: cargo-dist@0.34.0
  REGISTRY: ${{ vars.REGISTRY }}
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  binary:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
      - name: Check where the release will be found
        run: |
          line="repository = \"$GITHUB_SERVER_URL/$GITHUB_REPOSITORY\""
          grep -qixF "$line" Cargo.toml || { echo "::error file=Cargo.toml::Set $line"; exit 1; }
          [ -n "$REGISTRY" ] || { echo "::error::Set the variable REGISTRY to the host of GitHub's container registry"; exit 1; }
      - run: |
          ci/setup musl-gcc=musl-tools
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo install --locked "$DIST"
          # dist does not pass --locked.
          cargo fetch --locked
      - run: |
          dist build --tag "$GITHUB_REF_NAME" --artifacts local --target "$TARGET" --output-format json > manifest.json
          # The installer gets its checksums from these.
          mv manifest.json "target/distrib/$TARGET-dist-manifest.json"
      - uses: ./
        with:
          download-url: file://${{ github.workspace }}/target/distrib
          cache: ""
      - run: rollproof list && rollproof validate rolling-upgrade
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: |
            target/distrib/*.tar.gz*
            target/distrib/*-dist-manifest.json

  image:
    needs: binary
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v6
      - run: |
          image=$REGISTRY/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME-${RUNNER_ARCH,,}
          docker build --tag "$image" --file images/Dockerfile \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$image" validate rolling-upgrade
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker push "$image"
        env:
          GH_TOKEN: ${{ github.token }}

  publish:
    needs: [binary, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v6
      - run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo install --locked "$DIST"
      - uses: actions/download-artifact@v8
        with:
          path: target/distrib
          merge-multiple: true
      - run: dist build --tag "$GITHUB_REF_NAME" --artifacts global --output-format json > manifest.json
      - run: |
          image=$REGISTRY/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-x64" "$image-arm64"

          jq --raw-output --arg image "$image" '.announcement_github_body, "## Image\n\n    \($image)"' manifest.json > notes.md
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md \
            --prerelease="$(jq .announcement_is_prerelease manifest.json)" \
            target/distrib/{*.tar.gz,*.sha256,sha256.sum,rollproof-installer.sh}
        env:
          GH_TOKEN: ${{ github.token }}
