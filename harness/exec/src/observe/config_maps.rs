//! The ConfigMaps that the observers read, write and watch.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;

use rollproof_core::text::list;

#[derive(Clone, Default)]
pub struct ConfigMaps {
    pub namespace: String,
    /// In a user's namespace, it keeps their names apart from the user's and from another run's.
    pub prefix: String,
    pub labels: BTreeMap<String, String>,
}

impl ConfigMaps {
    pub fn in_namespace(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub fn collection(&self) -> String {
        format!("/api/v1/namespaces/{}/configmaps", self.namespace)
    }

    pub fn name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{}", self.collection(), self.name(name))
    }

    pub fn metadata(&self, name: &str) -> ObjectMeta {
        let labels = Some(self.labels.clone()).filter(|labels| !labels.is_empty());
        ObjectMeta { name: Some(self.name(name)), labels, ..ObjectMeta::default() }
    }

    pub fn selector(&self) -> String {
        list(self.labels.iter().map(|(name, value)| format!("{name}={value}"))).replace(' ', "")
    }
}
