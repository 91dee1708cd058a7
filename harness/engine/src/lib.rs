//! Containers, networks and volumes; downloads and images.

pub mod docker;
pub mod environment;
pub mod group;
pub mod image;
