//! Makes a run's job again from its folder, perhaps on another machine, and with the values that the folder hides.

use std::path::{Path, PathBuf};

use serde_json::Value;

use rollproof_cluster::secret::has_placeholder;
use rollproof_core::history::{Input, InputKind};
use rollproof_core::version::Version;
use rollproof_core::yaml;
use rollproof_judge::report::RunRecord;
use rollproof_scenario::{Choice, Mistakes, Setting, Source, Upstream};

use super::stored::change_texts;
use super::{Job, Origin, inputs};
use crate::library::built_in;

pub async fn job_of(earlier: &RunRecord, source: &Source) -> Result<Job, Mistakes> {
    let mistake = |error: anyhow::Error| Mistakes::one(format!("{}: {error:#}", source.label));
    let (written, recorded) = (earlier.scenario.as_written().map_err(mistake)?, inputs::recorded(&earlier.records));
    let (mut tree, mut original_file) = (written.clone(), None);
    let is_on_disk = |input: &&Input| matches!(input.kind, InputKind::File | InputKind::Scenario);
    let on_disk: Vec<_> = recorded.iter().filter(is_on_disk).collect();
    for files in on_disk.chunk_by(|a, b| a.name == b.name) {
        let Some(first) = files.first() else { continue };
        match (first.kind, find(first, files).await) {
            (InputKind::Scenario, found) => original_file = found,
            (_, Some(found)) => {
                let [was, is] = [first.name.as_str(), &found.to_string_lossy()].map(|path| path.replace('$', "$$"));
                change_texts(&mut tree, &|text| if text == was { is.clone() } else { text.to_owned() });
            }
            (_, None) => {
                let help = "run this in the folder that has it, or give its path in the run's scenario.yaml";
                // Its path may have been mended already.
                if written.to_string().contains(&first.name.replace('$', "$$")) {
                    let Input { sha256, .. } = first;
                    return Err(Mistakes::one(format!("that run used {first}, with SHA-256 {sha256}\n  help: {help}")));
                }
            }
        }
    }
    let built_in = built_in().into_iter().find(|source| source.label == earlier.run.scenario.as_str());
    let original = original_file.as_deref().map(Source::open).transpose()?.or(built_in.clone());
    if let Some(whole) = original.and_then(|source| as_it_ran(&source, earlier)) {
        put_back(&mut tree, &whole);
    }
    let source =
        if tree == written { source.clone() } else { source.with_text(yaml::to_string(&tree).map_err(mistake)?) };
    let mut job = Job { original_file, ..Job::repeating(earlier, &source)? };
    // A folder may come from anybody, so only versions count as harmless among its settings.
    let has_only_versions = earlier
        .run
        .settings
        .values()
        .all(|value| format!("{value}.0").parse::<Version>().is_ok() || value.parse::<Version>().is_ok());
    if has_only_versions && built_in.and_then(|source| as_it_ran(&source, earlier)) == Some(tree) {
        job.origin = Origin::BuiltIn;
    }
    Ok(job)
}

fn as_it_ran(source: &Source, earlier: &RunRecord) -> Option<Value> {
    let settings = earlier.run.settings.clone().into_iter().map(|(param, value)| Setting { param, value }).collect();
    let cluster = &earlier.scenario.cluster;
    let upstream = Upstream { patches: cluster.patches.clone(), lacks_kubeadms_etcd: !cluster.follows_kubeadm() };
    let choice = Choice { variant: earlier.run.variant.clone(), settings, seed: earlier.run.seed, upstream };
    source.resolve(&choice, |_| Vec::new()).ok()?.as_written().ok()
}

/// Where the path of `first` is on this machine: by its checksums, or else by its name.
async fn find(first: &Input, files: &[&Input]) -> Option<PathBuf> {
    let (named, here) = (Path::new(&first.name), std::env::current_dir().ok()?);
    let parts: Vec<_> = named.iter().skip(1).collect();
    let under =
        |base: &Path| Vec::from_iter((0..parts.len()).map(|skipped| base.join(PathBuf::from_iter(&parts[skipped..]))));
    let nearby = [vec![named.to_owned()], under(&here)].concat();
    'places: for place in
        under(&here).into_iter().chain([named.to_owned()]).chain(here.ancestors().skip(1).flat_map(under))
    {
        for input in files {
            let file = input.file.as_ref().map_or(place.clone(), |inner| place.join(inner));
            if inputs::checksum(&file).await.ok().as_ref() != Some(&input.sha256) {
                continue 'places;
            }
        }
        return Some(place);
    }
    nearby.into_iter().find(|place| place.exists())
}

fn put_back(stored: &mut Value, whole: &Value) {
    match stored {
        Value::String(text) if has_placeholder(text) && !whole.is_null() => *stored = whole.clone(),
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(index, item)| put_back(item, &whole[index])),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| put_back(value, &whole[name])),
        _ => {}
    }
}

/// The files and images of `now` that are not what they were `before`. A file may have moved.
pub fn changed_inputs(before: &[Input], now: &[Input]) -> Vec<String> {
    let lacking = |all: &[Input], input: &Input| all.iter().all(|other| other.sha256 != input.sha256);
    let name = |input: &Input| Path::new(&input.to_string()).file_name().map(ToOwned::to_owned);
    let changed = now.iter().filter(|input| !before.is_empty() && lacking(before, input));
    let gone = before.iter().filter(|input| lacking(now, input) && now.iter().all(|other| name(other) != name(input)));
    let changed = changed.map(|input| format!("{input} differs from what the original used."));
    changed.chain(gone.map(|input| format!("The original also used {input}."))).collect()
}
