#!/bin/sh
# Upgrades the apiservers of a kept native cluster as somebody with a shell would.
# Usage: by-hand.sh RUN_ID VERSION careful|reckless
set -eu
run=$1 version=$2 manner=$3

inside() {
  node=$1
  shift
  docker exec "rollproof-$run-$node" "$@"
}

stop() {
  # Its supervisor would start the old one again.
  inside "$1" sh -ec 'pkill -STOP -f "rollproof agent$"; pgrep -a --runstates S,R,D kube-apiserver | cut -d " " -f 3- >/tmp/flags
    pkill kube-apiserver; while pgrep --runstates S,R,D kube-apiserver >/dev/null; do sleep 0.2; done'
}

start() {
  inside "$1" sh -c "xargs /opt/rollproof/control-plane-$version/kube-apiserver </tmp/flags >/var/log/by-hand.log 2>&1 &"
  inside "$1" timeout 60 sh -c 'until curl -skf https://localhost:6443/readyz; do sleep 0.2; done'
  echo " $1 is at $version"
}

if [ "$manner" = careful ]; then
  for node in cp-1 cp-2 cp-3; do stop "$node"; start "$node"; done
else
  for node in cp-1 cp-2 cp-3; do stop "$node" & done
  wait
  sleep 6
  for node in cp-1 cp-2 cp-3; do start "$node"; done
fi
