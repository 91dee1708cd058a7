//! What one run of a search shows: which ways it broke, and what in it may be new.

mod novelty;
mod symptom;

pub use novelty::{Period, periods};
pub use symptom::{Sighting, Symptom, sightings};
