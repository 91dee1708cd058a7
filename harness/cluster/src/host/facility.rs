//! What only some scenarios need of a host: who needs each, how it is tried, and what mends its lack.

use rollproof_core::component::Component;
use rollproof_core::value::{Offset, Privilege};
use rollproof_engine::docker::{Cgroups, EngineHost};
use rollproof_scenario::validate::Needs;

use super::Lack;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Facility {
    PacketFilter,
    SocketDestruction,
    Tun,
    Tracing,
    Clocks,
    MemoryLimits,
    Containers,
    /// For the systemd, kubelet and containerd of several node images. With less, a small cluster may still run.
    Inotify,
}

const PACKET_FILTER: &str = "nft -f /dev/stdin <<RULES
table ip trial {
  chain in { type filter hook input priority 0; numgen random mod 2 0 counter reject with tcp reset; }
  chain out { type route hook output priority 0; meta mark set 1; }
}
RULES";

/// `ss` lists only what the kernel did destroy, and succeeds either way.
const SOCKET_DESTRUCTION: &str = "busybox httpd -p 8080 -h /tmp
    ss --kill --no-header --tcp --listening 'sport = :8080' | grep -q . || { echo 'the kernel destroyed none'; exit 1; }";

const TUN: &str = "ip tuntap add dev trial mode tun; ip rule add fwmark 1 table 1000";

const TRACING: &str = "sleep 600 >/dev/null 2>&1 &
    traced=$!; said=$({ strace -p $traced 2>&1 & } | head -n 1)
    echo \"$said\"; echo \"$said\" | grep -q ' attached'";

const CLOCKS: &str = "truncate -s 4096 /dev/shm/clock; \"$@\" with-clock /dev/shm/clock -- true";

const MEMORY_LIMITS: &str = "[ -e /sys/fs/cgroup/memory.max ] || [ -e /sys/fs/cgroup/memory/memory.limit_in_bytes ]";

