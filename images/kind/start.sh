#!/bin/sh
# Starts "$@", the agent, and then execs a kind node image's own first process.
set -eu

for pods in /opt/rollproof/kind-*/pods/*; do
  [ -d "$pods" ] || continue
  mkdir -p "/kind/pods/${pods##*/}"
  mount --bind "$pods" "/kind/pods/${pods##*/}"
done
# Lowering the score needs CAP_SYS_RESOURCE.
sed -i 's/restrict_oom_score_adj = false/restrict_oom_score_adj = true/' /etc/containerd/config.toml
# Where the engine uses fuse-overlayfs, so does kind's entrypoint.
[ -e /dev/fuse ] || mknod /dev/fuse c 10 229 || true

exec 3<&0
# The signal asks systemd to halt at once.
("$@" <&3 || true; kill -47 1) &
exec /usr/local/bin/entrypoint /sbin/init </dev/null >/var/log/boot.log 2>&1 3<&-
