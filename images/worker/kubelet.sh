#!/bin/sh
# Gives containerd the images that pods can use, made from the node's own BusyBox, and then execs "$@".
set -eu

import_image() {
  sh /etc/rollproof/image.sh "$@" | ctr --namespace k8s.io images import --local --snapshotter native -
}

# It waits for containerd's socket.
ctr --connect-timeout 60s version >/dev/null
if [ ! -e /var/lib/containerd/images-made ]; then
  import_image pause rollproof.local/pause:1
  import_image idle rollproof.local/busybox:1
  touch /var/lib/containerd/images-made
fi
exec "$@"
