//! Tells whether the process that made a run's containers is still alive.

/// Its value is `PLACE:PID:START`. The place is this boot's process namespace.
pub const OWNER_LABEL: &str = "rollproof.owner";

pub fn this_process() -> String {
    identity(std::process::id()).unwrap_or_default()
}

/// `None` if the owner is not on this machine, or not in this container.
pub fn is_alive(owner: &str) -> Option<bool> {
    let pid = owner.strip_prefix(&place()?)?.strip_prefix(':')?.split(':').next()?.parse().ok()?;
    Some(identity(pid).as_deref() == Some(owner))
}

fn place() -> Option<String> {
    use std::os::unix::fs::MetadataExt;
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{}/{}", boot.trim(), std::fs::metadata("/proc/self/ns/pid").ok()?.ino()))
}

/// The start time tells a process from a later one with the same id.
fn identity(pid: u32) -> Option<String> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    Some(format!("{}:{pid}:{}", place()?, fields.nth(18)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_alive_from_dead_from_elsewhere() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let owner = identity(child.id()).unwrap();
        assert_eq!(is_alive(&owner), Some(true));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(is_alive(&owner), Some(false));
        assert_eq!(is_alive("another-boot/1:1:1"), None);
    }
}