/// On the node's disk, as a worker's pods are. A kubelet needs cgroups of its own even where runc does without.
const CONTAINERS: &str = "mkdir -p /var/lib/trial/rootfs; cd /var/lib/trial; cp \"$(command -v busybox)\" rootfs/true
    runc spec; sed -i 's/\"terminal\": true/\"terminal\": false/; s|\"sh\"|\"/true\"|' config.json
    runc run trial
    cd /sys/fs/cgroup; [ -e cgroup.controllers ] || { mkdir memory/trial; exit; }
    for controller in cpu memory pids; do
      grep -qw $controller cgroup.subtree_control || { echo \"it has no $controller controller\"; exit 1; }
    done";

/// kind's advice.
const INOTIFY: &str = "cd /proc/sys/fs/inotify; echo \"max_user_instances is $(cat max_user_instances)\"
    [ \"$(cat max_user_instances)\" -ge 512 ]";

const DELEGATE: &str = "run `sudo mkdir -p /etc/systemd/system/user@.service.d && printf '[Service]\\nDelegate=yes\\n' | \
    sudo tee /etc/systemd/system/user@.service.d/delegate.conf && sudo systemctl daemon-reload`, and log in again";

impl Facility {
    pub const ALL: [Self; 8] = [
        Self::PacketFilter,
        Self::SocketDestruction,
        Self::Tun,
        Self::Tracing,
        Self::Clocks,
        Self::MemoryLimits,
        Self::Containers,
        Self::Inotify,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::PacketFilter => "packet filter",
            Self::SocketDestruction => "connection resets",
            Self::Tun => "TUN devices",
            Self::Tracing => "tracing",
            Self::Clocks => "clocks",
            Self::MemoryLimits => "memory limits",
            Self::Containers => "containers in a node",
            Self::Inotify => "inotify",
        }
    }

    /// In a scenario's words.
    pub fn users(self) -> &'static str {
        match self {
            Self::PacketFilter => "the network faults",
            Self::SocketDestruction => "`reset` and `connect`",
            Self::Tun => "`delay` and `drop-on`",
            Self::Tracing => "`stall-disk`",
            Self::Clocks => "`clock` and `speed`",
            Self::MemoryLimits => "`limit-memory`",
            Self::Containers => "workers, and the kind, k3s and cluster-api drivers",
            Self::Inotify => "the kind, k3s and cluster-api drivers",
        }
    }

    pub fn is_used_by(self, needs: &Needs) -> bool {
        match self {
            Self::PacketFilter => needs.privileges.contains(&Privilege::Firewall),
            Self::SocketDestruction => needs.resets_connections,
            Self::Tun => needs.privileges.contains(&Privilege::Tun),
            Self::Tracing => needs.privileges.contains(&Privilege::Trace),
            Self::Clocks => needs.clocks || needs.speed.is_some(),
            Self::MemoryLimits => needs.limits_memory,
            Self::Containers => {
                needs.node_images.is_some()
                    || needs.builds.iter().any(|(component, _)| *component == Component::Kubelet)
            }
            Self::Inotify => needs.node_images.is_some(),
        }
    }

    /// Those without which the scenario is not run.
    pub fn required_by(needs: &Needs) -> Vec<Self> {
        Self::ALL.into_iter().filter(|facility| *facility != Self::Inotify && facility.is_used_by(needs)).collect()
    }

    /// Why it is not worth a trial.
    pub(super) fn ruled_out(self, host: &EngineHost) -> Option<&'static str> {
        match self {
            Self::Clocks if !Offset::CAN_MOVE_CLOCKS => Some("they can be moved on x86-64 only"),
            Self::MemoryLimits if !host.limits_memory => Some("the engine has no memory cgroup"),
            _ => None,
        }
    }

    /// A script that fails on a host without it, and what its container may do. Its arguments start rollproof.
    pub(super) fn trial(self) -> (&'static str, &'static [Privilege]) {
        match self {
            Self::PacketFilter => (PACKET_FILTER, &[Privilege::Firewall]),
            Self::SocketDestruction => (SOCKET_DESTRUCTION, &[Privilege::Firewall]),
            Self::Tun => (TUN, &[Privilege::Firewall, Privilege::Tun]),
            Self::Tracing => (TRACING, &[Privilege::Trace]),
            Self::Clocks => (CLOCKS, &[]),
            Self::MemoryLimits => (MEMORY_LIMITS, &[]),
            Self::Containers => (CONTAINERS, &[Privilege::Containers]),
            Self::Inotify => (INOTIFY, &[]),
        }
    }

    /// `said` is how its trial failed. A command is for the engine's machine.
    pub(super) fn lack(self, said: &str, host: &EngineHost) -> Lack {
        let remedy = match self {
            Self::PacketFilter => "run `sudo modprobe -a nf_tables nft_numgen nft_reject_ipv4`",
            Self::SocketDestruction if host.is_rootless => {
                "run `sudo modprobe tcp_diag`, or use an engine that runs as root"
            }
            Self::SocketDestruction => {
                "use a kernel with CONFIG_INET_DIAG_DESTROY, which Docker Desktop's lacks; on a Mac, `colima start` gives another"
            }
            Self::Tun => "run `sudo modprobe tun && sudo chmod 666 /dev/net/tun`",
            Self::Clocks if !Offset::CAN_MOVE_CLOCKS => "run it on x86-64",
            Self::Tracing | Self::Clocks => {
                "run `sudo sysctl kernel.yama.ptrace_scope=1`; ptrace does not work under emulation"
            }
            Self::MemoryLimits | Self::Containers if host.is_rootless && host.cgroups == Cgroups::V1 => {
                "boot with `systemd.unified_cgroup_hierarchy=1`, or use an engine that runs as root"
            }
            Self::MemoryLimits | Self::Containers if host.is_rootless => DELEGATE,
            Self::MemoryLimits => "boot with `cgroup_enable=memory`",
            Self::Containers => {
                "use an engine that grants what `docker run --cap-add SYS_ADMIN --security-opt seccomp=unconfined` asks for"
            }
            Self::Inotify => "run `sudo sysctl fs.inotify.max_user_instances=512`",
        };
        let lacks = if self == Self::Inotify { "is short of" } else { "lacks" };
        Lack {
            why: format!("the engine's host {lacks} {}, for {} ({said})", self.name(), self.users()),
            remedy: remedy.into(),
        }
    }
}
