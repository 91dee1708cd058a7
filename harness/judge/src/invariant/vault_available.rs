//! Judges `vault-available`: Vault is never sealed, or unable to sign, for longer than `within`.

use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, VaultState, VaultStatus};
use rollproof_core::node::{NodeName, Slot};
use rollproof_scenario::invariant::VaultAvailable;

use super::series::Series;
use super::{Evidence, Rule, State, View};

impl Rule for VaultAvailable {
    fn assess(&self, view: &View) -> Evidence {
        let vault = Some(Slot::new(NodeName::Vault, Component::Vault));
        let samples = view.samples(|event| {
            let Event::VaultStatus(VaultStatus { sent, state }) = event else { return None };
            let state = match state {
                VaultState::Signs => State::Good,
                VaultState::Sealed => State::wrong("Vault was sealed", vault),
                VaultState::Refuses(why) => State::late(format!("Vault was unsealed and did not sign ({why})"), vault),
                VaultState::Unreachable(why) => State::late(format!("Vault did not answer ({why})"), vault),
            };
            Some((*sent, state))
        });
        let timeline = Series::within(self.within.0, Duration::from_secs(1)).timeline("Vault", view, &samples);
        Evidence::of_longest("outage", vec![timeline], self.within.0)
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
