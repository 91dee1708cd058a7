use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use indicatif::{MultiProgress, ProgressDrawTarget};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use rollproof_core::version::Minor;

use super::test_server::{Failure, Server};
use super::*;
use crate::image::upload::Contents;

/// In no catalogue, so that only the test's own server is ever asked.
const VERSION: Version = Version::new(9, 8, 7);
const KUBECTL: &[u8] = b"the bytes of a kubectl, enough of them to be cut several times";

struct Fixture {
    server: Server,
    sources: Sources,
    cache: TempDir,
    /// Where the server has kubectl.
    path: String,
}

impl Fixture {
    async fn new() -> Self {
        let (server, cache) = (Server::start().await, TempDir::new().unwrap());
        let site = |name| below(&server.url, name);
        let sources = Sources {
            cache: Cache::at(cache.path().to_owned()),
            progress: DownloadBars::new(MultiProgress::with_draw_target(ProgressDrawTarget::hidden())),
            sites: Sites(["conda", "kubernetes", "etcd/", "vault", "containerd", "capi"].map(site)),
        };
        let path = format!("/kubernetes/v{VERSION}/bin/linux/{}/kubectl", architecture());
        server.publish(&path, KUBECTL);
        server.publish(&format!("{path}.sha256"), sha256(KUBECTL));
        Self { server, sources, cache, path }
    }

    async fn kubectl(&self) -> Result<Vec<u8>> {
        let release = self.sources.obtain(Package::Kubectl, &VERSION).await?;
        Ok(binaries(&release).remove("kubectl").unwrap())
    }

    async fn kubectl_pinned_to(&self, contents: &[u8]) -> Result<Release> {
        let pin = Pin { file: "kubernetes-client-9.8.7-0.conda".to_owned(), sha256: sha256(contents) };
        self.sources.obtain_from(&[Source::Conda(&pin), Source::Official], Package::Kubectl, &VERSION).await
    }

    fn cached(&self, file: &str) -> PathBuf {
        let folder = self.cache.path().join(format!("releases/kubectl-{VERSION}-{}", architecture()));
        fs::create_dir_all(&folder).unwrap();
        folder.join(file)
    }

    fn cache_is_empty(&self) -> bool {
        fs::read_dir(self.cache.path().join("releases")).unwrap().next().is_none()
    }

    fn requests(&self) -> Vec<usize> {
        self.server.requests(&self.path)
    }
}

const PINNED_PATH: &str = "/conda/linux-64/kubernetes-client-9.8.7-0.conda";

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn binaries(release: &Release) -> BTreeMap<String, Vec<u8>> {
    let mut binaries = BTreeMap::<_, Vec<u8>>::new();
    let mut keep = |name: &str, _, binary: &mut dyn std::io::Read| {
        binary.read_to_end(binaries.entry(name.to_owned()).or_default())?;
        Ok(())
    };
    release.unpack(&mut keep).unwrap();
    binaries
}

#[tokio::test]
async fn etcd_comes_out_of_the_official_tarball() {
    let fixture = Fixture::new().await;
    let name = format!("etcd-v{VERSION}-linux-{}", architecture());
    let mut tarball = Contents::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (file, contents) in [("Documentation/etcd", "prose"), ("etcd", "server"), ("etcdctl", "client")] {
        tarball.add_bytes(&format!("{name}/{file}"), contents.as_bytes()).unwrap();
    }
    let tarball = tarball.finish().unwrap().finish().unwrap();
    let sums = format!("{}  etcd-v{VERSION}-darwin-arm64.zip\n{}  {name}.tar.gz\n", sha256(b"other"), sha256(&tarball));
    fixture.server.publish(&format!("/etcd/v{VERSION}/SHA256SUMS"), sums);
    fixture.server.publish(&format!("/etcd/v{VERSION}/{name}.tar.gz"), tarball);

    let release = fixture.sources.obtain(Package::Etcd, &VERSION).await.unwrap();
    assert_eq!(release.origin(), "official release etcd 9.8.7");
    assert_eq!(binaries(&release), BTreeMap::from([("etcd".to_owned(), b"server".to_vec())]));
}

#[tokio::test]
async fn a_wrong_checksum_is_an_error_and_is_not_cached() {
    let fixture = Fixture::new().await;
    fixture.server.publish(&fixture.path, "something else");
    let error = fixture.kubectl().await.unwrap_err();
    assert!(error.to_string().contains("wrong checksum"), "{error:#}");
    assert!(fixture.cache_is_empty());
}

#[tokio::test]
async fn a_wrong_checksum_is_not_hidden_by_the_next_source() {
    let fixture = Fixture::new().await;
    fixture.server.publish(PINNED_PATH, "something else");
    assert!(fixture.kubectl_pinned_to(b"package").await.unwrap_err().is::<WrongChecksum>());
}

