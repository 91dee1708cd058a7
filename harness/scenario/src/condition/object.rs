//! `object`: a Kubernetes object exists, is gone, or has a value.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use rollproof_core::value::FieldPath;

use crate::spec::ObjectRef;
use crate::validate::{Validate, Walk};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Object {
    #[serde(rename = "<rest>")]
    pub object: ObjectRef,
    #[serde(default)]
    pub absent: bool,
    /// The type of a condition in its status, which must be True.
    pub condition: Option<String>,
    /// `status.readyReplicas`, a JSON pointer, or kubectl's JSONPath.
    pub field: Option<String>,
    pub equals: Option<Value>,
}

impl Validate for Object {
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
}
