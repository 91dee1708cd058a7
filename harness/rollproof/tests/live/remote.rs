//! The harness on a machine that is not on the engine's networks.

use std::time::Duration;

use testcontainers::core::wait::ExitWaitStrategy;
use testcontainers::core::{Mount, WaitFor};
use testcontainers::runners::SyncRunner;
use testcontainers::{GenericImage, ImageExt};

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
    let mounts = [
        Mount::bind_mount(socket.trim().trim_start_matches("unix://"), "/var/run/docker.sock"),
        Mount::bind_mount(env!("CARGO_BIN_EXE_rollproof"), "/usr/local/bin/rollproof"),
    ];
    let request = GenericImage::new("rollproof-test", &warm.id())
        .with_wait_for(WaitFor::exit(ExitWaitStrategy::new()))
        .with_startup_timeout(Duration::from_secs(20 * 60))
        .with_host_config_modifier(|host| host.network_mode = Some("none".into()))
        .with_cmd(["run", "rolling-upgrade"]);
    let container = mounts.into_iter().fold(request, ImageExt::with_mount).start().unwrap();
    let shown =
        String::from_utf8([container.stdout_to_vec().unwrap(), container.stderr_to_vec().unwrap()].concat()).unwrap();
    container.rm().unwrap();
    docker(&["rmi", &image]);
    assert!(shown.contains("rolling-upgrade: HELD"), "{shown}");
}
