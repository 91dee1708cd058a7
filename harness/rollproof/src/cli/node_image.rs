//! `rollproof node-image`.

use clap::Args;

use rollproof_core::catalogue;
use rollproof_core::version::Version;
use rollproof_engine::docker::Sandbox;

use super::session::Session;
use super::{Failure, Output, Status};
use crate::run::new_id;

#[derive(Args)]
pub struct NodeImageArgs {
    /// The version of Kubernetes
    kubernetes: Version,
    /// The version of etcd
    #[arg(long, default_value_t = catalogue::default_etcd())]
    etcd: Version,
    #[command(flatten)]
    output: Output,
}

pub fn build(NodeImageArgs { kubernetes, etcd, output }: &NodeImageArgs) -> Result<Status, Failure> {
    let Session { runtime, environment } = Session::for_jobs(true, false)?;
    let (sandbox, images) = (Sandbox::new(environment.engine()?.clone(), new_id()), environment.images()?);
    let ownership = sandbox.ownership();
    let built = runtime
        .block_on(environment.interrupt.run_until_cancelled(images.build_kind_image(kubernetes, etcd, &ownership)));
    runtime.block_on(sandbox.remove())?;
    let show = |name| output.show(&serde_json::json!({"image": name}), || name);
    Ok(built.transpose()?.as_ref().map(show).map_or(Status::Interrupted, |()| Status::Held))
}
