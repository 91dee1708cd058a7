//! What became of each fault.

use indexmap::IndexMap;
use serde::Serialize;

use rollproof_core::history::{Event, Moment, Record, Span};
use rollproof_core::node::NodeName;
use rollproof_core::text::list;

#[derive(Clone, Debug, Default, Serialize)]
pub struct FaultResult {
    pub name: String,
    /// It is proved to have taken effect.
    pub fired: bool,
    pub step: String,
    pub nodes: Vec<NodeName>,
    pub from: Option<Moment>,
    /// When it was healed.
    pub to: Option<Moment>,
    /// The proof, or why there is none.
    pub evidence: String,
}

impl FaultResult {
    pub const HEADING: [&str; 5] = ["fault", "fired", "on", "when", "evidence"];

    pub fn cells(&self) -> [String; 5] {
        let when = self.from.map(|from| Span::new(from, self.to.unwrap_or(from)).to_string());
        let fired = if self.fired { "yes" } else { "no" };
        [self.name.clone(), fired.to_owned(), list(&self.nodes), when.unwrap_or_default(), self.evidence.clone()]
    }
}

pub fn faults(records: &[Record]) -> Vec<FaultResult> {
    let mut faults = IndexMap::<&String, FaultResult>::new();
    for Record { at, event } in records {
        match event {
            Event::FaultBegan { step, name, nodes, .. } => {
                let fault = faults.entry(step).or_default();
                (fault.name, fault.nodes, fault.from) = (name.clone(), nodes.clone(), Some(*at));
                fault.evidence = "no proof of it was recorded".to_owned();
            }
            Event::FaultProved { step, proof } => {
                let fault = faults.entry(step).or_default();
                (fault.fired, fault.evidence) = (true, proof.clone());
            }
            Event::FaultMissed { step, name, why } => {
                let fault = faults.entry(step).or_default();
                (fault.name, fault.evidence) = (name.clone(), why.clone());
            }
            Event::FaultHealed { step, error: None } => faults.entry(step).or_default().to = Some(*at),
            _ => {}
        }
    }
    faults.into_iter().map(|(step, fault)| FaultResult { step: step.clone(), ..fault }).collect()
}