#[tokio::test]
async fn the_first_source_that_answers_wins() {
    let fixture = Fixture::new().await;
    fixture.server.publish(PINNED_PATH, "package");
    assert_eq!(fixture.kubectl_pinned_to(b"package").await.unwrap().origin(), "conda-forge kubernetes-client 9.8.7");

    let fixture = Fixture::new().await;
    fixture.server.publish(PINNED_PATH, "package");
    fixture.server.arrange(PINNED_PATH, [Failure::CutAfter(0); 9]);
    assert_eq!(fixture.kubectl_pinned_to(b"package").await.unwrap().origin(), "official release kubectl 9.8.7");
}

#[tokio::test]
async fn when_all_sources_fail_each_is_named_with_its_cause_but_no_password() {
    let mut fixture = Fixture::new().await;
    fixture.sources.sites.0[Site::Kubernetes as usize].set_username("me").unwrap();
    fixture.sources.sites.0[Site::Kubernetes as usize].set_password(Some("secret")).unwrap();
    fixture.server.arrange(&fixture.path, [Failure::Unavailable; 9]);
    let error = format!("{:#}", fixture.kubectl_pinned_to(b"package").await.unwrap_err());
    for (source, cause) in [("- conda-forge:", "404"), ("- official release:", "503")] {
        assert!(error.lines().any(|line| line.contains(source) && line.contains(cause)), "{error}");
    }
    assert!(!error.contains("secret"), "{error}");
}

#[tokio::test]
async fn a_busy_server_is_asked_again() {
    let fixture = Fixture::new().await;
    fixture.server.arrange(&fixture.path, [Failure::Unavailable; 2]);
    assert_eq!(fixture.kubectl().await.unwrap(), KUBECTL);
    assert_eq!(fixture.requests(), [0, 0, 0]);
}

#[tokio::test]
async fn a_cut_download_resumes_for_as_long_as_it_gains() {
    let fixture = Fixture::new().await;
    fixture.server.arrange(&fixture.path, [Failure::CutAfter(10); 5]);
    assert_eq!(fixture.kubectl().await.unwrap(), KUBECTL);
    assert_eq!(fixture.requests(), [0, 10, 20, 30, 40, 50]);
}

#[tokio::test]
async fn a_server_that_cannot_resume_sends_the_whole_file() {
    let fixture = Fixture::new().await;
    fixture.server.arrange(&fixture.path, [Failure::CutAfter(10), Failure::IgnoreRange]);
    assert_eq!(fixture.kubectl().await.unwrap(), KUBECTL);
}

#[tokio::test]
async fn an_interrupted_run_is_resumed_by_the_next() {
    let fixture = Fixture::new().await;
    fixture.server.arrange(&fixture.path, [Failure::StallAfter(10)]);
    let part = fixture.cached("kubectl.part");
    let stalled = async {
        while !fs::read(&part).is_ok_and(|bytes| bytes.len() == 10) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::select! {
        ended = fixture.kubectl() => panic!("the download did not stall: {ended:?}"),
        () = stalled => {}
    }
    assert_eq!(fixture.kubectl().await.unwrap(), KUBECTL);
    assert_eq!(fixture.requests(), [0, 10]);
}

#[tokio::test]
async fn two_fetches_at_once_download_once() {
    let fixture = Fixture::new().await;
    let (first, second) = tokio::join!(fixture.kubectl(), fixture.kubectl());
    assert_eq!([first.unwrap(), second.unwrap()], [KUBECTL; 2]);
    assert_eq!(fixture.requests(), [0]);
}

#[tokio::test]
async fn a_warm_cache_needs_no_server() {
    let mut fixture = Fixture::new().await;
    fixture.kubectl().await.unwrap();
    fixture.server.stop().await;
    assert_eq!(fixture.kubectl().await.unwrap(), KUBECTL);
}

#[tokio::test]
async fn a_damaged_cache_is_fetched_again() {
    let fixture = Fixture::new().await;
    fixture.kubectl().await.unwrap();
    for file in ["kubectl", "receipt.json"] {
        fs::write(fixture.cached(file), "damage").unwrap();
        assert_eq!(fixture.kubectl().await.unwrap(), KUBECTL, "after damage to {file}");
    }
}

#[tokio::test]
async fn a_damaged_partial_download_starts_again() {
    for damage in [vec![0; 5], vec![0; 500]] {
        let fixture = Fixture::new().await;
        fs::write(fixture.cached("kubectl.part"), &damage).unwrap();
        assert_eq!(fixture.kubectl().await.unwrap(), KUBECTL);
        assert_eq!(fixture.requests(), [damage.len(), 0]);
    }
}

#[tokio::test]
async fn a_rate_limit_is_waited_out_for_as_long_as_the_server_asks() {
    let fixture = Fixture::new().await;
    fixture.server.arrange(&fixture.path, [Failure::TooMany(""); 6].into_iter().chain([Failure::TooMany("1")]));
    let began = std::time::Instant::now();
    assert_eq!(fixture.kubectl().await.unwrap(), KUBECTL);
    assert!(began.elapsed() >= Duration::from_secs(1));

    let fixture = Fixture::new().await;
    fixture.server.arrange(&fixture.path, [Failure::TooMany("Fri, 01 Jan 2100 00:00:00 GMT")]);
    assert!(format!("{:#}", fixture.kubectl().await.unwrap_err()).contains("429 Too Many Requests, and asks to wait"));
    assert_eq!(fixture.requests(), [0]);
}

#[tokio::test]
async fn a_pinned_etcd_is_not_vouched_for_by_its_site() {
    let (fixture, version) = (Fixture::new().await, Version::new(3, 5, 16));
    let file = format!("etcd-v{version}-linux-{}.tar.gz", architecture());
    fixture.server.publish("/etcd/v3.5.16/SHA256SUMS", format!("{}  {file}\n", sha256(b"another")));
    fixture.server.publish(&format!("/etcd/v3.5.16/{file}"), "another");
    let obtained = fixture.sources.obtain_from(&[Source::Official], Package::Etcd, &version).await;
    assert!(obtained.unwrap_err().is::<WrongChecksum>());
}

#[tokio::test]
async fn vault_comes_out_of_its_zip_and_containerd_out_of_its_tarball() {
    let (fixture, architecture) = (Fixture::new().await, architecture());
    let publish = |folder: &str, file: String, checksums: String, archive: Vec<u8>| {
        fixture.server.publish(&format!("{folder}/{checksums}"), format!("{}  {file}\n", sha256(&archive)));
        fixture.server.publish(&format!("{folder}/{file}"), archive);
    };
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for name in ["LICENSE.txt", "vault"] {
        zip.start_file(
            name,
            zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated),
        )
        .unwrap();
        std::io::Write::write_all(&mut zip, name.as_bytes()).unwrap();
    }
    let file = format!("vault_9.8.7_linux_{architecture}.zip");
    publish("/vault/9.8.7", file, "vault_9.8.7_SHA256SUMS".into(), zip.finish().unwrap().into_inner());
    let vault = fixture.sources.obtain(Package::Vault, &VERSION).await.unwrap();
    assert_eq!(binaries(&vault), BTreeMap::from([("vault".to_owned(), b"vault".to_vec())]));

    let mut tarball = Contents::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for name in ["containerd", "containerd-shim-runc-v2", "containerd-stress", "ctr"] {
        tarball.add_bytes(&format!("bin/{name}"), b"program").unwrap();
    }
    let file = format!("containerd-static-9.8.7-linux-{architecture}.tar.gz");
    publish(
        "/containerd/v9.8.7",
        file.clone(),
        format!("{file}.sha256sum"),
        tarball.finish().unwrap().finish().unwrap(),
    );
    assert_eq!(binaries(&fixture.sources.obtain(Package::Containerd, &VERSION).await.unwrap()).len(), 3);
}

