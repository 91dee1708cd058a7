//! Writes a plan into its scenario, as the steps that a person would write.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use rollproof_core::node::NodeName;
use rollproof_core::value::{Name, Target};

use super::objects::NAMESPACE;
use super::{Activity, Fault, FaultKind, Operation, Plan, Space, When, invariants};
use crate::driver::Capability;

/// No step of a user's is likely to have an `id` that begins so.
const EPISODE: &str = "episode-";
pub(super) const LAST_STEP: &str = "episodes-are-over";
/// Past the nodes that a scenario's own rollouts add.
const FIRST_NEW_MEMBER: u8 = 41;
const FILLER_KEYS: u32 = 200;

/// The place in its plan of the episode that is the step with this `id`.
pub fn episode_of(id: &Name) -> Option<usize> {
    id.as_str().strip_prefix(EPISODE)?.parse::<usize>().ok()?.checked_sub(1)
}

impl Space {
    /// The whole scenario, as it is written.
    pub fn write(&self, plan: &Plan) -> Result<Value> {
        let mut root = self.scenario.as_written()?;
        let mut writer = Writer { has_kubernetes: self.has(Capability::Kubernetes), ..Writer::default() };
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for (number, episode) in (1..).zip(&plan.episodes) {
            writer.number = number;
            let step = json!({"id": format!("{EPISODE}{number}"), "sequence": writer.episode(&episode.activity)});
            match (episode.when, self.upgrade()) {
                (When::At(node, phase), Some((place, _))) => {
                    let trigger = json!({"at": {"node": node, "phase": phase}, "hold": true, "do": [step]});
                    root["steps"][place]["upgrade"]["faults"].as_array_mut().context("it has no faults")?.push(trigger);
                }
                (When::After, _) => after.push(step),
                _ => before.push(step),
            }
        }
        let own = root["steps"].as_array().filter(|_| !plan.is_alone).cloned().unwrap_or_default();
        let last = plan.disrupts().then(|| json!({"id": LAST_STEP, "observe": "0s"}));
        root["steps"] = before.into_iter().chain(own).chain(after).chain(last).collect();
        root["invariants"] = invariants::of(&self.scenario, &root["invariants"], plan);
        if let Some(members) = plan.members {
            root["cluster"]["members"] = json!(members);
        }
        if plan.snapshots_often {
            root["cluster"]["flags"]["etcd"] = json!(["--snapshot-count=100"]);
        }
        // They are filled in, or tell of the scenario as it was.
        root.as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|field, _| !["params", "tags", "description"].contains(&&**field)));
        Ok(root)
    }
}

/// Knows what the episodes so far have stored.
#[derive(Default)]
struct Writer {
    has_kubernetes: bool,
    /// Of the episode.
    number: u8,
    ids: u32,
    /// The `id` and the key of each write since the last compaction, and of the one that it stopped at.
    writes: Vec<(String, u8)>,
    is_compacted: bool,
    present: BTreeSet<u8>,
    applied: Vec<Value>,
}

impl Writer {
    fn id(&mut self, what: &str) -> String {
        self.ids += 1;
        format!("e{}-{what}-{}", self.number, self.ids)
    }

    /// Until there is a leader, which the next steps may name.
    fn await_writes(&self) -> Value {
        json!({"expect": {"etcd-put": {"key": "/explore/probe", "timeout": "1s"}, "within": "1m"}})
    }

    fn recovery(&self, of: Value) -> [Value; 2] {
        let within = if self.has_kubernetes { "3m" } else { "1m" };
        [json!({"expect": {"ready": of, "within": within}}), self.await_writes()]
    }

    fn episode(&mut self, activity: &Activity) -> Vec<Value> {
        let node = NodeName::Member(FIRST_NEW_MEMBER + self.number);
        let (id, all) = (self.id(activity.name()), json!({}));
        let caught_up = json!({"expect": {"etcd-get": {"key": "/explore/probe", "node": node, "serializable": true, "count": 1}, "within": "1m"}});
        let learner = [self.await_writes(), json!({"etcd-add-member": {"node": node}, "id": id}), caught_up.clone()];
        let (steps, recovers) = match activity {
            Activity::Clients(operations) => {
                let steps: Vec<_> = operations.iter().flat_map(|operation| self.operation(operation)).collect();
                return [vec![self.await_writes()], steps].concat();
            }
            Activity::Fault(fault) => return self.fault(fault, &id),
            // The new leader may be the node whose apiserver the rollout has stopped.
            Activity::MoveLeader => return vec![json!({"etcd-move-leader": {}, "id": id}), self.await_writes()],
            Activity::Defragment(node) => {
                (vec![json!({"etcd-defragment": node, "id": id})], json!({"node": {"targetOf": id}}))
            }
            Activity::Join { leads } => {
                // Past the few seconds for which etcd refuses to change its members after one has started.
                let phase = |name: &str| json!({name: {"node": node, "timeout": "30s"}});
                let mut steps = vec![self.await_writes(), phase("join"), caught_up, phase("promote")];
                steps.extend(
                    leads
                        .then(|| [json!({"etcd-move-leader": {"to": node}}), json!({"observe": "3s"})])
                        .into_iter()
                        .flatten(),
                );
                steps.extend(["move-leadership", "remove-member", "stop", "delete-node"].map(phase));
                (steps, all)
            }
            Activity::Learner => ([&learner[..], &[json!({"heal": id})]].concat(), all),
            Activity::Wipe => (vec![json!({"wipe": Target::EtcdFollower})], all),
            Activity::ForceNewCluster { loses_learner } => {
                let (voter, restart) = (self.id("voter"), self.id("restart"));
                let mut steps = vec![json!({"etcd-watch": {"key": "/explore/probe"}, "id": voter})];
                steps.extend(learner.into_iter().chain([json!({"keep-down": node})]).filter(|_| *loses_learner));
                let forced =
                    json!({"node": {"targetOf": voter}, "component": "etcd", "flags": ["--force-new-cluster"]});
                steps.push(json!({"restart": forced, "id": restart}));
                steps.push(json!({"expect": {"ready": {"node": {"targetOf": voter}}, "within": "15s"}}));
                steps.push(json!({"heal": Vec::from_iter([restart].into_iter().chain(loses_learner.then_some(id)))}));
                (steps, all)
            }
        };
        [&steps[..], &self.recovery(recovers)].concat()
    }

