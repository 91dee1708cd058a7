//! Steps that apply, patch and delete Kubernetes objects, as the administrator.

use anyhow::Result;
use async_trait::async_trait;
use kube::api::{self, DeleteParams, DynamicObject, PatchParams};
use kube::{Api, Error};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Act, Cue};
use crate::condition::ObjectRef;
use crate::plan::Walk;
use crate::yaml::At;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Apply(Vec<At<Value>>);

#[async_trait(?Send)]
impl Act for Apply {
    fn review(&self, walk: &mut Walk) {
        walk.kubernetes();
        if self.0.is_empty() {
            walk.miss(walk.here, "there is nothing to apply", "write an object, or a list of them");
        }
        for manifest in &self.0 {
            if let Err(error) = ObjectRef::of_manifest(manifest) {
                walk.miss(
                    manifest.at,
                    error.to_string(),
                    "write the object out, with `apiVersion`, `kind` and `metadata.name`",
                );
            }
        }
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        for manifest in &self.0 {
            let manifest = cue.fill_json(manifest, 1)?;
            ObjectRef::of_manifest(&manifest)?.touch(&cue.cluster, false);
            cue.keep(ObjectRef::apply(&cue.cluster, &manifest).await?);
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    #[serde(rename = "<rest>")]
    object: ObjectRef,
    subresource: Option<String>,
    merge: Option<Value>,
    strategic: Option<Value>,
    json: Option<Value>,
}

impl Patch {
    fn patch(&self) -> Result<api::Patch<&Value>> {
        match (&self.merge, &self.strategic, &self.json) {
            (Some(merge), None, None) => Ok(api::Patch::Merge(merge)),
            (None, Some(strategic), None) => Ok(api::Patch::Strategic(strategic)),
            (None, None, Some(json)) => Ok(api::Patch::Json(serde_json::from_value(json.clone())?)),
            _ => anyhow::bail!("it needs exactly one of `merge`, `strategic` and `json`"),
        }
    }
}

#[async_trait(?Send)]
impl Act for Patch {
    fn review(&self, walk: &mut Walk) {
        walk.kubernetes();
        if let Err(error) = self.patch() {
            walk.miss(walk.here, format!("this is no patch: {error}"), "write one like `merge: {spec: {replicas: 2}}`");
        }
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let fill = |patch: &Option<Value>| patch.as_ref().map(|patch| cue.fill_json(patch, 1)).transpose();
        let (object, merge, strategic) = (self.object.filled(cue)?, fill(&self.merge)?, fill(&self.strategic)?);
        let filled = Self { object, merge, strategic, json: fill(&self.json)?, subresource: None };
        filled.object.touch(&cue.cluster, false);
        let (name, params, patch) = (&filled.object.name, &PatchParams::default(), &filled.patch()?);
        let change = |api: Api<DynamicObject>| async move {
            match &self.subresource {
                Some(subresource) => api.patch_subresource(subresource, name, params, patch).await.map(drop),
                None => api.patch(name, params, patch).await.map(drop),
            }
        };
        filled.object.insist(&cue.cluster, change).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delete(ObjectRef);

#[async_trait(?Send)]
impl Act for Delete {
    fn review(&self, walk: &mut Walk) {
        walk.kubernetes();
    }

    /// An object that is not there is an error, since its name may be a slip.
    async fn perform(&self, cue: &Cue) -> Result<()> {
        let object = self.0.filled(cue)?;
        object.touch(&cue.cluster, true);
        let (name, seen) = (&object.name, &std::cell::Cell::new(false));
        let change = |api: Api<DynamicObject>| async move {
            if !seen.get() {
                api.get(name).await?;
                seen.set(true);
            }
            match api.delete(name, &DeleteParams::background()).await {
                Err(Error::Api(status)) if status.code == 404 => Ok(()),
                deleted => deleted.map(drop),
            }
        };
        object.insist(&cue.cluster, change).await
    }
}
