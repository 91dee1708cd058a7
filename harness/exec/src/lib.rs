//! Steps, faults, rollouts and observers at work. They record events, and judge nothing.

// A phase of a rollout nests the futures of kube and tonic deeper than the default allows.
#![recursion_limit = "256"]

mod condition;
pub mod context;
pub mod external;
mod fault;
mod load;
pub mod observe;
mod provider;
pub mod rollout;
pub mod speed;
pub mod step;
