//! A scenario as a run's folder has it, with its secrets hidden.

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use serde_json::Value;

use rollproof_cluster::secret::{Secrets, has_placeholder};
use rollproof_core::text::spelled;
use rollproof_core::yaml;
use rollproof_scenario::spec::private;
use rollproof_scenario::{Choice, Mistakes, Scenario, Source};

use super::{Job, Origin};

/// The fields whose values name something, and so show in every log.
const NAMING_FIELDS: [&str; 11] =
    ["name", "id", "kind", "apiVersion", "namespace", "node", "lease", "to", "kubernetes", "etcd", "image"];
/// A shorter param may be part of a secret by chance.
const SHORTEST_PART: usize = 4;

pub struct Stored {
    pub text: String,
    pub settings: IndexMap<String, String>,
    /// Knows all the secrets of the scenario and of its files.
    pub secrets: Secrets,
}

impl Stored {
    pub fn of(job: &Job) -> Result<Self> {
        Self::of_tree(job.scenario.as_written()?, job.parent.as_deref().unwrap_or(job))
    }

    /// `tree` is the job's scenario as it is written, or a part of that.
    pub fn of_tree(mut tree: Value, job: &Job) -> Result<Self> {
        let (secrets, mut values) = (Secrets::default(), Vec::new());
        let plain = |value: &Value| spelled(value).replace("$$", "$");
        private::visit(&mut job.scenario.as_written()?, &mut |value| values.push(plain(value)));
        private::visit(&mut tree, &mut |value| *value = secrets.placeholder(&plain(value)).into());
        let parts = tree.as_object().into_iter().flatten().filter(|(field, _)| *field != "params");
        secrets.declare_public(parts.flat_map(|(field, value)| names(field, value)));
        let secrets = secrets.with_environment();
        // A request's path takes no placeholder.
        if has_known_in_path(&tree, &secrets) {
            bail!(Mistakes::one(
                "a `path` in the scenario has the value of a secret environment variable\n  help: unset it"
            ));
        }
        let needs = job.needs();
        let files: Vec<_> = needs.manifests.iter().flat_map(|manifests| manifests.summaries()).flatten().collect();
        // Those that come from other files are not in the tree.
        let of_nodes = needs.files.iter().filter_map(|file| String::from_utf8(file.bytes().ok()?).ok());
        let variables =
            job.scenario.cluster.configuration().env.into_values().flat_map(|env| env.into_values().flatten());
        of_nodes.chain(variables).for_each(|text| secrets.remember_data(&text));
        values.iter().chain(files.iter().flat_map(|file| &file.private)).for_each(|value| secrets.remember_data(value));
        secrets.keep_prefixes_of(&serde_json::to_value(&job.scenario)?);

        let hide_param = |text: &str| {
            let is_part =
                |value: &String| text.len() >= SHORTEST_PART && value.contains(text) && !secrets.is_public(text);
            let is_private = values.iter().any(|value| value == text || is_part(value));
            if is_private { secrets.placeholder(text) } else { secrets.hide(text).into_owned() }
        };
        tree.get_mut("params").into_iter().for_each(|params| change_texts(params, &hide_param));
        if let Some(command) = tree.pointer_mut("/cluster/external/upgrade").filter(|_| job.origin == Origin::Arguments)
        {
            let wider = secrets.with_whole_environment();
            change_texts(command, &|text| wider.hide(text).into_owned());
        }
        secrets.hide_in_document(&mut tree, |tree| yaml::to_string(tree).is_ok_and(|text| read(&text).is_ok()));
        let text = secrets.hide_shapes(&yaml::to_string(&tree)?).into_owned();
        let stuck = "the scenario has what looks like a secret, in a place where it cannot be hidden";
        // The run is judged from this text.
        if has_placeholder(&text) {
            read(&text).context(stuck)?;
        }

        let settings = job.settings.iter().map(|(name, value)| (name.clone(), hide_param(value))).collect();
        Ok(Self { text, settings, secrets })
    }

    pub fn scenario(&self) -> Result<Scenario> {
        read(&self.text)
    }
}

fn read(text: &str) -> Result<Scenario> {
    Ok(Source::new("scenario.yaml", text).resolve(&Choice::default(), |_| Vec::new())?)
}

