//! What an engine says of itself and its machine, as far as a run depends on it.

use std::fmt;

use bollard::models::{SystemInfo, SystemInfoCgroupVersionEnum, SystemVersion};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EngineKind {
    Docker,
    Podman,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cgroups {
    V1,
    V2,
}

impl fmt::Display for Cgroups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::V1 { "cgroup v1" } else { "cgroup v2" })
    }
}

#[derive(Clone, Debug)]
pub struct EngineHost {
    pub kind: EngineKind,
    pub version: String,
    /// As Go names it.
    pub architecture: String,
    pub is_rootless: bool,
    pub cgroups: Cgroups,
    pub limits_memory: bool,
    pub limits_processes: bool,
    pub(super) processors: usize,
    pub(super) memory: i64,
}

impl EngineHost {
    pub(super) fn of(version: &SystemVersion, info: &SystemInfo) -> Self {
        let is_podman = version.components.iter().flatten().any(|component| component.name.starts_with("Podman"));
        let is_rootless = info.security_options.iter().flatten().any(|option| option == "name=rootless");
        let cgroups =
            if info.cgroup_version == Some(SystemInfoCgroupVersionEnum::_2) { Cgroups::V2 } else { Cgroups::V1 };
        // Podman reports what the kernel has, even where it may not use it.
        let has_cgroups = !is_rootless || cgroups == Cgroups::V2;
        Self {
            kind: if is_podman { EngineKind::Podman } else { EngineKind::Docker },
            version: version.version.clone().unwrap_or_default(),
            architecture: version.arch.clone().unwrap_or_default(),
            is_rootless,
            cgroups,
            limits_memory: has_cgroups && info.memory_limit != Some(false),
            limits_processes: has_cgroups && info.pids_limit != Some(false),
            processors: info.ncpu.and_then(|count| count.try_into().ok()).unwrap_or(1),
            memory: info.mem_total.unwrap_or_default(),
        }
    }
}
