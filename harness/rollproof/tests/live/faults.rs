//! Each fault's effect, and its undoing, on real etcd members.

use crate::helpers::*;

const HEAL: &str = "heal";
const READY: &str = "wait: {ready: {}, within: 30s}";

#[test]
fn process_faults() {
    let (note_pid, new_pid) =
        (&now("etcd-1", "pgrep -x etcd >/tmp/pid"), &soon("etcd-1", "pgrep -x etcd | grep -vxf /tmp/pid"));
    let is_down = &now("etcd-1", "! pgrep -x etcd");
    let down_meanwhile = |fault: &str| {
        format!("parallel: [{{{fault}: etcd-1, for: 2s}}, {{sequence: [{{observe: 1.5s}}, {{{is_down}}}]}}]")
    };
    let run = run_steps(
        ONE,
        &[
            note_pid,
            "kill: etcd-1",
            new_pid,
            READY,
            &down_meanwhile("kill"),
            READY,
            &down_meanwhile("terminate"),
            READY,
            note_pid,
            "signal: {node: etcd-1, signal: QUIT}",
            new_pid,
            READY,
            "keep-down: etcd-1",
            "observe: 1s",
            is_down,
            HEAL,
            READY,
            "pause: etcd-1",
            &now("etcd-1", &curl("etcd-1", 2379, 28)),
            HEAL,
            &now("etcd-1", &curl("etcd-1", 2379, 0)),
            note_pid,
            "restart: etcd-1",
            new_pid,
            READY,
            "restart: {node: etcd-1, component: etcd, flags: [--snapshot-count=77], version: 3.5.30}",
            READY,
            &now("etcd-1", &format!("pgrep -f count=7[7] && {}", etcd("maintenance/status", "{}", "3.5.30"))),
            HEAL,
            READY,
            &now("etcd-1", &format!("! pgrep -f count=7[7] && {}", etcd("maintenance/status", "{}", "3.5.16"))),
        ],
    );
    let log = run.log("etcd-1", "etcd");
    assert!(log.contains("SIGQUIT: quit") && log.contains("\"signal\":\"terminated\""));
    assert!(run.events("process-exited").iter().all(|exit| exit["asked"] == true));
}

#[test]
fn node_faults() {
    let mark = &now("etcd-2", "touch /var/lib/mark /dev/shm/mark");
    let (rebooted, unreachable) =
        (&now("etcd-2", "[ -e /var/lib/mark -a ! -e /dev/shm/mark ]"), &now("etcd-1", &not(&curl("etcd-2", 2379, 0))));
    let run = scenario(
        THREE,
        &[
            mark,
            "crash: etcd-2",
            unreachable,
            HEAL,
            READY,
            rebooted,
            mark,
            "reboot: etcd-2",
            READY,
            rebooted,
            "vanish: etcd-2",
            &now("etcd-1", &curl("etcd-2", 1, 28)),
            &now("etcd-2", "pgrep -x -r T etcd"),
            HEAL,
            READY,
            &now("etcd-1", &curl("etcd-2", 1, 7)),
            "wipe: etcd-2",
            READY,
            &now("etcd-2", "[ ! -e /var/lib/mark ]"),
        ],
        "invariants: [no-lost-writes, no-crash-loop, etcd-members-match, etcd-quorum]",
    );
    run.exits(0);
    assert!(run.log("etcd-1", "etcd").contains("promote member"));
}

#[test]
fn network_faults() {
    let sees = |from, to, port, code| now(from, &curl(to, port, code));
    let well = &sees("etcd-1", "etcd-2", 2379, 0);
    let seconds = |test| {
        now(
            "etcd-1",
            &format!(
                "{CURL} -m 9 -o /dev/null -w '%{{time_connect}}' https://etcd-2:2379/version | awk '{{ exit !({test}) }}'"
            ),
        )
    };
    let connects = |test| {
        now(
            "etcd-1",
            &format!(
                "for i in $(seq 30); do curl -s -m 0.2 etcd-2:1; echo $?; done | grep -c 28 | awk '{{ exit !({test}) }}'"
            ),
        )
    };
    let peers = "ss -Htn state established '( dport = :2380 )' | awk '{ print $3 }'";
    run_steps(
        THREE,
        &[
            "partition: etcd-2",
            &sees("etcd-1", "etcd-2", 2379, 28),
            &sees("etcd-2", "etcd-3", 2379, 28),
            &sees("etcd-1", "etcd-3", 2379, 0),
            "wait: {metric: {component: etcd, node: etcd-2, series: etcd_server_has_leader, max: 0}}",
            HEAL,
            well,
            READY,
            "partition: {node: etcd-2, peers: etcd-1, ports: 2379}",
            &sees("etcd-1", "etcd-2", 2379, 28),
            &sees("etcd-1", "etcd-2", 2380, 0),
            &sees("etcd-3", "etcd-2", 2379, 0),
            HEAL,
            well,
            // One way: the SYN arrives, as the count of half-open connections shows, and the answer does not leave.
            "partition: {node: etcd-2, direction: out, ports: 2379}",
            // The kernel forgets such a connection after 1 s, when it cannot send its answer again.
            &now("etcd-1", "curl -m 0.2 etcd-2:2379; [ $? = 28 ]"),
            &now("etcd-2", "ss -Htn state syn-recv | grep 2379"),
            HEAL,
            well,
            "drop: {node: etcd-2, direction: in, ports: 1}",
            &sees("etcd-1", "etcd-2", 1, 28),
            HEAL,
            &sees("etcd-1", "etcd-2", 1, 7),
            "reject: {node: etcd-2, peers: etcd-1}",
            &sees("etcd-1", "etcd-2", 2379, 7),
            &sees("etcd-2", "etcd-1", 2379, 7),
            HEAL,
            well,
            "loss: {node: etcd-2, ports: 1, share: 30%}",
            &connects("$1 > 3 && $1 < 28"),
            HEAL,
            &connects("$1 == 0"),
            "delay: {node: etcd-2, peers: etcd-1, ports: 2379, by: 200ms}",
            &seconds("$1 > 0.4 && $1 < 0.9"),
            HEAL,
            &seconds("$1 < 0.2"),
            READY,
            &soon("etcd-2", &format!("{peers} | tee /tmp/before | grep .")),
            "reset: {node: etcd-2, ports: 2380}",
            &now("etcd-2", &format!("! {peers} | grep -xFf /tmp/before")),
            READY,
        ],
    );
}

