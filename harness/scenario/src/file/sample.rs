//! Turns each `{range: [LOW, HIGH]}` and `{choice: [...]}` into one value, before anything is decoded.
//!
//! A value depends on the seed and on its place alone, so an edit elsewhere in the file does not change it.

use std::time::Duration;

use sha2::{Digest, Sha256};

use rollproof_core::history::Drawn;
use rollproof_core::text::list;
use rollproof_core::value::{Period, Share};
use rollproof_core::yaml::{Node, Problem, Value};

/// Fields whose values are users' own data.
const DATA: [&str; 5] = ["apply", "body", "merge", "strategic", "json"];

#[derive(Clone, Copy, Debug)]
pub enum Sampling {
    Seed(u64),
    /// That alternative of every choice, and one end of every range: for finding mistakes under any seed.
    Fixed(usize),
}

pub struct Sampler {
    sampling: Sampling,
    pub drawn: Vec<Drawn>,
    /// The most alternatives that any draw had.
    pub most_alternatives: usize,
    copied: usize,
}

enum Draw<'a> {
    Range(&'a [Node]),
    Choice(&'a [Node]),
}

fn draw_in(node: &Node) -> Option<Draw<'_>> {
    let [(key, Node { value: Value::List(items), .. })] = node.entries() else { return None };
    match key.text()? {
        "range" => Some(Draw::Range(items)),
        "choice" => Some(Draw::Choice(items)),
        _ => None,
    }
}

impl Sampler {
    pub fn new(sampling: Sampling) -> Self {
        Self { sampling, drawn: Vec::new(), most_alternatives: 0, copied: 0 }
    }

    pub fn resolve(&mut self, node: &Node, place: &str, problems: &mut Vec<Problem>) -> Node {
        let value = match (draw_in(node), &node.value) {
            (Some(draw), _) => return self.draw(node, &draw, place, problems),
            (_, Value::List(items)) => Value::List(self.items(items, place, problems)),
            (_, Value::Map(entries)) if node.get("apiVersion").and(node.get("metadata")).is_none() => {
                let mut entry = |(key, value): &(Node, Node)| {
                    let field = key.text().unwrap_or_default();
                    let place = format!("{place}.{field}");
                    let value = match field {
                        _ if DATA.contains(&field) => value.clone(),
                        "repeat" => self.repeat(value, &place, problems),
                        _ => self.resolve(value, &place, problems),
                    };
                    (key.clone(), value)
                };
                Value::Map(entries.iter().map(&mut entry).collect())
            }
            _ => return node.clone(),
        };
        Node { at: node.at, value }
    }

    /// As if `{choice: OPTIONS}` stood at `place`. The only option is no draw.
    pub fn choose<T: std::fmt::Display + Clone>(&mut self, place: &str, options: &[T]) -> Option<T> {
        let picked = options.get(self.index(place, options.len()))?;
        if options.len() > 1 {
            self.drawn.push(Drawn { place: place.to_owned(), value: picked.to_string() });
        }
        Some(picked.clone())
    }

    /// As if `{range: [LOW, HIGH]}` stood at `place`.
    pub fn period(&mut self, place: &str, low: Period, high: Period) -> Option<String> {
        let [low, high] = [low, high].map(|end| Node::plain(Default::default(), end.to_string()));
        let value = self.between(&low, &high, place)?;
        self.drawn.push(Drawn { place: place.to_owned(), value: value.clone() });
        Some(value)
    }

    fn index(&mut self, place: &str, options: usize) -> usize {
        self.most_alternatives = self.most_alternatives.max(options);
        match self.sampling {
            Sampling::Seed(seed) => usize::try_from(seeded_below(seed, place, options as u64)).unwrap_or_default(),
            Sampling::Fixed(index) => index % options.max(1),
        }
    }

    fn items(&mut self, items: &[Node], place: &str, problems: &mut Vec<Problem>) -> Vec<Node> {
        (1..).zip(items).map(|(number, item)| self.resolve(item, &format!("{place}.{number}"), problems)).collect()
    }

