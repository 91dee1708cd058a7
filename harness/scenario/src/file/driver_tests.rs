//! The settings, steps and invariants that each driver refuses.

use super::step_tests::assert_refused;

#[test]
fn the_external_driver_refuses_what_it_cannot_do() {
    assert_refused(
        "driver-external",
        &[
            (
                "cluster: {driver: external, kubernetes: 1.33.4}\ninvariants: [api-available]",
                "does not lay out an external cluster",
            ),
            ("cluster: {driver: external}\nsteps: [{kill: cp-1}]\ninvariants: [api-available]", "cannot do `kill`"),
            (
                "cluster: {driver: external}\nsteps: [{wait: {request: /version}}]\ninvariants: [api-available]",
                "cannot do `wait`",
            ),
            ("cluster: {driver: external}\ninvariants: [etcd-quorum]", "cannot observe `etcd-quorum`"),
            ("cluster: {driver: external}\nload: [{controllers: 1}]\ninvariants: [api-available]", "has no `load`"),
            (
                "cluster: {driver: external}\nfaults: {after: 1s, do: {observe: 1s}}\ninvariants: [api-available]",
                "has no `faults`",
            ),
            ("cluster: {driver: external}\nquiet: true\ninvariants: [api-available]", "has no `quiet`"),
            (
                "cluster: {driver: external}\nsteps: [{upgrade: {to: 1.34.3}}]\ninvariants: [upgrade-complete]",
                "no command that upgrades",
            ),
            (
                "cluster: {driver: external, external: {upgrade: [up]}}\nsteps: [{upgrade: {to: 1.34.3, strategy: replace}}]\ninvariants: [upgrade-complete]",
                "own command does this upgrade",
            ),
            (
                "cluster: {driver: external, external: {upgrade: [up]}}\nsteps: [{upgrade: {to: 1.34.3}}]\ninvariants: [api-available]",
                "nothing would judge a command that fails",
            ),
        ],
    );
}

#[test]
fn the_kind_driver_refuses_what_it_cannot_do() {
    assert_refused(
        "driver-kind",
        &[
            ("cluster: {driver: kind, kubernetes: 1.24.0}", "cannot run Kubernetes 1.24.0"),
            ("cluster: {driver: kind, kubernetes: /no/such}", "takes versions, and no paths"),
            ("cluster: {driver: kind, kubernetes: 1.33.4, bootstrap: true}", "has no `bootstrap`"),
            ("cluster: {driver: kind, kubernetes: 1.33.4, vault: 1.21.4}", "has no `vault`"),
            ("cluster: {driver: kind, kubernetes: 1.33.4, audit: true}", "has no `audit`"),
            ("cluster: {driver: kind, kubernetes: 1.33.4, external: {}}", "has no `external`"),
            ("cluster: {driver: kind, kubernetes: 1.33.4, versions: {kube-scheduler: 1.33.2}}", "has no `versions`"),
            ("cluster: {driver: kind, kubernetes: 1.33.4, nodes: {cp-1: {}}}", "has no `nodes`"),
            ("cluster: {driver: kind, kubernetes: 1.33.4, certificates: {lifetimes: 1d}}", "has no `certificates`"),
            (
                "cluster: {driver: kind, kubernetes: 1.33.4, kubeletCertificates: client-and-serving-csr}",
                "has no `kubeletCertificates`",
            ),
            ("cluster: {driver: kind, kubernetes: 1.33.4, etcdEndpoints: all}", "has no `etcdEndpoints: all`"),
            (
                "cluster: {driver: kind, kubernetes: 1.33.4, controllersVia: balancer}",
                "has no `controllersVia: balancer`",
            ),
            (
                "cluster: {driver: kind, kubernetes: 1.33.4, flags: {kube-apiserver: {v: null}}}",
                "cannot take a flag away",
            ),
            ("cluster: {driver: kind, kubernetes: 1.33.4, kindConfig: /no/such.yaml}", "cannot use /no/such.yaml"),
            ("cluster: {driver: kind, kubernetes: 1.33.4}\nsteps: [{clock: 1h}]", "cannot do `clock`"),
            (
                "cluster: {driver: kind, kubernetes: 1.33.4}\nsteps: [{upgrade: {to: 1.34.3, etcd: 3.5.30}}]",
                "has no `etcd`",
            ),
            (
                "cluster: {driver: kind, kubernetes: 1.33.4}\nsteps: [{upgrade: {to: 1.34.3, components: [kube-apiserver]}}]",
                "has no `components`",
            ),
            (
                "cluster: {driver: kind, kubernetes: 1.33.4}\nsteps: [{upgrade: {to: 1.34.3, onFailure: roll-back}}]",
                "has no `onFailure: roll-back`",
            ),
            (
                "cluster: {driver: kind, kubernetes: 1.33.4}\nsteps: [{upgrade: {to: 1.34.3, waitForProbes: true}}]",
                "has no `waitForProbes`",
            ),
            (
                "cluster: {driver: kind, kubernetes: 1.33.4}\nsteps: [{join: {learner: false}}]",
                "has no `learner: false`",
            ),
            ("cluster: {driver: kind, kubernetes: 1.33.4}\nsteps: [{join: {wait: false}}]", "has no `wait: false`"),
            (
                "cluster: {driver: kind, kubernetes: 1.33.4}\nsteps: [{kill: {node: cp-1, component: node-agent}}]",
                "has no `node-agent`",
            ),
            (
                "cluster: {driver: kind, kubernetes: 1.33.4}\nsteps: [{restart: {node: cp-1, component: etcd, version: 3.5.30}}]",
                "has no `version for etcd`",
            ),
            ("cluster: {driver: kind, kubernetes: 1.33.4}\ninvariants: [certs-valid]", "cannot observe `certs-valid`"),
        ],
    );
}

