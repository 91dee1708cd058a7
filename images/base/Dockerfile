# The image of every native node. Kubernetes and etcd are not in it: they come in volumes.
FROM debian:trixie-slim

# Replaces the image's own package sources when set.
ARG DEBIAN_MIRROR=

COPY packages.txt ca.crt /tmp/
RUN set -eu; \
    if [ -n "$DEBIAN_MIRROR" ]; then \
        rm -f /etc/apt/sources.list.d/*; \
        echo "deb $DEBIAN_MIRROR trixie main" > /etc/apt/sources.list; \
    fi; \
    chmod 644 /tmp/ca.crt; \
    echo 'Acquire::https::CaInfo "/tmp/ca.crt";' > /etc/apt/apt.conf.d/host-ca; \
    apt-get update --error-on=any; \
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $(grep -v '^#' /tmp/packages.txt); \
    apt-get clean; \
    rm -rf /var/lib/apt/lists/* /tmp/packages.txt /tmp/ca.crt /etc/apt/apt.conf.d/host-ca
