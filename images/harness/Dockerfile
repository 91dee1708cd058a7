# An image of rollproof itself. The build's context is the folder that holds the binary:
#   docker build -t rollproof -f images/harness/Dockerfile target/release
ARG BASE=debian:trixie-slim
FROM $BASE

# For downloads, and for making the nodes' image where the engine reaches no registry.
ARG PACKAGES="ca-certificates debian-archive-keyring mmdebstrap"
RUN set -eu; \
    [ -n "$PACKAGES" ] || exit 0; \
    apt-get update --error-on=any; \
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $PACKAGES; \
    rm -rf /var/lib/apt/lists/*

COPY rollproof /usr/local/bin/rollproof
WORKDIR /work
ENTRYPOINT ["rollproof"]
