#!/bin/sh
# Prints the archive of an image that has this machine's BusyBox, and whatever is in the folder $CONTENTS.
# Usage: image.sh pause|idle NAME...
set -eu

# A first process ignores SIGTERM unless it has a handler.
idle='trap exit TERM INT; while :; do sleep 86400 & wait; done'
case $1 in
  # kubeadm's health check runs it with -v.
  pause) start="\"Entrypoint\": [\"sh\", \"-c\", \"[ x\$0 != x-v ] || exit 0; $idle\"]" ;;
  idle) start="\"Cmd\": [\"sh\", \"-c\", \"$idle\"]" ;;
esac
shift

work=$(mktemp -d -p /run)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p root/bin root/etc
mkdir -m 1777 root/tmp
[ -z "${CONTENTS-}" ] || cp -a "$CONTENTS/." root/
cp "$(command -v busybox)" root/bin/
for applet in $(busybox --list); do
  [ "$applet" = busybox ] || echo "root/bin/$applet"
done | busybox xargs -n 1 busybox ln -s busybox
tar -C root -cf layer.tar .

cat >config.json <<JSON
{"os": "linux", "architecture": "$(dpkg --print-architecture)",
 "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/bin"], $start},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d ' ' -f 1)"]}}
JSON
names=$(printf ', "%s"' "$@")
echo "[{\"Config\": \"config.json\", \"RepoTags\": [${names#,}], \"Layers\": [\"layer.tar\"]}]" >manifest.json
tar -c manifest.json config.json layer.tar