fn has_known_in_path(value: &Value, secrets: &Secrets) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| has_known_in_path(item, secrets)),
        Value::Object(fields) => {
            let path = fields.get("path").and_then(Value::as_str);
            path.is_some_and(|path| secrets.has_known(path)) || fields.values().any(|it| has_known_in_path(it, secrets))
        }
        _ => false,
    }
}

/// The name of `field`, and all names in its value.
fn names(field: &str, value: &Value) -> Vec<String> {
    let inner = match value {
        Value::String(text) if NAMING_FIELDS.contains(&field) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(|item| names(field, item)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(field, value)| names(field, value)).collect(),
        _ => Vec::new(),
    };
    inner.into_iter().chain([field.to_owned()]).collect()
}

/// Of every scalar. One that does not change keeps its type.
pub fn change_texts(value: &mut Value, change: &impl Fn(&str) -> String) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| change_texts(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|value| change_texts(value, change)),
        scalar => {
            let text = spelled(scalar);
            Some(change(&text)).filter(|changed| *changed != text).into_iter().for_each(|it| *scalar = it.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(body: &str, settings: &[&str]) -> Stored {
        let text = format!(
            "apiVersion: rollproof/v1\nkind: Scenario\nname: a\ncluster: {{kubernetes: 1.34.3}}\ninvariants: [etcd-quorum]\n{body}"
        );
        let settings = settings.iter().map(|setting| setting.parse().unwrap()).collect();
        Stored::of(&Job::load(&Source::new("a", text), &Choice { settings, ..Choice::default() }).unwrap()).unwrap()
    }

    #[test]
    fn a_secrets_data_is_hidden_wherever_the_scenario_has_it() {
        let stored = stored(
            "params: {pin: 1, other: kept}
steps:
  - apply: {apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: 'u:${pin}@h', b: CANARY$$two2, c: xq}}
  - command: {node: cp-1, run: echo CANARY$$two2 $other}",
            &["pin=90817"],
        );
        assert!(["90817", "CANARY", "xq"].iter().all(|value| !stored.text.contains(value)), "{}", stored.text);
        assert!(stored.text.contains("run: echo <hidden-2> kept") && has_placeholder(&stored.settings["pin"]));
    }

    #[test]
    fn a_setting_stays_hidden_in_a_job_that_has_lost_the_step_which_made_it_secret() {
        let text = |step| {
            format!(
                "{{apiVersion: rollproof/v1, kind: Scenario, name: a, params: {{pin: 1}}, cluster: {{kubernetes: 1.34.3}}, steps: [{step}]}}"
            )
        };
        let secret = text("{apply: {apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: $pin}}}");
        let choice = Choice { settings: vec!["pin=90817".parse().unwrap()], ..Choice::default() };
        let job = Job::load(&Source::new("a", secret), &choice).unwrap().with_text(text("{observe: 1s}"), 1).unwrap();
        assert!(has_placeholder(&Stored::of(&job).unwrap().settings["pin"]));
    }

    #[test]
    fn a_copied_file_is_known_for_a_secret() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "CANARY01token0000,admin,1").unwrap();
        let step =
            format!("steps: [{{upgrade: {{to: 1.34.3, files: {{path: /a, from: {}}}}}}}]", file.path().display());
        assert!(!stored(&step, &[]).secrets.hide("it was CANARY01token0000").contains("CANARY"));
    }

    #[test]
    fn a_providers_variables_are_hidden() {
        let text =
            "{apiVersion: rollproof/v1, kind: Scenario, name: a, steps: [{observe: 1s}], invariants: [etcd-quorum],
  cluster: {driver: cluster-api, kubernetes: 1.34.3, provider: {build: 1.13.4, variables: {KEY: CANARY-1}}}}";
        let stored = Stored::of(&Job::load(&Source::new("a", text), &Choice::default()).unwrap()).unwrap();
        assert!(stored.text.contains("KEY: <hidden-1>") && !stored.text.contains("CANARY"), "{}", stored.text);
    }

    #[test]
    fn a_value_that_is_also_a_name_or_a_setting_spoils_neither() {
        let stored = stored(
            "steps:
  - apply: {apiVersion: v1, kind: Secret, metadata: {name: db, namespace: payments}, stringData: {a: payments, b: control-planes}}
  - command: {node: control-planes, run: echo payments}",
            &[],
        );
        stored.scenario().unwrap();
        assert!(stored.text.contains("run: echo payments") && stored.text.contains("a: <hidden-1>"), "{}", stored.text);
    }
}
