//! `object`: a Kubernetes object exists, is gone, or has a value.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use kube::core::{GroupVersion, GroupVersionKind};
use kube::discovery::{ApiResource, Scope, pinned_kind};
use kube::{Api, Client, Error};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Test;
use crate::cluster::Cluster;
use crate::history::{Event, Touch};
use crate::plan::Walk;
use crate::step::Cue;
use crate::text::brief;
use crate::value::FieldPath;
use crate::wait::until;

const CALL: Duration = Duration::from_secs(10);
/// A kind, a namespace's account or an apiserver may be a moment away.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ObjectRef {
    /// By default, the cluster's preferred version of the first group that has the kind.
    api_version: Option<String>,
    kind: String,
    pub name: String,
    namespace: Option<String>,
}

impl ObjectRef {
    pub fn of_manifest(manifest: &Value) -> Result<Self> {
        let text = |pointer: &str| manifest.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        let needed = |pointer: &str| {
            text(pointer)
                .with_context(|| format!("this object has no `{}`", pointer.trim_start_matches('/').replace('/', ".")))
        };
        Ok(Self {
            api_version: Some(needed("/apiVersion")?),
            kind: needed("/kind")?,
            name: needed("/metadata/name")?,
            namespace: text("/metadata/namespace"),
        })
    }

    pub fn of_owner(owner: &OwnerReference, namespace: Option<String>) -> Self {
        Self {
            api_version: Some(owner.api_version.clone()),
            kind: owner.kind.clone(),
            name: owner.name.clone(),
            namespace,
        }
    }

    pub fn filled(&self, cue: &Cue) -> Result<Self> {
        let namespace = self.namespace.as_ref().map(|namespace| cue.fill(namespace, 1)).transpose()?;
        Ok(Self { name: cue.fill(&self.name, 1)?, namespace, ..self.clone() })
    }

    /// Says that what now happens to it was asked for.
    pub fn touch(&self, cluster: &Cluster, deletes: bool) {
        let (Self { kind, namespace, name, .. }, sent) = (self.clone(), cluster.recorder.now());
        cluster.recorder.record(Event::Touched(Touch { sent, kind, namespace, name: Some(name), deletes }));
    }

    pub async fn with_api<T, F>(&self, cluster: &Cluster, work: impl Fn(Api<DynamicObject>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        cluster.through_any_apiserver(CALL, |client| async { work(self.api(client).await?).await }).await
    }

    async fn api(&self, client: Client) -> Result<Api<DynamicObject>> {
        Ok(match self.discover(&client).await? {
            (resource, Scope::Cluster) => Api::all_with(client, &resource),
            (resource, Scope::Namespaced) => {
                Api::namespaced_with(client, self.namespace.as_deref().unwrap_or("default"), &resource)
            }
        })
    }

    /// Does `change` until it succeeds, or the apiserver says that it never could.
    pub async fn insist<T, F>(&self, cluster: &Cluster, change: impl Fn(Api<DynamicObject>) -> F) -> Result<T>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let attempt = |api| async {
            match change(api).await {
                Err(Error::Api(status)) if matches!(status.code, 400 | 415 | 422) => Ok(Err(anyhow!(status.message))),
                other => Ok(Ok(other?)),
            }
        };
        until(PATIENCE, || self.with_api(cluster, &attempt)).await.flatten().with_context(|| self.to_string())
    }

    /// Returns the object as it was stored.
    pub async fn apply(cluster: &Cluster, manifest: &Value) -> Result<Value> {
        let (object, params) = (&Self::of_manifest(manifest)?, &PatchParams::apply("rollproof").force());
        let whole = &serde_json::from_value(manifest.clone())?;
        let apply = |api: Api<DynamicObject>| async move {
            let stored = match api.patch(&object.name, params, &Patch::Apply(manifest)).await {
                // Some old releases panic on a server-side apply of some kinds, as 1.20 does on an APIService.
                Err(Error::Service(_)) => api.create(&PostParams::default(), whole).await,
                applied => applied,
            };
            Ok((api.resource_url().to_owned(), stored?))
        };
        let (collection, stored) = object.insist(cluster, apply).await?;
        let stored = serde_json::to_value(stored)?;
        cluster.note_applied(&collection, manifest, &stored);
        Ok(stored)
    }

