#!/bin/sh
# Gives containerd the images that pods can use, made from the node's own BusyBox, and then becomes "$@".
set -eu

import_image() { # NAME COMMAND_AS_JSON
  cat >config.json <<JSON
{"os": "linux", "architecture": "$(dpkg --print-architecture)", "config": {"Env": ["PATH=/bin"], "Cmd": $2},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d ' ' -f 1)"]}}
JSON
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$1\"], \"Layers\": [\"layer.tar\"]}]" >manifest.json
  tar -c manifest.json config.json layer.tar | ctr --namespace k8s.io images import --snapshotter native -
}

make_images() (
  work=$(mktemp -d -p /run)
  cd "$work"
  mkdir -p root/bin root/etc
  mkdir -m 1777 root/tmp
  cp "$(command -v busybox)" root/bin/
  for applet in $(busybox --list); do
    [ "$applet" = busybox ] || echo "root/bin/$applet"
  done | busybox xargs -n 1 busybox ln -s busybox
  tar -C root -cf layer.tar .
  # A first process ignores SIGTERM unless it has a handler.
  idle='["sh", "-c", "trap exit TERM INT; while :; do sleep 86400 & wait; done"]'
  import_image rollproof.local/pause:1 "$idle"
  import_image rollproof.local/busybox:1 "$idle"
  rm -rf "$work"
)

# It waits for containerd's socket.
ctr --connect-timeout 60s version >/dev/null
if [ ! -e /var/lib/containerd/images-made ]; then
  make_images
  touch /var/lib/containerd/images-made
fi
exec "$@"
