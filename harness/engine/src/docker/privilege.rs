//! The Linux capabilities, devices and sysctls that each privilege takes.

use std::collections::BTreeSet;

use bollard::models::{DeviceMapping, HostConfig, HostConfigCgroupnsModeEnum};

use rollproof_core::value::Privilege;

use super::EngineHost;

/// These belong to the container's network namespace, not to the host.
const TUN_SYSCTLS: [(&str, &str); 5] = [
    ("net.ipv4.ip_forward", "1"),
    // Packets come back from the device with their first source, which may be the node's own address.
    ("net.ipv4.conf.all.rp_filter", "0"),
    ("net.ipv4.conf.default.rp_filter", "0"),
    ("net.ipv4.conf.all.accept_local", "1"),
    // Or packets of open connections would skip the routing rules.
    ("net.ipv4.ip_early_demux", "0"),
];

pub fn grant(privileges: &BTreeSet<Privilege>, engine: &EngineHost, host: &mut HostConfig) {
    let add = |list: &mut Option<Vec<String>>, items: &[&str]| {
        list.get_or_insert_default().extend(items.iter().map(ToString::to_string));
    };
    for privilege in privileges {
        match privilege {
            // Docker grants NET_RAW and MKNOD unasked, and Podman does not.
            Privilege::Firewall => add(&mut host.cap_add, &["NET_ADMIN", "NET_RAW"]),
            Privilege::Trace => add(&mut host.cap_add, &["SYS_PTRACE"]),
            Privilege::Tun => {
                // A rootless engine's containers cannot make the file themselves.
                host.devices.get_or_insert_default().push(device("/dev/net/tun"));
                host.sysctls = Some(TUN_SYSCTLS.map(|(name, value)| (name.into(), value.into())).into());
            }
            Privilege::InitSystem => {
                add(&mut host.cap_add, &["ALL"]);
                add(&mut host.cap_drop, &["SYS_RESOURCE", "SYS_TIME", "SYS_MODULE", "SYS_RAWIO"]);
                // Rootless Podman refuses any such rule.
                if !engine.is_rootless {
                    add(&mut host.device_cgroup_rules, &["a *:* rwm"]);
                }
                host.tmpfs.get_or_insert_default().insert("/tmp".to_owned(), "exec".to_owned());
            }
            Privilege::Containers => {
                add(&mut host.cap_add, &["NET_ADMIN", "SYS_ADMIN", "SYS_PTRACE", "DAC_READ_SEARCH"]);
                add(&mut host.cap_add, &["NET_RAW", "MKNOD", "AUDIT_WRITE"]);
                // Under its SELinux label, a kubelet could not write its cgroups.
                add(&mut host.security_opt, &["seccomp=unconfined", "apparmor=unconfined", "label=disable"]);
                host.cgroupns_mode = Some(HostConfigCgroupnsModeEnum::PRIVATE);
                host.tmpfs.get_or_insert_default().insert("/run".to_owned(), "exec".to_owned());
            }
        }
    }
}

fn device(path: &str) -> DeviceMapping {
    let path = Some(path.to_owned());
    DeviceMapping { path_on_host: path.clone(), path_in_container: path, cgroup_permissions: Some("rwm".into()) }
}

#[cfg(test)]
mod tests {
    use bollard::models::SystemInfo;

    use super::*;

    fn granted(privileges: &[Privilege], security: &str) -> HostConfig {
        let info = SystemInfo { security_options: Some(vec![security.into()]), ..Default::default() };
        let mut host = HostConfig::default();
        grant(&privileges.iter().copied().collect(), &EngineHost::of(&Default::default(), &info), &mut host);
        host
    }

    #[test]
    fn only_a_node_that_runs_containers_leaves_its_selinux_label() {
        assert!(
            granted(&[Privilege::Containers], "name=selinux").security_opt.unwrap().contains(&"label=disable".into())
        );
        assert_eq!(
            granted(&[Privilege::Firewall, Privilege::Tun, Privilege::Trace], "name=selinux").security_opt,
            None
        );
    }

    #[test]
    fn a_rootless_engine_is_asked_for_no_device_rule() {
        let all = [Privilege::Tun, Privilege::Containers, Privilege::InitSystem];
        assert_eq!(granted(&all, "name=rootless").device_cgroup_rules, None);
        assert!(granted(&all, "name=seccomp").device_cgroup_rules.is_some());
    }
}