    /// Each round draws anew, so a `repeat` with draws in it is written out as one long round.
    fn repeat(&mut self, node: &Node, place: &str, problems: &mut Vec<Problem>) -> Node {
        let mut resolved = self.resolve(node, place, problems);
        let times = resolved.get("times").and_then(|times| times.text()?.trim().parse::<usize>().ok());
        let steps = node.get("steps").filter(|steps| resolved.get("steps") != Some(steps));
        let (Some(times @ 2..), Some(steps), Value::Map(entries)) = (times, steps, &mut resolved.value) else {
            return resolved;
        };
        self.copied = self.copied.saturating_add(steps.weight().saturating_mul(times));
        if self.copied > Node::MAX_WEIGHT {
            problems.push(Problem::new(node.at, "this `repeat` makes too many draws", "use fewer `times`"));
            return Node { at: node.at, value: Value::Invalid };
        }
        let as_list = |node: Node| if let Value::List(items) = node.value { items } else { vec![node] };
        for (key, value) in entries {
            match key.text() {
                Some("times") => *value = Node::plain(value.at, "1"),
                Some("steps") => {
                    let later =
                        (2..=times).map(|round| self.resolve(steps, &format!("{place}.round-{round}"), problems));
                    value.value = Value::List([value.clone()].into_iter().chain(later).flat_map(as_list).collect());
                }
                _ => {}
            }
        }
        resolved
    }

    fn draw(&mut self, node: &Node, draw: &Draw, place: &str, problems: &mut Vec<Problem>) -> Node {
        let picked = match draw {
            Draw::Choice([]) => Err(("there is nothing to choose from", "list some values")),
            Draw::Choice(items) => Ok(items.get(self.index(place, items.len())).unwrap_or(node).clone()),
            Draw::Range([low, high]) if low.value == Value::Invalid || high.value == Value::Invalid => {
                return Node { at: node.at, value: Value::Invalid };
            }
            Draw::Range([low, high]) => self.between(low, high, place).map(|text| Node::plain(node.at, text)).ok_or((
                "these are not the two ends of a range",
                "write the lower first, and both alike: [1s, 20s], [1, 5], [1%, 5%] or [cp-1, cp-3]",
            )),
            Draw::Range(_) => Err(("a range has two ends", "write it like {range: [1s, 20s]}")),
        };
        match picked {
            Ok(picked) => {
                if !self.drawn.iter().any(|drawn| drawn.place == place) {
                    self.drawn.push(Drawn { place: place.to_owned(), value: flow(&picked) });
                }
                self.resolve(&picked, &format!("{place}.choice"), problems)
            }
            Err((message, help)) => {
                problems.push(Problem::new(node.at, message, help));
                Node { at: node.at, value: Value::Invalid }
            }
        }
    }

    fn between(&mut self, low: &Node, high: &Node, place: &str) -> Option<String> {
        self.most_alternatives = self.most_alternatives.max(2);
        let (low, high) = (low.text()?.trim(), high.text()?.trim());
        let pick = |low: u64, high: u64| match (self.sampling, high.checked_sub(low)?) {
            (Sampling::Seed(seed), width) => Some(low + seeded_below(seed, place, width.saturating_add(1))),
            (Sampling::Fixed(index), _) => Some(if index % 2 == 0 { low } else { high }),
        };
        if let (Ok(Period(low)), Ok(Period(high))) = (low.parse(), high.parse()) {
            let millis = pick(low.as_millis().try_into().ok()?, high.as_millis().try_into().ok()?)?;
            return Some(Period(Duration::from_millis(millis)).to_string());
        }
        if let (Ok(low), Ok(high), true) = (low.parse::<Share>(), high.parse::<Share>(), high.ends_with('%')) {
            return Some(format!("{}%", pick(low.parts().into(), high.parts().into())? as f64 / 100.0));
        }
        // A number, or a node's name.
        let stem = low.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = |text: &str| text.strip_prefix(stem)?.parse().ok();
        (stem.is_empty() || ["cp-", "worker-", "etcd-"].contains(&stem)).then_some(())?;
        Some(format!("{stem}{}", pick(number(low)?, number(high)?)?))
    }
}

/// A number below `bound`. A hash, unlike a library's generator, is the same in every release.
fn seeded_below(seed: u64, place: &str, bound: u64) -> u64 {
    let digest = Sha256::digest(format!("{seed} {place}"));
    digest.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte)) % bound.max(1)
}

/// In YAML's flow style, on one line.
fn flow(node: &Node) -> String {
    match &node.value {
        Value::Scalar { text, .. } => text.clone(),
        Value::List(items) => format!("[{}]", list(items.iter().map(flow))),
        Value::Map(entries) => {
            let entries = entries.iter().map(|(key, value)| format!("{}: {}", flow(key), flow(value)));
            format!("{{{}}}", list(entries))
        }
        Value::Invalid => String::new(),
    }
}
