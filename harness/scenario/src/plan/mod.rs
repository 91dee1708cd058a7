//! Works out, with no cluster, which build runs where, how a rollout changes that, and whether the skew rules allow it.

mod compatibility;
mod layout;
mod rollout;
mod skew;

pub use compatibility::Compatibility;
pub use layout::{Layout, LocalVersions};
pub use rollout::{Move, RolloutRequest, first_illegal, plan_rollout};
pub use skew::{Rules, etcd_can_leave, kubelet_may_lag};
