//! Users' own programs beside the cluster.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::helpers::*;
use crate::run::{Run, docker};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/examples");

fn example(variant: &str) -> Run {
    let mut run = Run::of("");
    run.arguments[1] = format!("{EXAMPLES}/own-controller.yaml");
    run.arguments.extend(["--variant".into(), variant.into()]);
    run
}

#[test]
#[ignore = "nightly"]
fn the_trusting_example_stops_receiving_events() {
    let run = example("trusting");
    assert!(run.exits(1).contains("has no metadata.labels.acknowledged"));
    assert_eq!(run.result()["doubts"], serde_json::json!([]));
}

#[test]
#[ignore = "nightly"]
fn the_wary_example_survives() {
    let run = example("wary");
    run.exits(0);
    assert!(run.log("acknowledger", "controller").contains("acknowledged after"));
}

/// An image that has BusyBox and nothing else, not even `/bin/sh`.
struct Image(String);

impl Image {
    fn new() -> Self {
        run_steps(ONE, &["pause: {node: etcd-1, for: 10ms}"]);
        let base = docker(&["images", "-q", "rollproof-base"]).lines().next().unwrap().to_owned();
        let pack = ["run", "--rm", "--network=none", &base, "tar", "-cC", "/usr/bin", "busybox"];
        let layer = Command::new("docker").args(pack).output().unwrap().stdout;
        let name = format!("rollproof-test-image:{}", std::process::id());
        let settings =
            [r#"ENTRYPOINT ["/busybox"]"#, "ENV FROM_IMAGE=yes", "USER 1234"].map(|line| format!("-c={line}"));
        let mut import = Command::new("docker")
            .arg("import")
            .args(settings)
            .args(["-", &name])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        import.stdin.take().unwrap().write_all(&layer).unwrap();
        assert!(import.wait().unwrap().success());
        Self(name)
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let _ = Command::new("docker").args(["rmi", &self.0]).output();
    }
}

#[test]
#[ignore = "nightly"]
fn faults_reach_an_image_that_has_no_tools() {
    let image = Image::new();
    let program = "echo starting $FROM_IMAGE $OWN; exec /busybox httpd -f -p 8081 -h /var/run/secrets/kubernetes.io/serviceaccount";
    let answers = "curl -sm 1 web:8081/namespace | grep shop";
    let run = run_steps(
        &format!(
            "kubernetes: 1.34.3, controlPlanes: 1, controllers: {{web: {{image: '{}', args: [sh, -c, '{program}'], \
             env: {{OWN: mine}}, namespace: shop, clusterRole: view, ready: {{port: 8081, path: /namespace}}}}}}",
            image.0
        ),
        &[
            &now("cp-1", answers),
            &soon(
                "cp-1",
                "curl -sk -H \"Authorization: Bearer $(curl -s web:8081/token)\" https://balancer:6443/api/v1/secrets \
                 | grep 'system:serviceaccount:shop:web.*cannot list'",
            ),
            "pause: web",
            &now("cp-1", &not(answers)),
            "heal",
            "partition: web",
            &now("cp-1", &not(answers)),
            "heal",
            "kill: web",
            "wait: {ready: web}",
            "reboot: web",
            &soon("cp-1", answers),
        ],
    );
    assert_eq!(run.log("web", "controller").matches("starting yes mine").count(), 3);
}