    /// A client watches the member that is struck, from before the fault until after it.
    fn fault(&mut self, Fault { kind, node, length, writes, ends_in_kill }: &Fault, id: &str) -> Vec<Value> {
        let (watch, key) = (self.id("watch"), format!("/explore/watched-{}", self.number));
        let (struck, put) = (json!({"targetOf": watch}), json!({"etcd-put": {"key": key}}));
        let mut options = match kind {
            FaultKind::Terminate(component) => json!({"component": component, "grace": "15s"}),
            FaultKind::Delay => json!({"by": "100ms"}),
            FaultKind::Loss => json!({"share": "20%"}),
            FaultKind::StallWrites => json!({"calls": "writes"}),
            _ => kind.component().map_or(json!({}), |component| json!({"component": component})),
        };
        options["node"] = struck.clone();
        let mut steps = vec![
            json!({"etcd-watch": {"key": key, "node": node}, "id": watch}),
            put.clone(),
            json!({kind.name(): options, "id": id}),
        ];
        steps.push(json!({"observe": length}));
        if *writes > 0 {
            steps.push(self.await_writes());
            steps.extend(self.fill(*writes));
        }
        steps.extend(ends_in_kill.then(|| json!({"kill": {"node": struck, "component": "etcd"}})));
        steps.push(json!({"heal": id}));
        [&steps[..], &self.recovery(json!({"node": struck})), &[put]].concat()
    }

    /// Few keys are written again and again, since `etcd-consistent` keeps reading all that there are.
    fn fill(&mut self, writes: u32) -> [Value; 2] {
        let leader = self.id("leader");
        let (key, node) = ("/explore/filler-{{n}}", json!({"targetOf": leader}));
        let put = json!({"etcd-put": {"key": key, "node": node, "times": FILLER_KEYS, "atOnce": 50, "mayFail": true}});
        [
            json!({"etcd-get": {"key": "/explore/probe", "mayFail": true}, "id": leader}),
            json!({"repeat": {"times": writes.div_ceil(FILLER_KEYS), "steps": [put]}}),
        ]
    }

    fn write(&mut self, step: &str, key: u8, mut options: Value) -> Value {
        let id = self.id("write");
        options["key"] = json!(key_name(key));
        self.writes.push((id.clone(), key));
        json!({step: options, "id": id})
    }

    fn place_back(&self, back: u8) -> usize {
        self.writes.len().saturating_sub(1 + usize::from(back))
    }

    fn operation(&mut self, operation: &Operation) -> Vec<Value> {
        match operation {
            Operation::Put { key, times } => {
                self.present.insert(*key);
                vec![self.write("etcd-put", *key, json!({"times": times}))]
            }
            Operation::Fill(writes) => self.fill(*writes).into(),
            Operation::Delete { key } => {
                // To delete nothing makes no revision.
                let put = (!self.present.remove(key)).then(|| self.write("etcd-put", *key, json!({})));
                put.into_iter().chain([self.write("etcd-delete", *key, json!({}))]).collect()
            }
            Operation::Compact { back } => {
                let place = self.place_back(*back).max(self.is_compacted.into());
                let Some((id, _)) = self.writes.get(place).cloned() else { return Vec::new() };
                self.writes.drain(..place);
                self.is_compacted = true;
                vec![json!({"etcd-compact": {"revision": id}})]
            }
            Operation::Watch { node, back, progress } => {
                let place = back.map_or(0, |back| self.place_back(back));
                let Some((revision, key)) = self.writes.get(place).cloned() else { return Vec::new() };
                self.present.insert(key);
                let (id, key) = (self.id("watch"), key_name(key));
                let watch = json!({"etcd-watch": {"key": key, "node": node, "revision": revision}, "id": id});
                // The next event shows whether it has left any out.
                let put = json!({"etcd-put": {"key": key}});
                [watch].into_iter().chain(progress.then(|| json!({"etcd-progress": id}))).chain([put]).collect()
            }
            Operation::Lease { renewed } => {
                let id = self.id("lease");
                let grant = json!({"etcd-grant": {"ttl": "5s"}, "id": id});
                let put = json!({"etcd-put": {"key": format!("/explore/{id}"), "lease": id}});
                let renew =
                    renewed.as_ref().map(|node| json!({"etcd-renew": {"lease": id, "node": node, "every": "1s"}}));
                [grant, put].into_iter().chain(renew).collect()
            }
            Operation::Apply { kind, name, generation } => {
                let manifest = kind.manifest(*name, *generation);
                let named = json!({"apiVersion": manifest["apiVersion"], "kind": kind, "name": manifest["metadata"]["name"], "namespace": NAMESPACE});
                self.applied.retain(|other| *other != named);
                self.applied.push(named);
                vec![json!({"apply": ([kind.prerequisites(), vec![manifest]].concat())})]
            }
            Operation::Remove => self.applied.pop().map(|named| json!({"delete": named})).into_iter().collect(),
        }
    }
}

fn key_name(key: u8) -> String {
    format!("/explore/key-{key}")
}
