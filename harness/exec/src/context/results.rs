//! What steps got, for later steps to name: as `{{ID.FIELD}}` in a text, or as a revision, a lease or a token.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use rollproof_agent::net::{Client, Credentials};
use rollproof_core::value::{Identity, Name, Revision};
use rollproof_scenario::Scenario;
use rollproof_scenario::template::{split, substitute};

use super::ClusterContext;

/// Every id of the scenario, with what its step last got.
pub struct Results(RefCell<HashMap<Name, Option<Value>>>);

impl Results {
    pub fn new(scenario: &Scenario) -> Self {
        Self(RefCell::new(scenario.all_steps().filter_map(|step| Some((step.id.clone()?, None))).collect()))
    }

    fn get(&self, id: &Name, field: &str) -> Result<String> {
        let all = self.0.borrow();
        let result = all.get(id).and_then(Option::as_ref).with_context(|| format!("the step `{id}` has no result"))?;
        let found = field
            .split('.')
            .filter(|part| !part.is_empty())
            .try_fold(result, |value, part| value.get(part).or_else(|| value.get(part.parse::<usize>().ok()?)));
        let found = found.with_context(|| format!("the result of `{id}` has no `{field}`"))?;
        Ok(found.as_str().map_or_else(|| found.to_string(), str::to_owned))
    }
}

impl ClusterContext {
    pub fn store_result(&self, result: Value) {
        self.runner.results.0.borrow_mut().extend(self.id.clone().map(|id| (id, Some(result))));
    }

    /// `n` counts the requests of a step that makes several, from 1.
    pub fn fill(&self, text: &str, n: u32) -> Result<String> {
        let results = &self.runner.results;
        substitute(text, |name| match name {
            "n" => Some(Ok(n.to_string())),
            "round" => self.path.rsplit('.').find_map(|part| Some(Ok(part.strip_prefix("round-")?.to_owned()))),
            "ca" => Some(Ok(BASE64_STANDARD.encode(&self.cluster.pki.kubernetes.pair.cert))),
            _ => split(name, results.0.borrow().keys()).map(|(id, field)| results.get(id, field)),
        })
    }

    pub fn fill_json(&self, value: &Value, n: u32) -> Result<Value> {
        Ok(match value {
            Value::String(text) => self.fill(text, n)?.into(),
            Value::Array(items) => items.iter().map(|item| self.fill_json(item, n)).collect::<Result<_>>()?,
            Value::Object(fields) => {
                let field = |(key, value): (&String, &Value)| Ok((self.fill(key, n)?, self.fill_json(value, n)?));
                Value::Object(fields.iter().map(field).collect::<Result<_>>()?)
            }
            other => other.clone(),
        })
    }

    pub fn revision(&self, revision: &Revision) -> Result<i64> {
        let step = match revision {
            Revision::Number(number) => return Ok(*number),
            Revision::Of(step) => step,
        };
        let get = |field| self.runner.results.get(&step.of, field);
        let text = match &step.field {
            Some(field) => get(field)?,
            None => get("metadata.resourceVersion").or_else(|_| get("revision"))?,
        };
        let number: i64 = text.parse().with_context(|| format!("`{}` gave no revision", step.of))?;
        Ok(number.saturating_add(step.plus.into()))
    }

    pub fn lease(&self, grant: &Name) -> Result<i64> {
        Ok(self.runner.results.get(grant, "lease")?.parse()?)
    }

    pub async fn client_as(&self, identity: &Identity) -> Result<Client> {
        let Identity::Token(step) = identity else { return self.cluster.admin.client_as(identity).await };
        self.cluster.pki.client(&Credentials::Token(self.runner.results.get(step, "status.token")?))
    }
}
