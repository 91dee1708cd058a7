//! Whether a scenario's long waits can pass faster. Where one of its timers would keep real time, they do not.

use rollproof_core::value::Privilege;

use super::Scenario;
use crate::driver::Capability;
use crate::invariant::Check;
use crate::step::Action;
use crate::validate::Validator;

const FASTEST: u8 = 20;

impl Scenario {
    /// `None` if it does not ask for that.
    pub fn why_not_sped_up(&self) -> Option<&'static str> {
        let cluster = &self.cluster;
        let has_step = |is_it: fn(&Action) -> bool| self.all_steps().any(|step| is_it(&step.action));
        let judges_leases = self.invariants.iter().any(|one| matches!(one.check, Check::EtcdLeasesHonoured(_)));
        let reasons = [
            (!cluster.driver.has_all(&[Capability::Clocks, Capability::Kubernetes]), "only `native` can do that"),
            (cluster.controllers.values().any(|it| it.program().is_some()), "your own controller would keep real time"),
            (cluster.vault.is_some(), "Vault's database would keep real time"),
            (cluster.virtual_ip.is_some(), "keepalived would keep real time"),
            (cluster.certificates.lifetimes.is_set_for_etcd(), "etcd would check certificates by real time"),
            (
                *cluster.workers > 0 && has_step(|it| matches!(it, Action::Apply(_))),
                "your own pods would keep real time",
            ),
            (cluster.capture.is_some(), "a copy has no long waits"),
            (!self.load.is_empty(), "the `load` would keep real time"),
            (!self.faults.is_empty(), "the triggers in `faults` would keep real time"),
            (has_step(|action| matches!(action, Action::Clock(_))), "a `clock` fault sets the clocks"),
            (judges_leases || has_step(|it| matches!(it, Action::EtcdGrant(_))), "etcd's leases would keep real time"),
            (
                cluster.balancer.idle_timeout.is_some() || has_step(|it| matches!(it, Action::BalancerIdleTimeout(_))),
                "the balancer's idle timeout would keep real time",
            ),
        ];
        reasons.into_iter().find(|(applies, _)| *applies && *cluster.speed > 1).map(|(_, why)| why)
    }
}

impl Validator<'_> {
    pub(super) fn speed(&mut self, scenario: &Scenario) {
        let speed = scenario.cluster.speed;
        if !(1..=FASTEST).contains(&*speed) {
            self.report(speed.at, format!("there is no speed {}", *speed), format!("use 1 to {FASTEST}"));
        } else if *speed > 1 && scenario.why_not_sped_up().is_none() {
            self.needs.speed = Some(*speed);
            // To end a dead connection when TCP would.
            self.needs.privileges.insert(Privilege::Firewall);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Choice, Source, load, validate};

    fn speed(cluster: &str) -> Result<(Option<u8>, Option<&'static str>), String> {
        let text = format!(
            "{{apiVersion: rollproof/v1, kind: Scenario, name: a, cluster: {{{cluster}}}, steps: [{{observe: 1s}}]}}"
        );
        let scenario = load(&Source::new("a", text), &Choice::default()).map_err(|it| it.to_string())?;
        Ok((validate(&scenario, &Default::default()).needs.speed, scenario.why_not_sped_up()))
    }

    #[test]
    fn a_scenario_that_cannot_be_sped_up_runs_at_real_speed_and_says_why() {
        assert_eq!(speed("kubernetes: 1.34.3, speed: 5"), Ok((Some(5), None)));
        assert_eq!(speed("driver: etcd"), Ok((None, None)));
        assert_eq!(speed("driver: etcd, speed: 5"), Ok((None, Some("only `native` can do that"))));
        assert_eq!(speed("kubernetes: 1.34.3, speed: 5, balancer: {idleTimeout: 9s}").unwrap().0, None);
        let lasting = |of| speed(&format!("kubernetes: 1.34.3, speed: 5, certificates: {{lifetimes: {{{of}: 5m}}}}"));
        assert_eq!(["etcd", "apiserver", "kubelet"].map(|of| lasting(of).unwrap().0), [None, None, Some(5)]);
        assert!(speed("kubernetes: 1.34.3, speed: 0").unwrap_err().contains("use 1 to 20"));
    }
}