#[tokio::test]
async fn one_failure_of_a_site_does_not_make_an_etcd_unavailable() {
    let (fixture, sums) = (Fixture::new().await, "/etcd/v9.8.7/SHA256SUMS");
    assert!(fixture.sources.check_etcd(&VERSION).await.is_err());
    fixture.server.publish(sums, sha256(b""));
    fixture.server.arrange(sums, [Failure::Unavailable, Failure::CutAfter(0)]);
    fixture.sources.check_etcd(&VERSION).await.unwrap();
}

#[tokio::test]
async fn the_newest_patch_of_kubernetes_is_in_its_marker() {
    let fixture = Fixture::new().await;
    fixture.server.publish("/kubernetes/stable-1.35.txt", "v1.35.8\n");
    fixture.server.publish("/kubernetes/stable-1.36.txt", "v1.35.8");
    assert_eq!(fixture.sources.newest_patch(Minor(1, 35)).await.unwrap(), Version::new(1, 35, 8));
    for (minor, why) in [(36, "names no release of 1.36"), (37, "404")] {
        let error = format!("{:#}", fixture.sources.newest_patch(Minor(1, minor)).await.unwrap_err());
        assert!(error.contains(why) && error.contains("name a full version"), "{error}");
    }
}

#[tokio::test]
async fn the_newest_patch_of_etcd_is_its_newest_tag_that_has_a_release() {
    let mut fixture = Fixture::new().await;
    fixture.sources.sites.0[Site::Etcd as usize] = below(&fixture.server.url, "etcd/releases/download");
    let tags = ["api/v3.6.20", "v3.6.10", "v3.6.10^{}", "v3.6.11", "v3.6.12-rc.0", "v3.6.9", "v3.7.0"];
    let refs = tags.map(|tag| format!("0040{} refs/tags/{tag}\n", "0".repeat(40))).concat();
    fixture.server.publish("/etcd.git/info/refs?service=git-upload-pack", refs);
    for version in ["3.6.9", "3.6.10", "3.6.12-rc.0", "3.6.20", "3.7.0"] {
        let sums = format!("{}  etcd-v{version}-linux-{}.tar.gz", sha256(b""), architecture());
        fixture.server.publish(&format!("/etcd/releases/download/v{version}/SHA256SUMS"), sums);
    }
    assert_eq!(fixture.sources.newest_patch(Minor(3, 6)).await.unwrap(), Version::new(3, 6, 10));
}
