//! A program of the user's own, which runs beside the cluster.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    Binary(PathBuf),
    Image(String),
}