    async fn discover(&self, client: &Client) -> Result<(ApiResource, Scope)> {
        let versions = match &self.api_version {
            Some(version) => vec![version.clone()],
            None => {
                let groups = client.list_api_groups().await?.groups.into_iter();
                ["v1".to_owned()]
                    .into_iter()
                    .chain(groups.filter_map(|group| Some(group.preferred_version?.group_version)))
                    .collect()
            }
        };
        for version in versions {
            let GroupVersion { group, version } = version.parse()?;
            if let Ok((resource, able)) =
                pinned_kind(client, &GroupVersionKind::gvk(&group, &version, &self.kind)).await
            {
                return Ok((resource, able.scope));
            }
        }
        bail!("the cluster does not serve the kind {} {}", self.kind, self.api_version.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Object {
    #[serde(rename = "<rest>")]
    object: ObjectRef,
    #[serde(default)]
    absent: bool,
    /// The type of a condition in its status, which must be True.
    condition: Option<String>,
    /// `status.readyReplicas`, a JSON pointer, or kubectl's JSONPath.
    field: Option<String>,
    equals: Option<Value>,
}

#[async_trait(?Send)]
impl Test for Object {
    fn review(&self, walk: &mut Walk) {
        walk.kubernetes();
        if self.absent && (self.condition.is_some() || self.field.is_some()) {
            walk.refuse(walk.here, "an absent object has no fields", "keep `absent` alone");
        }
        if self.equals.is_some() && self.field.is_none() {
            walk.miss(walk.here, "`equals` needs a `field`", "add one, like `field: status.readyReplicas`");
        }
        if let Some(Err(error)) = self.field.as_deref().map(str::parse::<FieldPath>) {
            walk.refuse(walk.here, error.to_string(), FieldPath::HELP);
        }
    }

    async fn holds(&self, cue: &Cue) -> Result<()> {
        let equals = self.equals.as_ref().map(|wanted| cue.fill_json(wanted, 1)).transpose()?;
        let filled = Self { object: self.object.filled(cue)?, equals, ..self.clone() };
        super::unmet(filled.check(filled.read(&cue.cluster).await?))
    }
}

impl Object {
    pub async fn read(&self, cluster: &Cluster) -> Result<Option<DynamicObject>> {
        cluster.through_any_apiserver(CALL, |client| self.read_with(client)).await
    }

    pub async fn read_with(&self, client: Client) -> Result<Option<DynamicObject>> {
        Ok(self.object.api(client).await?.get_opt(&self.object.name).await?)
    }

    pub fn check(&self, found: Option<DynamicObject>) -> Result<()> {
        let object = &self.object;
        ensure!(
            found.is_none() == self.absent,
            "{object} {}",
            if self.absent { "still exists" } else { "does not exist" }
        );
        let found = serde_json::to_value(found)?;
        if let Some(wanted) = &self.condition {
            let mut conditions = found.pointer("/status/conditions").and_then(Value::as_array).into_iter().flatten();
            let state = conditions.find(|condition| condition["type"] == **wanted).unwrap_or(&Value::Null);
            ensure!(state["status"] == "True", "{object} is not {wanted}: {}", brief(&state.to_string(), 200));
        }
        if let Some(field) = &self.field {
            let value =
                field.parse::<FieldPath>()?.text_in(&found).with_context(|| format!("{object} has no {field}"))?;
            ensure!(
                self.equals.iter().all(|wanted| FieldPath::spelled(wanted) == value),
                "{field} of {object} is {}",
                brief(&value, 200)
            );
        }
        Ok(())
    }
}
