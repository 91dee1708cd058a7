//! Judges `vault-available`: Vault is never sealed, or unable to sign, for longer than `within`.

use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, VaultState, VaultStatus};
use rollproof_core::node::{NodeName, Slot};
use rollproof_scenario::invariant::VaultAvailable;

use super::series::{Series, State};
use super::{Evidence, Rule, View};

impl Rule for VaultAvailable {
    fn assess(&self, view: &View) -> Evidence {
        let samples = view.samples(|event| {
            let Event::VaultStatus(VaultStatus { sent, state }) = event else { return None };
            let bad = |what| State::Bad(format!("Vault {what}"), Some(Slot::new(NodeName::Vault, Component::Vault)));
            let state = match state {
                VaultState::Signs => State::Good,
                VaultState::Sealed => bad("was sealed".to_owned()),
                VaultState::Refuses(why) => bad(format!("was unsealed and did not sign ({why})")),
                VaultState::Unreachable(why) => bad(format!("did not answer ({why})")),
            };
            Some((*sent, ((), state)))
        });
        let series =
            Series { noun: "outage", allowed: self.within.0, pace: Duration::from_secs(1), grace: Duration::ZERO };
        series.assess(view, samples)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::History;

    #[test]
    fn only_a_signature_ends_an_outage() {
        let history = |to: f64| {
            History::lasting(90.0).polls(|at, sent| {
                let state = match at {
                    10.0..20.0 => VaultState::Sealed,
                    _ if (20.0..to).contains(&at) => VaultState::Refuses("status 500".into()),
                    _ => VaultState::Signs,
                };
                Some(Event::VaultStatus(VaultStatus { sent, state }))
            })
        };
        history(69.0).judge("vault-available", Held);
        history(71.0).judge("vault-available", Violated);
        history(21.0).without(40.0, 50.0).judge("vault-available", Inconclusive);
    }
}
