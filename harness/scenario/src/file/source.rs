//! From a file's text to a [`Scenario`].

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use indexmap::IndexSet;

use rollproof_core::text::{printable, suggestion};
use rollproof_core::value::Name;
use rollproof_core::version::Version;
use rollproof_core::yaml::{self, Node, Position, Problem, Value};

use super::Scenario;
use super::params::{Params, Setting};
use super::sample::{Sampler, Sampling};

const MAX_BYTES: u64 = 4 << 20;
/// How many alternatives of a choice are checked beside the drawn one.
const MAX_ALTERNATIVES: usize = 32;

/// Top-level fields in which `$` is not special.
pub(super) const LITERAL_FIELDS: [&str; 3] = ["description", "params", "variants"];

/// A scenario file that has been read, with its params still open.
#[derive(Clone, Debug)]
pub struct Source {
    /// How messages name it.
    pub label: String,
    /// `None` for one that is rollproof's own.
    path: Option<PathBuf>,
    text: String,
    /// It is parsed once, however many variants and seeds are resolved.
    parsed: OnceLock<Result<Parsed, Problem>>,
}

#[derive(Clone, Debug)]
struct Parsed {
    root: Node,
    problems: Vec<Problem>,
    /// Each variant's place among the entries of `variants`.
    variants: HashMap<String, usize>,
}

impl Parsed {
    fn of(text: &str) -> Result<Self, Problem> {
        let mut problems = Vec::new();
        let root = check_format(yaml::parse(text, &mut problems)?)?;
        let entries = root.get("variants").map_or(&[][..], Node::entries).iter().enumerate();
        let variants = entries.filter_map(|(place, (key, _))| Some((key.text()?.to_owned(), place))).collect();
        Ok(Self { root, problems, variants })
    }

    fn variant(&self, name: &Name) -> Option<&(Node, Node)> {
        self.root.get("variants")?.entries().get(*self.variants.get(name.as_str())?)
    }
}

/// How a scenario's params are set for one run.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub variant: Option<Name>,
    pub settings: Vec<Setting>,
    pub seed: u64,
    pub upstream: Upstream,
}

/// What a run has found out over the network.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Upstream {
    /// The newest of each minor that the catalogue lacks.
    pub patches: Vec<Version>,
    pub lacks_kubeadms_etcd: bool,
}

/// Everything that is wrong with the input, ready to print.
#[derive(Clone, Debug, Default, thiserror::Error)]
pub struct Mistakes(IndexSet<String>);

impl Mistakes {
    pub fn one(message: impl fmt::Display) -> Self {
        Self([printable(&message.to_string())].into())
    }

    pub fn messages(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    pub fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// The successful results, or the mistakes of all the others.
    pub fn gather<T>(results: impl IntoIterator<Item = Result<T, Self>>) -> Result<Vec<T>, Self> {
        let mut mistakes = Self::default();
        let sound = results.into_iter().filter_map(|result| result.map_err(|more| mistakes.add(more)).ok()).collect();
        if mistakes.0.is_empty() { Ok(sound) } else { Err(mistakes) }
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|mistake| format!("error: {mistake}")).collect::<Vec<_>>().join("\n\n"))
    }
}

impl Source {
    pub fn new(label: impl Into<String>, text: impl Into<String>) -> Self {
        Self { label: label.into(), path: None, text: text.into(), parsed: OnceLock::new() }
    }

