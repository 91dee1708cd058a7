//! `delay` and `drop-on`: packets are routed through a TUN device of the node's agent.

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Period, Privilege};

use super::FaultSettings;
use super::network::Traffic;
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delay {
    #[serde(rename = "<rest>")]
    pub traffic: Traffic,
    /// In each direction.
    #[serde(deserialize_with = "Period::positive")]
    pub by: Period,
}

impl FaultSettings for Delay {
    fn validate(&self, validator: &mut Validator) {
        validate(&self.traffic, validator);
    }
}

/// Each connection that carries the bytes falls silent, from the packet that completes them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DropOn {
    #[serde(rename = "<rest>")]
    pub traffic: Traffic,
    pub text: Option<String>,
    pub hex: Option<String>,
}

impl DropOn {
    pub fn bytes(&self) -> Result<Vec<u8>> {
        match (&self.text, &self.hex) {
            (Some(text), None) if !text.is_empty() => Ok(text.clone().into_bytes()),
            (None, Some(hex)) if !hex.trim().is_empty() => {
                hex::decode(hex.replace(' ', "")).context("`hex` is unreadable")
            }
            _ => bail!("it needs one of `text` and `hex`"),
        }
    }
}

impl FaultSettings for DropOn {
    fn validate(&self, validator: &mut Validator) {
        validate(&self.traffic, validator);
        if let Err(error) = self.bytes() {
            validator.report_missing(validator.here, format!("{error:#}"), "write `text: SELECT`, or `hex: 53 45 4c`");
        }
    }
}

fn validate(traffic: &Traffic, validator: &mut Validator) {
    traffic.validate(validator);
    validator.needs.privileges.insert(Privilege::Tun);
}
