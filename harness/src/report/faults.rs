//! What became of each fault.

use indexmap::IndexMap;
use serde::Serialize;

use crate::history::{Event, Moment, Record};
use crate::node::NodeName;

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
