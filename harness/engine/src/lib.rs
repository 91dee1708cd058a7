//! Containers, networks and volumes; downloads and images.

pub mod docker;
pub mod group;
pub mod image;
