//! What a step or a fault can wait for. The invariants `command`, `log`, `metric` and `object` reuse some.

pub mod audit;
pub mod command;
pub mod etcd;
pub mod fired;
pub mod log;
pub mod metric;
pub mod object;
pub mod ready;
pub mod request;
pub mod watched;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Name;
use rollproof_core::yaml::At;

use crate::validate::{Validate, Validator};

pub use command::Command;
pub use log::Lines;
pub use metric::Metric;
pub use object::Object;
pub use request::Request;

/// `$d` is a dollar sign, which the inner macro cannot otherwise write.
macro_rules! conditions {
    ($d:tt $($variant:ident($type:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "kebab-case")]
        pub enum Condition {
            $($variant($type),)*
        }

        impl Validate for Condition {
            fn validate(&self, validator: &mut Validator) {
                match self {
                    $(Self::$variant(settings) => settings.validate(validator),)*
                }
            }
        }

        /// The settings of a [`Condition`], as the trait object that the caller expects.
        #[macro_export]
        macro_rules! dispatch_condition {
            ($d condition:expr) => {
                match $d condition {
                    $($crate::condition::Condition::$variant(settings) => settings,)*
                }
            };
        }
    };
}

conditions! {
    $
    Ready(ready::Ready),
    Object(Object),
    Request(Request),
    Command(Command),
    Metric(Metric),
    Log(Lines),
    Fired(fired::Fired),
    Watched(watched::Watched),
    EtcdGet(etcd::OnMember<etcd::Get>),
    EtcdPut(etcd::OnMember<etcd::Put>),
    EtcdDelete(etcd::OnMember<etcd::Delete>),
    EtcdTxn(etcd::OnMember<etcd::Txn>),
}

impl Condition {
    pub fn validate_since(&self, since: Option<&At<Name>>, validator: &mut Validator) {
        self.validate(validator);
        if let Some(step) = since {
            validator.step_id(step, step.at, "step that is done", |step| step.is_enabled);
            if !matches!(self, Self::Log(_)) {
                validator.report(
                    step.at,
                    "`since` says from where log lines count, and this reads no log",
                    "remove it",
                );
            }
        }
    }
}
