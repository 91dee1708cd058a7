//! Steps, faults, rollouts and observers at work. They record events, and judge nothing.

mod condition;
pub mod context;
pub mod external;
mod fault;
mod load;
pub mod observe;
mod provider;
pub mod rollout;
pub mod step;