    /// Another text, which counts as coming from the same place.
    pub fn with_text(&self, text: String) -> Self {
        Self { path: self.path.clone(), ..Self::new(&self.label, text) }
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    fn parsed(&self) -> Result<&Parsed, &Problem> {
        self.parsed.get_or_init(|| Parsed::of(&self.text)).as_ref()
    }

    pub fn open(path: &Path) -> Result<Self, Mistakes> {
        use std::io::Read;
        let label = path.display().to_string();
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| Mistakes::one(format!("cannot read {label}: {error}")))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Mistakes::one(format!("{label}: a scenario may have at most {} MiB", MAX_BYTES >> 20)));
        }
        let text = yaml::text_of(&bytes).map_err(|problem| Mistakes::one(problem.render(&label, "")))?;
        Ok(Self { path: Some(path.to_owned()), ..Self::new(label, text) })
    }

    /// The keys of a top-level block, as far as the file can be read.
    pub fn keys_of(&self, block: &str) -> Vec<String> {
        let entries = self.parsed().into_iter().filter_map(|parsed| parsed.root.get(block)).flat_map(Node::entries);
        entries.filter_map(|(key, _)| key.text().map(str::to_owned)).collect()
    }

    /// Fills in the params and decodes. `validate` adds the mistakes that only show in the decoded whole.
    pub fn resolve(&self, choice: &Choice, validate: impl Fn(&Scenario) -> Vec<Problem>) -> Result<Scenario, Mistakes> {
        let mut sampler = Sampler::new(Sampling::Seed(choice.seed));
        let scenario = self.resolve_with(choice, &mut sampler, &validate)?;
        // A mistake must not wait for the one seed that draws it.
        let others =
            (0..sampler.most_alternatives.min(MAX_ALTERNATIVES)).map(|index| Sampler::new(Sampling::Fixed(index)));
        Mistakes::gather(others.map(|mut other| self.resolve_with(choice, &mut other, &validate).map(drop)))?;
        Ok(Scenario { draws: sampler.drawn, ..scenario })
    }

    fn resolve_with(
        &self,
        choice: &Choice,
        sampler: &mut Sampler,
        validate: impl Fn(&Scenario) -> Vec<Problem>,
    ) -> Result<Scenario, Mistakes> {
        let parsed = self.parsed().map_err(|problem| self.mistakes(vec![problem.clone()], &HashMap::new()))?;
        let (mut problems, folder) = (parsed.problems.clone(), self.path().and_then(Path::parent));
        let (root, origins) = fill_params(parsed, choice, sampler, &mut problems);
        let Upstream { patches, lacks_kubeadms_etcd } = &choice.upstream;
        let scenario =
            yaml::decode_with_patches::<Scenario>(&root, folder.unwrap_or(Path::new("")), patches, &mut problems).map(
                |mut scenario| {
                    if let Some(variant) = choice.variant.as_ref().and_then(|name| scenario.variants.get(name)) {
                        scenario.expect = variant.expect.clone();
                    }
                    scenario.cluster.value.read_files();
                    scenario.cluster.value.patches.extend(patches.iter().cloned());
                    super::etcd::settle(&mut scenario, !lacks_kubeadms_etcd);
                    super::chaos::expand(&mut scenario, sampler, &mut problems);
                    super::standard::expand(&mut scenario, &mut problems);
                    scenario
                },
            );
        let read_whole = problems.is_empty();
        let validated = scenario.iter().flat_map(validate);
        problems.extend(validated.filter(|problem| read_whole || !problem.is_about_absence));
        scenario.filter(|_| problems.is_empty()).ok_or_else(|| self.mistakes(problems, &origins))
    }

    fn mistakes(&self, mut problems: Vec<Problem>, origins: &HashMap<Position, String>) -> Mistakes {
        problems.sort();
        problems.dedup();
        let render = |mut problem: Problem| {
            if let Some(origin) = origins.get(&problem.at) {
                problem.message += &format!(" ({origin})");
            }
            problem.render(&self.label, &self.text)
        };
        Mistakes(problems.into_iter().map(render).collect())
    }
}

/// Another kind of file would give a page of unknown fields, and hide the one thing that is wrong with it.
fn check_format(root: Node) -> Result<Node, Problem> {
    let Some((text, at)) = root.get("apiVersion").and_then(|node| Some((node.text()?, node.at))) else {
        return Ok(root);
    };
    match text.strip_prefix("rollproof/v").map(str::parse::<u32>) {
        Some(Ok(2..)) => {
            Err(Problem::new(at, format!("{text} is a newer format than this release reads"), "upgrade rollproof"))
        }
        None if root.get("cluster").is_none() => {
            Err(Problem::new(at, "this is not a rollproof scenario", "a scenario has `apiVersion: rollproof/v1`"))
        }
        _ => Ok(root),
    }
}

fn fill_params(
    parsed: &Parsed,
    choice: &Choice,
    sampler: &mut Sampler,
    problems: &mut Vec<Problem>,
) -> (Node, HashMap<Position, String>) {
    let (root, variants) = (&parsed.root, parsed.root.get("variants"));
    let variant = choice.variant.as_ref().and_then(|name| {
        let found = parsed.variant(name);
        if found.is_none() {
            let names: Vec<_> = variants.iter().flat_map(|v| v.entries()).filter_map(|(key, _)| key.text()).collect();
            let help = suggestion(name.as_str(), &names);
            problems.push(Problem::new(Position::default(), format!("there is no variant `{name}`"), help));
        }
        found
    });
    let mut params = Params::declared_in(root, sampler, problems);
    variant.into_iter().for_each(|(_, variant)| params.apply_variant(variant));
    choice.settings.iter().for_each(|setting| params.apply_setting(setting));

    let Value::Map(entries) = &root.value else { return (root.clone(), HashMap::new()) };
    let mut filled = Vec::new();
    for (key, value) in entries {
        let value = match key.text().unwrap_or_default() {
            // As in Compose files, `x-` fields are a place for anchors.
            field if field.starts_with("x-") => continue,
            "params" if matches!(value.value, Value::Map(_)) => params.block(value.at),
            // Or resolving each variant would decode all the others.
            "variants" if let Some(chosen) = variant => Node { at: value.at, value: Value::Map(vec![chosen.clone()]) },
            field if LITERAL_FIELDS.contains(&field) => value.clone(),
            field => params.resolve(field, value),
        };
        filled.push((key.clone(), value));
    }
    params.reject_unused(&choice.settings);
    (Node { at: root.at, value: Value::Map(filled) }, params.origins)
}
