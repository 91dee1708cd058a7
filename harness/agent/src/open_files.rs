//! The limit on open files.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// What systemd's units of Kubernetes and containerd commonly have. Some programs take memory for each allowed file.
const ENOUGH: u64 = 1 << 20;

/// For this process and its children. A shell, and a container of Docker 29, start with 1024: a relay that ran out would
/// look like an outage, and an etcd that was built with an old Go does not raise its own limit.
pub fn raise_limit() {
    if let Ok((now, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, now.max(most.min(ENOUGH)), most);
    }
}
