//! `object`: a Kubernetes object exists, is gone, or has a value.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use rollproof_core::value::FieldPath;

use crate::spec::ObjectRef;
use crate::validate::{Validate, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Object {
    #[serde(rename = "<rest>")]
    pub object: ObjectRef,
    /// The object must not exist.
    #[serde(default)]
    pub absent: bool,
    /// The type of a condition in its status, which must be True.
    pub condition: Option<String>,
    /// A dotted path such as `status.readyReplicas`, a JSON pointer, or kubectl's JSONPath. It must exist.
    pub field: Option<String>,
    /// The value that `field` must have.
    pub equals: Option<Value>,
}

impl Validate for Object {
    fn validate(&self, validator: &mut Validator) {
        validator.require_kubernetes();
        if self.absent && (self.condition.is_some() || self.field.is_some()) {
            validator.report(validator.here, "an absent object has no fields", "keep `absent` alone");
        }
        if self.equals.is_some() && self.field.is_none() {
            validator.report_missing(
                validator.here,
                "`equals` needs a `field`",
                "add one, like `field: status.readyReplicas`",
            );
        }
        if let Some(Err(error)) = self.field.as_deref().map(str::parse::<FieldPath>) {
            validator.report(validator.here, error.to_string(), FieldPath::HELP);
        }
    }
}
