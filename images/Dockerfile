# An image of rollproof itself, built from source for the engine's processor. In the repository's root:
#   docker build -t rollproof -f images/Dockerfile .
ARG BASE=debian:trixie-slim
ARG RUST=rust:1.95-trixie

# All but the binary. It comes first so that any builder can make it without Rust's image.
FROM $BASE AS runtime
# git is for CI jobs, ssh for ssh:// engines, and mmdebstrap for the nodes' image where the engine reaches no registry.
ARG PACKAGES="ca-certificates debian-archive-keyring git mmdebstrap openssh-client"
RUN set -eu; \
    [ -n "$PACKAGES" ] || exit 0; \
    apt-get update --error-on=any; \
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $PACKAGES; \
    rm -rf /var/lib/apt/lists/*
WORKDIR /work
ENTRYPOINT ["rollproof"]

FROM $RUST AS build
RUN set -eu; \
    apt-get update --error-on=any; \
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends libprotobuf-dev protobuf-compiler
WORKDIR /src
COPY . .
RUN cargo build --locked --release --package rollproof

FROM runtime
COPY --from=build /src/target/release/rollproof /usr/local/bin/rollproof
