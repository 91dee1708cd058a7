//! `log`: a component prints a line.

use anyhow::anyhow;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::text::list;
use rollproof_core::value::{Pattern, Target};
use rollproof_core::yaml::At;

use super::audit::AuditFilter;
use crate::validate::{Validate, Validator};

/// Without `node` or `component`, any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Lines", extend("x-short" = true))]
pub struct Lines {
    pub matches: Option<Pattern>,
    /// Match only the audit events that fit this filter.
    pub audit: Option<AuditFilter>,
    /// By default, any.
    #[serde(default)]
    pub node: Vec<At<Target>>,
    /// By default, any.
    #[serde(default)]
    pub component: Vec<At<Component>>,
}

impl Lines {
    pub fn absence(&self) -> anyhow::Error {
        anyhow!("no line matched {}", self.describe())
    }

    pub fn fits(&self, line: &str) -> bool {
        self.matches.iter().all(|pattern| pattern.is_in(line)) && self.audit.iter().all(|filter| filter.fits(line))
    }

    pub fn describe(&self) -> String {
        let audit = self.audit.iter().map(|filter| format!("an audit event with {}", filter.describe()));
        list(self.matches.iter().map(|pattern| format!("`{pattern}`")).chain(audit))
    }
}

impl Validate for Lines {
    fn validate(&self, validator: &mut Validator) {
        self.node.iter().for_each(|target| validator.target(target));
        self.component.iter().for_each(|component| validator.require_process(&self.node, **component, component.at));
        if self.matches.is_none() && self.audit.is_none() {
            validator.report_missing(validator.here, "`matches` is missing", "add a pattern, or `audit`");
        }
        if self.audit.is_some() && !validator.cluster.audit {
            validator.report_missing(
                validator.here,
                "this cluster writes no audit events",
                "set `cluster.audit: true`",
            );
        }
    }
}
