//! Faults on kubeadm's clusters. Each check looks from inside a node.

use std::fs;

use crate::helpers::{HARMLESS, not, now, run_steps, scenario};

const ETCD: &str = "--cacert /etc/kubernetes/pki/etcd/ca.crt --cert /etc/kubernetes/pki/etcd/peer.crt \
                    --key /etc/kubernetes/pki/etcd/peer.key";
const ALL_READY: &str = "wait: {ready: {}, within: 3m}";

fn runs(process: &str) -> String {
    format!("pgrep --runstates S,R,D -f '^[^ ]*{process}( |$$)'")
}

fn soon(node: &str, script: &str) -> String {
    format!("wait: {{within: 90s, {}}}", now(node, script))
}

fn host_sysctls() -> Vec<String> {
    let names = [
        "vm/overcommit_memory",
        "vm/panic_on_oom",
        "kernel/panic",
        "kernel/panic_on_oops",
        "kernel/keys/root_maxkeys",
        "kernel/keys/root_maxbytes",
        "net/netfilter/nf_conntrack_max",
    ];
    names.map(|name| fs::read_to_string(format!("/proc/sys/{name}")).unwrap_or_default()).into()
}

#[test]
#[ignore = "nightly"]
fn process_faults_reach_static_pods_and_services() {
    let (scheduler, before) = (runs("kube-scheduler"), host_sysctls());
    run_steps(
        "driver: kind, kubernetes: 1.34.3, controlPlanes: 1",
        &[
            "keep-down: {node: cp-1, component: [kube-scheduler]}",
            "observe: 4s",
            &now("cp-1", &not(&scheduler)),
            "heal",
            &soon("cp-1", &scheduler),
            "pause: {node: cp-1, component: kube-scheduler}",
            &now("cp-1", &not(&scheduler)),
            "heal",
            &now("cp-1", &scheduler),
            "restart: {node: cp-1, component: kube-scheduler, flags: [--v=3], version: 1.33.4}",
            &now("cp-1", "/proc/$$(pgrep -f 'kube-scheduler .*--v=3$$')/exe --version | grep 1.33.4"),
            "heal",
            &soon("cp-1", &format!("{scheduler} && {}", not("pgrep -f 'kube-scheduler .*--v=3$$'"))),
            "restart: {node: cp-1, component: kubelet, flags: [--v=3]}",
            &now("cp-1", "pgrep -f 'kubelet .*--v=3$$'"),
            "heal",
            "keep-down: {node: cp-1, component: [kubelet, containerd]}",
            "observe: 3s",
            &now("cp-1", &format!("{} && {}", not(&runs("kubelet")), not(&runs("containerd")))),
            "heal",
            ALL_READY,
            "kill: {node: cp-1, component: kube-controller-manager}",
            "terminate: {node: cp-1, component: kube-scheduler}",
            "signal: {node: cp-1, component: kubelet, signal: SIGKILL}",
            ALL_READY,
        ],
    );
    assert_eq!(host_sysctls(), before);
}

#[test]
#[ignore = "nightly"]
fn node_network_and_etcd_faults_reach_a_kubeadm_cluster() {
    let answers = |to: &str| format!("curl -sS --http1.1 -m 1 {ETCD} https://{to}:2379/version");
    let members = |count: u8| {
        let list = format!("curl -sS {ETCD} https://localhost:2379/v3/cluster/member/list -d '{{}}'");
        soon("cp-1", &format!("[ $$({list} | grep -o peerURLs | wc -l) = {count} ]"))
    };
    run_steps(
        "driver: kind, kubernetes: 1.34.3",
        &[
            "partition: cp-3",
            &now("cp-1", &not(&answers("cp-3"))),
            "heal",
            "delay: {node: cp-3, by: 700ms, port: 2379}",
            &now("cp-1", &not(&answers("cp-3"))),
            "heal",
            "reject: {node: cp-3, port: 2379}",
            &now("cp-1", &not(&answers("cp-3"))),
            "heal",
            &soon("cp-1", &answers("cp-3")),
            "reset: {node: cp-3, port: 2380}",
            "vanish: cp-3",
            &now("cp-1", &not(&answers("cp-3"))),
            "heal",
            "crash: cp-3",
            &now("cp-1", &not(&answers("cp-3"))),
            "heal",
            ALL_READY,
            "etcd-move-leader",
            "heal",
            "etcd-compact",
            "etcd-defragment: cp-1",
            "etcd-add-member",
            &members(4),
            "heal",
            "etcd-remove-member: cp-3",
            &members(2),
            "heal",
            &members(3),
            ALL_READY,
            &now("cp-2", "touch /var/before"),
            "wipe: cp-2",
            &now("cp-2", "[ ! -e /var/before ]"),
            &members(3),
            ALL_READY,
            "etcd-snapshot",
            "etcd-restore",
            ALL_READY,
        ],
    );
}

#[test]
#[ignore = "nightly"]
fn a_kind_config_shapes_the_cluster() {
    let run = scenario(
        "driver: kind, kubernetes: 1.34.3, kindConfig: ./kind.yaml",
        &[
            "wait: {object: {kind: Node, name: worker-1, field: metadata.labels.tier, equals: back}, within: 5s}",
            "wait: {object: {kind: Service, name: kubernetes, field: spec.clusterIP, equals: 10.100.0.1}, within: 5s}",
            &now("cp-1", "pgrep -f 'kube-apiserver .*--event-ttl=2h'"),
        ],
        HARMLESS,
    );
    let config = "kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking: {serviceSubnet: 10.100.0.0/24}
kubeadmConfigPatches: ['{kind: ClusterConfiguration, apiServer: {extraArgs: {event-ttl: 2h}}}']
nodes: [{role: control-plane}, {role: worker, labels: {tier: back}}]";
    fs::write(run.folder.with_file_name("kind.yaml"), config).unwrap();
    run.exits(0);
    assert!(
        run.log("cp-1", "kube-apiserver").contains("Serving securely")
            && run.log("worker-1", "kubelet").contains("Started kubelet")
    );
}
