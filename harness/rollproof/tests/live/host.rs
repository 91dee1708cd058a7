//! What a node can do to the machine that it runs on.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::process::Command;

use crate::helpers::*;
use crate::run::docker;

#[test]
fn a_node_cannot_connect_to_the_host_and_has_limits() {
    let stays_out = now("etcd-1", "nft flush ruleset; curl -m 1 $(cat /var/tmp/host); [ $? = 28 ]");
    // With a network fault, the node keeps the right to change its firewall.
    for fault in ["pause: {node: etcd-1, for: 10ms}", "drop: {node: etcd-1, port: 2379, for: 2s}"] {
        let steps = [&soon("etcd-1", "test -s /var/tmp/host"), &stays_out, fault, "reboot: etcd-1", &stays_out];
        let mut run = scenario(ONE, &steps, HARMLESS);
        run.arguments.push("--keep".into());
        let child = run.until_line("step 1");
        let (node, address) =
            (format!("rollproof-{}-etcd-1", run.id()), run.events("node-added")[0]["address"].clone());
        let host = TcpListener::bind(format!("{}.1:0", address.as_str().unwrap().rsplit_once('.').unwrap().0)).unwrap();
        host.set_nonblocking(true).unwrap();
        docker(&["exec", &node, "sh", "-c", &format!("echo {} >/var/tmp/host", host.local_addr().unwrap())]);
        let (output, reached) = (child.wait_with_output().unwrap(), host.accept().map(drop));
        let limits = docker(&["inspect", &node, "--format={{.HostConfig.Memory}} {{.HostConfig.PidsLimit}}"]);
        // The engine's own user may take the rules away, which shows that they were all that stood between.
        let opened = "nft flush ruleset; curl -m 1 $(cat /var/tmp/host)";
        Command::new("docker").args(["exec", &node, "sh", "-c", opened]).output().unwrap();
        crate::common::exits(0, &mut crate::common::rollproof(&["clean", &run.id()]));

        assert!(output.status.success(), "{}", crate::common::printed(&output));
        assert!(reached.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) && host.accept().is_ok());
        assert!(limits.split_whitespace().all(|limit| limit.parse::<u64>().unwrap() > 0), "{limits}");
    }
}
