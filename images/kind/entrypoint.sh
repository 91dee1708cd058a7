#!/bin/sh
# The first process of a kind node. It becomes systemd.
set -eu

[ -s /etc/machine-id ] || systemd-machine-id-setup >/dev/null
# In a container, systemd takes these in place of the kernel's command line. Without them it refuses cgroup v1.
[ -e /sys/fs/cgroup/cgroup.controllers ] ||
  set -- "$@" SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1 systemd.unified_cgroup_hierarchy=0
exec /usr/local/lib/prepare.sh "$@"
