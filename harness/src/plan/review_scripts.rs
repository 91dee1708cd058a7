//! The checks that scripted requests and etcd operations share.

use super::Walk;
use crate::component::Component;
use crate::node::NodeName;
use crate::value::Target;
use crate::yaml::At;

const MOST_TIMES: u32 = 100_000;
const MOST_AT_ONCE: u32 = 1000;

impl Walk<'_> {
    pub fn count(&mut self, field: &str, number: u32, most: u32) {
        if !(1..=most).contains(&number) {
            self.refuse(self.here, format!("`{field}` cannot be {number}"), format!("use 1 to {most}"));
        }
    }

    pub fn repetition(&mut self, times: u32, at_once: u32) {
        self.count("times", times, MOST_TIMES);
        self.count("atOnce", at_once, MOST_AT_ONCE);
    }

    pub fn api_servers(&mut self, targets: &[At<Target>]) {
        for target in targets.iter().filter(|target| target.name() != Some(NodeName::Balancer)) {
            self.runs(std::slice::from_ref(target), Component::Apiserver, target.at);
        }
    }

    pub fn member(&mut self, target: Option<&At<Target>>) {
        if let Some(target) = target {
            self.one_target(target);
            self.runs(std::slice::from_ref(target), Component::Etcd, target.at);
        }
    }

    pub fn etcd_key(&mut self, key: &str, is_prefix: bool) {
        self.references(key);
        if key.is_empty() && !is_prefix {
            self.refuse(self.here, "etcd has no empty key", "name one, or add `prefix: true` for all keys");
        }
    }
}
