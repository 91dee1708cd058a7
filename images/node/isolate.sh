#!/bin/sh
# Keeps a node from opening connections through its gateway, which is the host, and then becomes the command.
# The rules are in the node's own network namespace. The host can still connect to the node.
# Usage: isolate.sh GATEWAY COMMAND...
set -u
gateway=$1
shift

# From Docker 25 on, and on Podman, an internal network gives none. A call to a Service's address would then fail at once,
# where on a real node without kube-proxy it hangs.
ip route add default via "$gateway" 2>/dev/null

# Nobody reads this script's output, so the harness looks in the file.
nft -f /dev/stdin >/run/isolation-errors 2>&1 <<RULES && rm /run/isolation-errors
table ip rollproof-host {
  chain postrouting {
    type filter hook postrouting priority 0
    tcp flags & (syn | ack) != syn accept
    rt nexthop $gateway ip protocol != icmp drop
  }
}
RULES
exec "$@"
