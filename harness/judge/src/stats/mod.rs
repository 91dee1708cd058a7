//! What many runs prove. Nothing here knows of clusters.

mod contest;
mod paired;
mod rate;
mod separation;

pub use contest::{Contest, Decision, Question};
pub use paired::{Pairs, Shift};
pub use rate::{Rate, percent};
pub use separation::{Separation, separations};

/// The chance of a false finding that every test here allows itself.
const ALPHA: f64 = 0.05;