#[test]
fn the_k3s_driver_refuses_what_it_cannot_do() {
    assert_refused(
        "driver-k3s",
        &[
            ("cluster: {driver: k3s, kubernetes: 1.33.4, etcd: 3.5.30}", "has no `etcd`"),
            (
                "cluster: {driver: k3s, kubernetes: 1.33.4, kubeadmFeatureGates: {A: true}}",
                "has no `kubeadmFeatureGates`",
            ),
            (
                "cluster: {driver: k3s, kubernetes: 1.33.4, kubeletCertificates: client-csr}",
                "has no `kubeletCertificates`",
            ),
            ("cluster: {driver: k3s, kubernetes: 1.33.4}\nsteps: [{wipe: cp-1}]", "cannot do `wipe`"),
            (
                "cluster: {driver: k3s, kubernetes: 1.33.4}\nsteps: [{delete-file: {node: cp-1, path: /a}}]",
                "cannot do `delete-file`",
            ),
            (
                "cluster: {driver: k3s, kubernetes: 1.33.4}\nsteps: [{kill: {node: cp-1, component: etcd}}]",
                "cp-1 has no etcd",
            ),
            (
                "cluster: {driver: k3s, kubernetes: 1.33.4}\nsteps: [{restart: {node: cp-1, flags: [--v=2]}}]",
                "has no `flags`",
            ),
            (
                "cluster: {driver: k3s, kubernetes: 1.33.4}\nsteps: [{restart: {node: cp-1, version: 1.34.3}}]",
                "has no `version`",
            ),
            (
                "cluster: {driver: k3s, kubernetes: 1.33.4}\ninvariants: [watch-current]",
                "cannot observe `watch-current`",
            ),
        ],
    );
}

#[test]
fn the_etcd_driver_refuses_what_it_cannot_do() {
    assert_refused(
        "driver-etcd",
        &[
            ("cluster: {driver: etcd, kubernetes: 1.33.4}", "runs no Kubernetes"),
            ("cluster: {driver: etcd, workers: 1}", "runs no Kubernetes"),
            ("cluster: {driver: etcd, members: 6}", "cannot start with 6 members"),
            ("cluster: {driver: etcd, images: {1.33.4: a}}", "has no `images`"),
            ("cluster: {driver: etcd, vault: 1.21.4}", "has no Kubernetes for this"),
            ("cluster: {driver: etcd, flags: {kube-apiserver: [--v=2]}}", "there is no kube-apiserver"),
            ("cluster: {driver: etcd}\nsteps: [{request: /version}]", "cannot do `request`"),
            ("cluster: {driver: etcd}\nsteps: [{wait: {object: {kind: Pod, name: a}}}]", "has no Kubernetes for this"),
            (
                "cluster: {driver: etcd}\nsteps: [{upgrade: {to: 3.5.30, etcd: 3.5.30}}]",
                "already names the etcd version",
            ),
            ("cluster: {driver: etcd}\ninvariants: [api-available]", "cannot observe `api-available`"),
        ],
    );
}
