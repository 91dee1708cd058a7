//! `object`: a Kubernetes object exists, is gone, or has a value.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use kube::Client;
use kube::api::DynamicObject;
use serde_json::Value;

use rollproof_cluster::api::objects;
use rollproof_cluster::cluster::Cluster;
use rollproof_core::history::{Event, Touch};
use rollproof_core::text::{brief, spelled};
use rollproof_core::value::FieldPath;
use rollproof_scenario::condition::object::Object;
use rollproof_scenario::spec::{ObjectRef, private};

use super::Evaluate;
use crate::context::ClusterContext;

const CALL: Duration = Duration::from_secs(10);

pub fn filled(object: &ObjectRef, ctx: &ClusterContext) -> Result<ObjectRef> {
    let namespace = object.namespace.as_ref().map(|namespace| ctx.fill(namespace, 1)).transpose()?;
    Ok(ObjectRef { name: ctx.fill(&object.name, 1)?, namespace, ..object.clone() })
}

/// Says that what now happens to it was asked for.
pub fn record_touch(object: &ObjectRef, cluster: &Cluster, deletes: bool) {
    let (ObjectRef { kind, namespace, name, .. }, sent) = (object.clone(), cluster.recorder.now());
    cluster.recorder.record(Event::Touched(Touch { sent, kind, namespace, name: Some(name), deletes }));
}

#[async_trait(?Send)]
impl Evaluate for Object {
    async fn holds(&self, ctx: &ClusterContext) -> Result<()> {
        let equals = self.equals.as_ref().map(|wanted| ctx.fill_json(wanted, 1)).transpose()?;
        let wanted = Self { object: filled(&self.object, ctx)?, equals, ..self.clone() };
        super::unmet(check(&wanted, read(&wanted, &ctx.cluster).await?))
    }
}

pub async fn read(wanted: &Object, cluster: &Cluster) -> Result<Option<DynamicObject>> {
    cluster.admin.through_any_apiserver(CALL, |client| read_with(wanted, client)).await
}

pub async fn read_with(wanted: &Object, client: Client) -> Result<Option<DynamicObject>> {
    Ok(objects::api(&wanted.object, client).await?.get_opt(&wanted.object.name).await?)
}

pub fn check(wanted: &Object, found: Option<DynamicObject>) -> Result<()> {
    let object = &wanted.object;
    ensure!(
        found.is_none() == wanted.absent,
        "{object} {}",
        if wanted.absent { "still exists" } else { "does not exist" }
    );
    let found = serde_json::to_value(found)?;
    if let Some(wanted) = &wanted.condition {
        let mut conditions = found.pointer("/status/conditions").and_then(Value::as_array).into_iter().flatten();
        let state = conditions.find(|condition| condition["type"] == **wanted).unwrap_or(&Value::Null);
        ensure!(state["status"] == "True", "{object} is not {wanted}: {}", brief(&state.to_string(), 200));
    }
    if let Some(field) = &wanted.field {
        let path = field.parse::<FieldPath>()?;
        let value = path.text_in(&found).with_context(|| format!("{object} has no {field}"))?;
        let mut without_private = found.clone();
        private::visit(&mut without_private, &mut |value| *value = Value::Null);
        let is_private = path.text_in(&without_private).as_ref() != Some(&value);
        let shown = if is_private { "not the value that is expected".to_owned() } else { brief(&value, 200) };
        ensure!(wanted.equals.iter().all(|wanted| spelled(wanted) == value), "{field} of {object} is {shown}");
    }
    Ok(())
}
