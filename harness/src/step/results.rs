//! What steps got, for later steps to name: as `{{ID.FIELD}}` in a text, or as a revision, a lease or a token.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::{Action, Cue, Step};
use crate::net::{Client, Credentials};
use crate::plan::Walk;
use crate::scenario::Scenario;
use crate::value::{Identity, Name, Revision};
use crate::yaml::At;

const BUILT_IN: [&str; 3] = ["n", "round", "ca"];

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

/// Replaces each `{{name}}` that `look_up` knows. The others may be somebody else's templates, and stay.
fn substitute(text: &str, mut look_up: impl FnMut(&str) -> Option<Result<String>>) -> Result<String> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("}}") {
        match before.rsplit_once("{{").and_then(|(head, name)| Some((head, look_up(name.trim())?))) {
            Some((head, value)) => filled.extend([head, &value?]),
            None => filled.extend([before, "}}"]),
        }
        rest = after;
    }
    Ok(filled + rest)
}

/// The longest of `ids` that `reference` starts with, and the field that follows it.
fn split<'a, 'b>(reference: &'a str, ids: impl Iterator<Item = &'b Name>) -> Option<(&'b Name, &'a str)> {
    let parts = ids.filter_map(|id| Some((id, reference.strip_prefix(id.as_str())?)));
    let (id, field) =
        parts.filter(|(_, rest)| rest.is_empty() || rest.starts_with('.')).min_by_key(|own| own.1.len())?;
    Some((id, field.trim_start_matches('.')))
}

impl Cue {
    pub fn keep(&self, result: Value) {
        self.director.results.0.borrow_mut().extend(self.id.clone().map(|id| (id, Some(result))));
    }

    /// `n` counts the requests of a step that makes several, from 1.
    pub fn fill(&self, text: &str, n: u32) -> Result<String> {
        let results = &self.director.results;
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
        let get = |field| self.director.results.get(&step.of, field);
        let text = match &step.field {
            Some(field) => get(field)?,
            None => get("metadata.resourceVersion").or_else(|_| get("revision"))?,
        };
        let number: i64 = text.parse().with_context(|| format!("`{}` gave no revision", step.of))?;
        Ok(number.saturating_add(step.plus.into()))
    }

    pub fn lease(&self, grant: &Name) -> Result<i64> {
        Ok(self.director.results.get(grant, "lease")?.parse()?)
    }

    pub async fn client_as(&self, identity: &Identity) -> Result<Client> {
        let Identity::Token(step) = identity else { return self.cluster.client_as(identity).await };
        self.cluster.pki.client(&Credentials::Token(self.director.results.get(step, "status.token")?))
    }
}

impl Step {
    fn has_result(&self) -> bool {
        use Action::*;
        matches!(
            self.action,
            Request(_) | Apply(_) | EtcdGet(_) | EtcdPut(_) | EtcdDelete(_) | EtcdTxn(_) | EtcdGrant(_)
        )
    }
}

impl Walk<'_> {
    pub fn revision(&mut self, revision: Option<&At<Revision>>) {
        if let Some(At { value: Revision::Of(step), at }) = revision {
            self.step_id(&step.of, *at, "step with a result", Step::has_result);
        }
    }

    pub fn lease(&mut self, grant: &At<Name>) {
        self.step_id(grant, grant.at, "`etcd-grant`", |step| matches!(step.action, Action::EtcdGrant(_)));
    }

    pub fn identity(&mut self, identity: &Identity) {
        if let Identity::Token(step) = identity {
            self.step_id(step, self.here, "`request`", |step| matches!(step.action, Action::Request(_)));
        }
    }

    /// For a text in which `{{...}}` can only be meant for us.
    pub fn references(&mut self, text: &str) {
        let scenario = self.scenario;
        let ids = || scenario.all_steps().filter(|step| step.has_result()).filter_map(|step| step.id.as_ref());
        let _ = substitute(text, |name| {
            if !BUILT_IN.contains(&name) && split(name, ids()).is_none() {
                let help = "start it with the id of a step that has a result, or write n or round";
                self.miss(self.here, format!("`{{{{{name}}}}}` names nothing"), help);
            }
            None
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_replaced_and_what_they_bring_stays_text() {
        let look_up = |name: &str| (name == "n").then(|| Ok("{{n}}".to_owned()));
        let filled = substitute("{\"a\":{\"b\":{{ n }}}} {{ .Values.é }} {{", look_up).unwrap();
        assert_eq!(filled, "{\"a\":{\"b\":{{n}}}} {{ .Values.é }} {{");
    }

    #[test]
    fn an_id_may_have_dots() {
        let ids: Vec<Name> = ["a", "a.b", "ab"].iter().map(|id| id.parse().unwrap()).collect();
        assert_eq!(split("a.b.c", ids.iter()), Some((&ids[1], "c")));
        assert_eq!(split("a.bc", ids.iter()), Some((&ids[0], "bc")));
        assert_eq!(split("abc", ids.iter()), None);
    }
}
