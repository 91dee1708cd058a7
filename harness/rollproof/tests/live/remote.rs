//! The harness on a machine that is not on the engine's networks.

use std::process::Command;

use crate::common::exits;
use crate::helpers::HARMLESS;
use crate::run::{Run, docker};

#[test]
#[ignore = "nightly"]
fn rolling_upgrade_holds_from_a_container_that_has_only_the_engines_socket() {
    // This fills the engine's volumes, since the container has no network to download with.
    let warm = Run::of(&format!(
        "cluster: {{kubernetes: 1.33.4, controlPlanes: 1}}\nsteps: [{{upgrade: {{to: 1.34.3}}}}]\n{HARMLESS}"
    ));
    warm.exits(0);
    let context = warm.folder.with_file_name("context");
    std::fs::create_dir(&context).unwrap();
    let bases = docker(&["images", "rollproof-base", "--format", "BASE={{.Repository}}:{{.Tag}}"]);
    let recipe = concat!(env!("CARGO_MANIFEST_DIR"), "/../../images/Dockerfile");
    let image = format!("rollproof-test:{}", warm.id());
    let base = bases.lines().next().unwrap();
    docker(&[
        "build",
        "--target=runtime",
        "--build-arg",
        base,
        "--build-arg",
        "PACKAGES=",
        "-t",
        &image,
        "-f",
        recipe,
        context.to_str().unwrap(),
    ]);

    let socket = docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]);
    let mount = format!("{}:/var/run/docker.sock", socket.trim().trim_start_matches("unix://"));
    let binary = concat!(env!("CARGO_BIN_EXE_rollproof"), ":/usr/local/bin/rollproof:ro");
    let container = ["run", "--rm", "--network=none", "-v", &mount, "-v", binary, &image];
    let shown = exits(0, Command::new("docker").args(container).args(["run", "rolling-upgrade"]));
    docker(&["rmi", &image]);
    assert!(shown.contains("rolling-upgrade: HELD"), "{shown}");
}
