//! `etcd-get`, `etcd-put`, `etcd-delete` and `etcd-txn`: an operation on one member gets the answer that is expected.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Name, Pattern, Period, Revision, Target};
use rollproof_core::yaml::At;

use crate::validate::{Validate, Validator};

/// etcd's own limit is 1.5 MiB unless it is raised, and its advice is at most 10.
const LARGEST_VALUE: u32 = 10 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Etcd{T}")]
pub struct OnMember<T> {
    #[serde(rename = "<rest>")]
    pub operation: T,
    /// By default, the leader.
    pub node: Option<At<Target>>,
    #[serde(default = "Period::of_secs::<5>", deserialize_with = "Period::positive")]
    pub timeout: Period,
    #[serde(default = "rollproof_core::value::one")]
    pub times: u32,
    /// How many of `times` run at a time.
    #[serde(default = "rollproof_core::value::one")]
    pub at_once: u32,
    /// Accept an error, or no answer.
    #[serde(default)]
    pub may_fail: bool,
    /// It must fail, with an error that matches.
    pub error: Option<Pattern>,
}

impl<T: Validate> Validate for OnMember<T> {
    fn validate(&self, validator: &mut Validator) {
        validator.etcd_member(self.node.as_ref());
        validator.repetition(self.times, self.at_once);
        self.operation.validate(validator);
        if self.may_fail && self.error.is_some() {
            validator.report(validator.here, "with `mayFail`, the error is not looked at", "remove one of them");
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Keys", extend("x-short" = true))]
pub struct Delete {
    pub key: String,
    #[serde(default)]
    pub prefix: bool,
}

impl Validate for Delete {
    fn validate(&self, validator: &mut Validator) {
        validator.etcd_key(&self.key, self.prefix);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Get", extend("x-short" = true))]
pub struct Get {
    pub key: String,
    #[serde(default)]
    pub prefix: bool,
    pub revision: Option<At<Revision>>,
    /// From the member's own store, which needs no quorum and may be behind.
    #[serde(default)]
    pub serializable: bool,
    /// This and the following fields say what it must find.
    pub equals: Option<String>,
    pub matches: Option<Pattern>,
    pub lacks: Option<Pattern>,
    #[serde(default)]
    pub absent: bool,
    pub count: Option<usize>,
}

impl Validate for Get {
    fn validate(&self, validator: &mut Validator) {
        validator.etcd_key(&self.key, self.prefix);
        validator.revision(self.revision.as_ref());
        if self.absent && (self.equals.is_some() || self.matches.is_some() || self.count.is_some()) {
            validator.report(validator.here, "an absent key has no value", "keep `absent` alone");
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Put", extend("x-short" = true))]
pub struct Put {
    pub key: String,
    /// By default, one that no other put has.
    pub value: Option<String>,
    /// Pad the value to this many bytes.
    pub size: Option<u32>,
    /// The `id` of an `etcd-grant`.
    pub lease: Option<At<Name>>,
}

impl Validate for Put {
    fn validate(&self, validator: &mut Validator) {
        validator.etcd_key(&self.key, false);
        self.size.iter().for_each(|size| validator.count("size", *size, LARGEST_VALUE));
        self.lease.iter().for_each(|grant| validator.lease(grant));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Compare {
    pub key: String,
    pub value: Option<String>,
    pub mod_revision: Option<At<Revision>>,
    pub exists: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "TxnPart")]
pub enum Part {
    Get(Delete),
    Put(Put),
    Delete(Delete),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Txn {
    pub compare: Vec<At<Compare>>,
    pub success: Vec<Part>,
    pub failure: Vec<Part>,
    /// The result that the comparisons must have.
    pub succeeds: Option<bool>,
}

impl Validate for Txn {
    fn validate(&self, validator: &mut Validator) {
        for compare in &self.compare {
            validator.etcd_key(&compare.key, false);
            validator.revision(compare.mod_revision.as_ref());
            if compare.value.value.is_none() && compare.mod_revision.is_none() && compare.exists.is_none() {
                validator.report_missing(compare.at, "this compares nothing", "add `value`, `modRevision` or `exists`");
            }
        }
        for part in self.success.iter().chain(&self.failure) {
            match part {
                Part::Get(keys) | Part::Delete(keys) => keys.validate(validator),
                Part::Put(put) => put.validate(validator),
            }
        }
        if self.compare.is_empty() && self.success.is_empty() {
            validator.report_missing(validator.here, "this transaction does nothing", "add `success: [{put: KEY}]`");
        }
    }
}
