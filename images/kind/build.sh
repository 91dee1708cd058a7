#!/bin/sh
# Turns a container of packages.txt into a kind node. The other files of the recipe are in /recipe.
# Usage: build.sh KUBERNETES_VERSION ETCD_VERSION BINARY...
#
# The components' images hold links to /kind/pods, which every pod gets as a mount. So they are small, nothing large is
# unpacked when a node boots, and all nodes share the binaries' pages.
set -eu
version=v$1 etcd_tag=$2-0
shift 2
pods=/kind/pods/$version

install_binaries() {
  mkdir -p "$pods" /kind/manifests
  for binary; do
    case ${binary##*/} in
      kubeadm | kubelet | containerd* | ctr) cp "$binary" /usr/bin/ ;;
      *) cp "$binary" "$pods/" ;;
    esac
  done
  ln -s "$pods/kubectl" /usr/bin/kubectl
  printf %s "$version" >/kind/version
  printf %s "$etcd_tag" >/kind/etcd-tag
  sed "s/VERSION/$version/" /recipe/network.yaml >/kind/manifests/default-cni.yaml
}

configure_boot() {
  install -D -m 755 /recipe/prepare.sh /usr/local/lib/prepare.sh
  install -m 755 /recipe/entrypoint.sh /usr/local/bin/entrypoint
  install -m 644 /recipe/kubelet.service /etc/systemd/system/
  install -D -m 644 /recipe/containerd.toml /etc/containerd/config.toml
  mkdir -p /etc/kubernetes/manifests /etc/systemd/system/containerd.service.d /etc/systemd/journald.conf.d
  printf '[Service]\nExecStartPre=\nOOMScoreAdjust=0\nRestartSec=1\n' >/etc/systemd/system/containerd.service.d/kind.conf
  printf '[Journal]\nReadKMsg=no\nStorage=volatile\nRateLimitIntervalSec=0\n' >/etc/systemd/journald.conf.d/kind.conf
  systemctl enable containerd kubelet
  systemctl set-default multi-user.target
  # These would change the host, or take its terminals.
  systemctl mask systemd-sysctl systemd-binfmt systemd-modules-load proc-sys-fs-binfmt_misc.automount getty.target \
    console-getty systemd-logind apt-daily.timer apt-daily-upgrade.timer fstrim.timer
  rm -f /etc/machine-id
}

# Fills the folder $1 with what the components' images have beside BusyBox.
gather_contents() {
  mkdir -p "$1/usr/local/bin"
  ln -s "$pods"/* "$1/usr/local/bin/"
  cp -a --parents /usr/sbin/ip*tables* /usr/sbin/xtables-* /usr/sbin/conntrack /usr/lib/*/xtables /etc/protocols "$1"
  for link in iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore; do
    ln -sf xtables-nft-multi "$1/usr/sbin/$link"
  done
  ldd "$pods"/* /usr/sbin/xtables-* /usr/sbin/conntrack /usr/lib/*/xtables/* 2>/dev/null |
    sed -n 's|^\t[^/]*\(/[^ ]*\) (.*|\1|p' | sort -u | xargs cp -L --parents -t "$1"
}

load_images() {
  printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >/run/building.toml
  containerd --config /run/building.toml >/dev/null 2>&1 &
  ctr --connect-timeout 60s version >/dev/null
  ctr oci spec | jq 'del(.process.rlimits, .linux.cgroupsPath) |
    .mounts += [{destination: "/kind/pods", source: "/kind/pods", type: "bind", options: ["rbind", "ro"]}]' \
    >/etc/containerd/cri-base.json

  wanted=$(kubeadm config images list --kubernetes-version "$version")
  etcd=$(echo "$wanted" | grep /etcd:)
  names="$(echo "$wanted" | grep /kube-) ${etcd%:*}:$etcd_tag rollproof.local/network:$version"
  # Within one minor it takes the same flags, so it also goes by the name that kubeadm asks for by default.
  case ${etcd##*:} in "${etcd_tag%.*}".*) names="$names $etcd" ;; esac
  gather_contents /run/contents
  # shellcheck disable=SC2086 # One word for each name.
  CONTENTS=/run/contents sh /recipe/image.sh idle $names | ctr --namespace k8s.io images import --local --no-unpack -
  sh /recipe/image.sh pause rollproof.local/pause:1 "$(echo "$wanted" | grep /pause:)" |
    ctr --namespace k8s.io images import --local --no-unpack -
  kill $!
  wait
}

install_binaries "$@"
configure_boot
load_images
rm -rf /recipe /run/contents /run/containerd /run/building.toml
