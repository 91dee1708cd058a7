//! What a scenario says, and whether it makes sense. Nothing here starts anything.

pub mod capabilities;
pub mod condition;
pub mod driver;
pub mod explore;
pub mod fault;
mod file;
pub mod invariant;
pub mod load;
pub mod new_node;
pub mod plan;
#[cfg(test)]
mod snapshot;
pub mod spec;
pub mod step;
pub mod template;
pub mod validate;

pub use file::{
    Choice, Expectation, Mistakes, Scenario, Setting, Source, Upstream, Validation, json_schema, load, validate,
};
