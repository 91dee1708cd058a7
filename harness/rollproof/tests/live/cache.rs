//! A damaged cache mends itself, and `clean` can empty it.

use std::fs;

use crate::common::{exits, rollproof};
use crate::lifecycle::LONG_ETCD;
use crate::processes::{files_under, signal};
use crate::run::{Run, docker};

/// No other test uses this version.
const OLD_ETCD: &str = "cluster: {driver: etcd, etcd: 3.4.15, members: 1}\ninvariants: [etcd-quorum]";

fn volume() -> String {
    let volumes = docker(&["volume", "ls", "-q", "--filter=label=rollproof.cache"]);
    volumes.lines().find(|name| name.contains("etcd-3.4.15")).unwrap_or_default().to_owned()
}

fn damage_volume(script: &str) {
    let bases = docker(&["images", "rollproof-base", "--format", "{{.Repository}}:{{.Tag}}"]);
    let (mount, image) = (format!("{}:/volume", volume()), bases.lines().next().unwrap());
    docker(&["run", "--rm", "--network=none", "-v", &mount, "-w", "/volume", image, "sh", "-c", script]);
}

#[test]
#[ignore = "nightly"]
fn damaged_volumes_and_downloads_are_replaced() {
    let run = Run::of(OLD_ETCD);
    let cache = run.folder.with_file_name("cache");
    let holds = || exits(0, run.command().env("ROLLPROOF_CACHE", &cache));
    holds();
    for script in ["truncate -s 1000 etcd", "rm etcd", "printf junk | dd of=etcd conv=notrunc", "echo { >.stocked.json"]
    {
        damage_volume(script);
        holds();
    }
    for is_receipt in [false, true] {
        let files = files_under(&cache.join("releases"));
        let file = files.iter().find(|file| file.ends_with("receipt.json") == is_receipt).unwrap();
        fs::write(file, "junk").unwrap();
        damage_volume("rm etcd");
        holds();
        assert_ne!(fs::read(file).unwrap(), b"junk");
    }
}

/// Not the removal itself, which would cost a developer every image.
#[test]
#[ignore = "nightly"]
fn clean_offers_the_cache_only_while_no_run_uses_it() {
    let run = Run::of(LONG_ETCD);
    let (child, offer) = (run.until_line("step 1"), || exits(0, &mut rollproof(&["clean", "--cache", "--dry-run"])));
    let during = offer();
    signal(&child, nix::sys::signal::Signal::SIGINT);
    run.ends(child, 130);
    assert!(during.contains("left the cache") && !during.contains("the volume"), "{during}");
    let after = offer();
    for item in ["the volume rollproof-etcd-", "the image rollproof-base:"] {
        assert!(after.contains(&format!("would remove {item}")), "{after}");
    }
}