#[test]
fn member_faults() {
    let list =
        |test: &str| soon("etcd-1", &format!("{} >/tmp/list; {test}", etcd("cluster/member/list", "{}", "members")));
    let (learns, votes) =
        (&list("grep 'etcd-4[^}]*isLearner' /tmp/list"), &list("grep etcd-4 /tmp/list && ! grep isLearner /tmp/list"));
    let leads = |node| soon(node, &format!("{CURL} https://localhost:2379/metrics | grep '^etcd_server_is_leader 1'"));
    let run = scenario(
        THREE,
        &[
            "{etcd-add-member: etcd-4, id: add}",
            learns,
            "{etcd-promote-member: etcd-4, id: promote}",
            votes,
            "heal: promote",
            learns,
            "heal: add",
            &list("grep etcd-3 /tmp/list && ! grep 94:2380 /tmp/list"),
            "etcd-remove-member: etcd-3",
            &list("grep etcd-2 /tmp/list && ! grep etcd-3 /tmp/list"),
            HEAL,
            &list("grep etcd-3 /tmp/list && ! grep isLearner /tmp/list"),
            READY,
            "{command: {node: etcd-leader, run: 'true'}, id: first}",
            "{etcd-move-leader: etcd-follower, id: move}",
            &leads("{targetOf: move}"),
            HEAL,
            &leads("{targetOf: first}"),
        ],
        "invariants: [no-lost-writes, no-crash-loop, etcd-members-match]",
    );
    run.exits(0);
}

#[test]
fn store_faults() {
    let read =
        |revision: u8, expected| etcd("kv/range", &format!(r#"{{"key": "aw==", "revision": {revision}}}"#), expected);
    let inode = "stat -c %i /var/lib/etcd/member/snap/db";
    run_steps(
        THREE,
        &[
            &soon("etcd-1", &read(3, "header")),
            "observe: 500ms",
            "etcd-compact",
            &soon("etcd-1", &read(3, "compacted")),
            &now("etcd-1", &format!("{inode} >/tmp/inode")),
            "etcd-defragment: etcd-1",
            &now("etcd-1", &format!("{inode} | grep -vxf /tmp/inode")),
            "etcd-snapshot",
            &now("etcd-1", &put()),
            &now("etcd-2", &read(0, "kvs")),
            "etcd-restore",
            READY,
            &now("members", &format!("{} && {}", read(0, "header"), not(&read(0, "kvs")))),
            HEAL,
            READY,
            &now("members", &read(0, "kvs")),
        ],
    );
}

#[test]
fn a_restore_loses_writes_and_the_invariant_says_so() {
    let run = scenario(
        ONE,
        &["etcd-snapshot", "observe: 1s", "etcd-restore", READY],
        "invariants: [no-lost-writes, etcd-quorum]",
    );
    run.exits(1);
    assert_eq!(run.violated(), ["no-lost-writes"]);
}

#[test]
fn disk_and_file_faults() {
    let (writes, hangs) = (&soon("etcd-1", &put()), &now("etcd-1", &not(&put())));
    let (free, key) = ("df --output=avail -k /var/lib | tail -n 1", "/etc/kubernetes/pki/etcd/server.key");
    run_steps(
        ONE,
        &[
            "stall-disk: etcd-1",
            hangs,
            HEAL,
            writes,
            "stall-disk: {node: etcd-1, calls: writes}",
            hangs,
            HEAL,
            writes,
            &format!("delete-file: {{node: etcd-1, path: {key}}}"),
            &now("etcd-1", &curl("etcd-1", 2379, 35)),
            HEAL,
            writes,
            &format!("replace-file: {{node: etcd-1, path: {key}, content: \"it's $(no) key\"}}"),
            &now("etcd-1", &format!("grep -F '$(no) key' {key}")),
            HEAL,
            writes,
            "fill-disk: etcd-1",
            &now("etcd-1", "! dd if=/dev/zero of=/var/lib/more bs=1M count=1"),
            HEAL,
            &now("etcd-1", &format!("[ $({free}) -gt 500000 ]")),
            writes,
        ],
    );
}

#[test]
fn a_foreign_authority_cuts_a_member_off() {
    run_steps(
        THREE,
        &[
            "issue-certificates: {node: etcd-2, of: etcd, ca: foreign}",
            &soon("etcd-1", &curl("etcd-2", 2380, 60)),
            "wait: {log: {node: etcd-1, matches: 'tls: bad certificate'}, within: 30s}",
            HEAL,
            READY,
            &now("etcd-1", &curl("etcd-2", 2380, 0)),
        ],
    );
}
