//! Drops the parts of a scenario that its failure does not need.

use serde_json::Value;

use rollproof_core::text::{brief, list};
use rollproof_scenario::spec::private;

pub struct Shrunk {
    /// As it is written, with its params and draws filled in.
    pub scenario: Value,
    pub dropped: Vec<String>,
    pub complete: bool,
}

pub enum Trial {
    Fails,
    /// Or it is no valid scenario.
    Passes,
    GiveUp,
}

/// Where a list of steps or of triggers stands in a scenario, in a step, or in a trigger.
const LISTS: [&str; 8] =
    ["/steps", "/faults", "/load", "/do", "/sequence", "/parallel", "/repeat/steps", "/upgrade/faults"];

/// Each part as the pointer to its list and its index there. The last come first, and a whole before its parts, so
/// that dropping one moves none of those that are yet to be tried.
fn parts(whole: &Value, at: &str) -> Vec<(String, usize)> {
    let mut found = Vec::new();
    for list in LISTS {
        let items = whole.pointer(list).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        for (index, item) in items.iter().enumerate().rev() {
            found.push((format!("{at}{list}"), index));
            found.extend(parts(item, &format!("{at}{list}/{index}")));
        }
    }
    found
}

/// Its fields that say something.
fn named(part: &Value) -> String {
    let is_telling = |value: &Value| !value.is_null() && *value != false && *value != Value::Array(Vec::new());
    match part {
        Value::Object(fields) => {
            let telling = fields.iter().filter(|(_, value)| is_telling(value));
            format!("{{{}}}", list(telling.map(|(key, value)| format!("{key}: {}", named(value)))))
        }
        Value::Array(items) => list(items.iter().map(named)),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Goes over the parts until a whole pass drops none: one part may be needed only by another that goes later.
pub fn shrink(mut scenario: Value, mut trial: impl FnMut(&Value) -> Trial) -> Shrunk {
    let (mut dropped, mut passing) = (Vec::new(), Vec::new());
    loop {
        let (before, mut gone) = (dropped.len(), None::<String>);
        for (list, index) in parts(&scenario, "") {
            if gone.as_ref().is_some_and(|gone| list.starts_with(gone)) {
                continue;
            }
            let mut smaller = scenario.clone();
            let items = smaller.pointer_mut(&list).and_then(Value::as_array_mut).filter(|items| index < items.len());
            let Some(mut part) = items.map(|items| items.remove(index)).filter(|_| !passing.contains(&smaller)) else {
                continue;
            };
            match trial(&smaller) {
                Trial::Fails => {
                    (scenario, gone) = (smaller, Some(format!("{list}/{index}/")));
                    private::visit(&mut part, &mut |value| *value = Value::Null);
                    dropped.push(brief(&named(&part), 120));
                }
                Trial::Passes => passing.push(smaller),
                Trial::GiveUp => return Shrunk { scenario, dropped, complete: false },
            }
        }
        if dropped.len() == before {
            return Shrunk { scenario, dropped, complete: true };
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scenario() -> Value {
        json!({"steps": [
            {"apply": {"steps": ["data"]}},
            {"upgrade": {"faults": [{"do": [{"kill": "a"}, {"kill": "b"}]}, {"do": [{"kill": "c"}]}]}},
            {"sequence": [{"observe": "1s"}]},
        ]})
    }

    #[test]
    fn only_what_the_failure_needs_is_left() {
        let needs = |text: &str| text.contains("apply") && text.contains(r#""kill":"b""#);
        let shrunk = shrink(scenario(), |one| if needs(&one.to_string()) { Trial::Fails } else { Trial::Passes });
        let rest =
            json!({"steps": [{"apply": {"steps": ["data"]}}, {"upgrade": {"faults": [{"do": [{"kill": "b"}]}]}}]});
        assert_eq!((shrunk.scenario, shrunk.complete), (rest, true));
        assert_eq!(shrunk.dropped, ["{sequence: {observe: 1s}}", "{do: {kill: c}}", "{kill: a}"]);
    }

    #[test]
    fn giving_up_keeps_the_last_scenario_that_failed() {
        let mut answers = [Trial::Fails, Trial::GiveUp].into_iter();
        let shrunk = shrink(scenario(), |_| answers.next().unwrap());
        assert_eq!((shrunk.scenario["steps"].as_array().unwrap().len(), shrunk.complete), (2, false));
    }
}
