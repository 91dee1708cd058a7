//! Steps that apply, patch and delete Kubernetes objects, as the administrator.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use rollproof_core::yaml::At;

use super::StepSettings;
use crate::spec::ObjectRef;
use crate::validate::{StepOutput, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Apply(pub Vec<At<Value>>);

impl StepSettings for Apply {
    fn output(&self) -> StepOutput {
        StepOutput::Result
    }

    fn validate(&self, validator: &mut Validator) {
        validator.require_kubernetes();
        if self.0.is_empty() {
            validator.report_missing(validator.here, "there is nothing to apply", "write an object, or a list of them");
        }
        for manifest in &self.0 {
            if let Err(error) = ObjectRef::of_manifest(manifest) {
                validator.report_missing(
                    manifest.at,
                    error.to_string(),
                    "write the object out, with `apiVersion`, `kind` and `metadata.name`",
                );
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    #[serde(rename = "<rest>")]
    pub object: ObjectRef,
    pub subresource: Option<String>,
    /// A merge patch. Give one of `merge`, `strategic` and `json`.
    pub merge: Option<Value>,
    pub strategic: Option<Value>,
    pub json: Option<Value>,
}

/// What a `patch` step sends.
pub enum PatchBody<'a> {
    Merge(&'a Value),
    Strategic(&'a Value),
    Json(json_patch::Patch),
}

impl Patch {
    pub fn body(&self) -> Result<PatchBody<'_>> {
        match (&self.merge, &self.strategic, &self.json) {
            (Some(merge), None, None) => Ok(PatchBody::Merge(merge)),
            (None, Some(strategic), None) => Ok(PatchBody::Strategic(strategic)),
            (None, None, Some(json)) => Ok(PatchBody::Json(serde_json::from_value(json.clone())?)),
            _ => anyhow::bail!("it needs exactly one of `merge`, `strategic` and `json`"),
        }
    }
}

impl StepSettings for Patch {
    fn validate(&self, validator: &mut Validator) {
        validator.require_kubernetes();
        if let Err(error) = self.body() {
            validator.report_missing(
                validator.here,
                format!("this is no patch: {error}"),
                "write one like `merge: {spec: {replicas: 2}}`",
            );
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delete(pub ObjectRef);

impl StepSettings for Delete {
    fn validate(&self, validator: &mut Validator) {
        validator.require_kubernetes();
    }
}
