//! HAProxy's server state file, by which a backend that is down stays down across a reload.

use rollproof_agent::protocol::File;
use rollproof_core::node::NodeName;

use super::Settings;

pub const PATH: &str = "/etc/haproxy/servers.state";
const VERSION_LINE: &str = "1\n";
const STOPPED: &str = "0";

pub fn empty_file() -> File {
    File::new(PATH, VERSION_LINE)
}

/// `shown` is the answer to `show servers state`.
pub fn file(shown: &str, wanted: &Settings) -> File {
    // With no check, nothing would bring it up again.
    let weight = |node| wanted.weights.get(&node).copied().filter(|_| !wanted.unchecked.contains(&node));
    File::new(PATH, stopped_servers(shown, weight))
}

/// Each gets its new weight, since the one in this file can win over the configuration's.
fn stopped_servers(shown: &str, weight: impl Fn(NodeName) -> Option<u8>) -> String {
    let row = |line: &str| match &line.split(' ').collect::<Vec<_>>()[..] {
        [backend_id, backend, id, name, address, STOPPED, admin, _, _, rest @ ..] => {
            let (weight, rest) = (weight(name.parse().ok()?)?, rest.join(" "));
            Some(format!("{backend_id} {backend} {id} {name} {address} {STOPPED} {admin} {weight} {weight} {rest}\n"))
        }
        _ => None,
    };
    VERSION_LINE.to_owned() + &shown.lines().filter_map(row).collect::<String>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_down_and_still_checked_is_carried_over() {
        let shown = "1\n# be_id be_name srv_id srv_name srv_addr srv_op_state srv_admin_state srv_uweight srv_iweight\n\
                     3 apiservers 1 cp-1 10.0.0.1 2 0 1 1 9 15\n\
                     3 apiservers 2 cp-2 10.0.0.2 0 0 0 1 9 8\n\
                     3 apiservers 3 cp-3 10.0.0.3 0 0 1 1 9 8\n";
        let carried = stopped_servers(shown, |node| (node.to_string() != "cp-3").then_some(1));
        assert_eq!(carried, "1\n3 apiservers 2 cp-2 10.0.0.2 0 0 1 1 9 8\n");
    }
}
