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
    /// The version of etcd [default: kubeadm's if that can be had, else 3.5.16]
    #[arg(long)]
    etcd: Option<Version>,
    #[command(flatten)]
    output: Output,
}

pub fn build(NodeImageArgs { kubernetes, etcd, output }: &NodeImageArgs) -> Result<Status, Failure> {
    let Session { runtime, environment } = Session::for_jobs(true, false)?;
    let (sandbox, images) = (Sandbox::new(environment.engine()?.clone(), new_id()), environment.images()?);
    let ownership = sandbox.ownership();
    let build = async {
        let mut wanted = etcd.clone().unwrap_or_else(|| catalogue::kubeadms_etcd(kubernetes));
        if etcd.is_none()
            && let Err(error) = images.check_etcd(&wanted).await
        {
            tracing::warn!("using etcd {} in place of kubeadm's {wanted}: {error:#}", catalogue::default_etcd());
            wanted = catalogue::default_etcd();
        }
        images.build_kind_image(kubernetes, &wanted, &ownership).await
    };
    let built = runtime.block_on(environment.interrupt.run_until_cancelled(build));
    runtime.block_on(sandbox.remove())?;
    let show = |name| output.show(&serde_json::json!({"image": name}), || name);
    Ok(built.transpose()?.as_ref().map(show).map_or(Status::Interrupted, |()| Status::Held))
}
