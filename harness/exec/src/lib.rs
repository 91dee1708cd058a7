//! Steps, faults, rollouts and observers at work. They record events, and judge nothing.

pub mod audience;
pub mod condition;
pub mod external;
pub mod fault;
pub mod load;
pub mod observe;
pub mod rollout;
pub mod step;
