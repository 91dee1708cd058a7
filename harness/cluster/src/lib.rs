//! A running cluster: its nodes, its credentials, its clients, and the drivers that lay it out.

pub mod cluster;
pub mod recorder;
pub mod secret;
