#!/bin/sh
# Run in any kind node image. Copies to the folder $1 what an older node needs to become this version, unless an intact
# copy is there. Prints the version, the tag of etcd if it is not kubeadm's own, and then the names of the images.
set -eu
kit=$1

describe() { (cd "$kit" && stat -c '%n %s %Y %a' kubeadm kubelet kubectl images.tar contents 2>&1); }

if [ "$(describe)" != "$(cat "$kit/intact" 2>/dev/null)" ]; then
  rm -rf "${kit:?}"/*
  for program in kubeadm kubelet kubectl; do
    cp -L "$(command -v $program)" "$kit/"
  done
  [ ! -d /kind/pods ] || cp -a /kind/pods "$kit/"
  printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >/run/reading.toml
  containerd --config /run/reading.toml >/dev/null 2>&1 &
  export CONTAINERD_NAMESPACE=k8s.io
  timeout 60 sh -c 'until ctr version; do sleep 0.2; done' >/dev/null 2>&1
  # kubeadm's health check runs the pause image under its own name for it, which kind's images may lack.
  pause=$(kubeadm config images list --kubernetes-version "$(cat /kind/version)" 2>/dev/null | grep /pause:)
  ctr images tag "$(ctr images list --quiet | grep -m 1 /pause:)" "$pause" >/dev/null 2>&1 || true
  images=$(ctr images list --quiet 2>/dev/null | grep -v -e '^sha256:' -e '^import-')
  # containerd 2 exports through its transfer service unless told not to, and may then exit before the archive is whole.
  locally=$(ctr images export --help | grep -o -m 1 -e --local || true)
  # shellcheck disable=SC2086 # One word for each name.
  ctr images export $locally "$kit/images.tar" $images >/run/export.log 2>&1 || { cat /run/export.log; exit 1; }
  # The index comes after the layers.
  tar -tf "$kit/images.tar" index.json >/dev/null
  printf '%s\n' "$(cat /kind/version)" "$(cat /kind/etcd-tag 2>/dev/null)" "$images" >"$kit/contents"
  describe >"$kit/intact"
fi
cat "$kit/contents"
