#!/bin/sh
# Readies a container for running containers, once each boot, and then becomes "$@".
set -eu

# A kubelet writes these, and they belong to the whole host. It gets private files that already have its values.
shield_sysctls() {
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    path=/proc/sys/${setting%=*}
    private=/run/sysctl-${path##*/}
    echo "${setting#*=}" >"$private"
    [ ! -e "$path" ] || mount --bind "$private" "$path"
  done
  # The network's settings are the container's own.
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,rw /proc/sys/net
}

hand_controllers_down() {
  processes=$(cat /sys/fs/cgroup/cgroup.procs)
  for pid in $processes; do
    echo "$pid" 2>/dev/null >/sys/fs/cgroup/init.scope/cgroup.procs || true
  done
  sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
}

open_cgroups() {
  awk '$2 ~ "^/sys/fs/cgroup" { print $2 }' /proc/mounts | while read -r point; do
    mount -o remount,bind,rw "$point"
  done
  # In cgroup v2, a group that holds processes cannot hand its controllers down. systemd expects this name.
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    mkdir -p /sys/fs/cgroup/init.scope
    # A process may be born into the root group after the others have left it, and the write then fails with EBUSY.
    for _ in 1 2 3 4 5 6 7 8 9; do
      hand_controllers_down 2>/dev/null && return
    done
    hand_controllers_down
  fi
}

if [ ! -e /run/node-prepared ]; then
  mount --make-rshared /
  shield_sysctls
  open_cgroups
  ln -sf /dev/null /dev/kmsg
  touch /run/node-prepared
fi
exec "$@"
