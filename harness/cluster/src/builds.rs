//! Which build each component runs, as rollouts and faults change that.

use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use rollproof_core::catalogue;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::version::{Build, Version};
use rollproof_engine::image::{NodeImage, RunImages};
use rollproof_scenario::plan::Layout;
use rollproof_scenario::spec::ClusterSpec;

use crate::binaries::Binaries;

pub struct Builds {
    pub binaries: Binaries,
    layout: Mutex<Layout>,
    spec: Arc<ClusterSpec>,
}

impl Builds {
    pub(crate) fn new(spec: Arc<ClusterSpec>, binaries: Binaries) -> Self {
        Self { binaries, layout: Mutex::new(Layout::initial(&spec)), spec }
    }

    pub fn images(&self) -> &RunImages {
        self.binaries.images()
    }

    pub fn layout(&self) -> Layout {
        self.layout.lock().clone()
    }

    /// Chooses what `slot` runs from its next start on.
    pub fn install(&self, slot: Slot, build: Build) {
        self.layout.lock().install(slot, build);
    }

    pub fn version(&self, slot: Slot) -> Result<Version> {
        self.binaries.version(slot.component, &self.of(slot)?)
    }

    /// What `slot` must report once it runs `build`. A node image brings its own etcd.
    pub fn expected_version(&self, slot: Slot, build: &Build) -> Result<Option<Version>> {
        let is_images_choice = slot.component == Component::Etcd && self.spec.has_node_image(slot.node);
        (!is_images_choice).then(|| self.binaries.version(slot.component, build)).transpose()
    }

    pub fn of(&self, slot: Slot) -> Result<Build> {
        let layout = self.layout.lock();
        // The kubelet of a control plane goes with its apiserver.
        let follows = (slot.component == Component::Kubelet).then_some(Slot::new(slot.node, Component::Apiserver));
        layout
            .builds
            .get(&slot)
            .or_else(|| layout.builds.get(&follows?))
            .cloned()
            .with_context(|| format!("no version is chosen for {slot}"))
    }

    pub(crate) fn version_of(&self, node: NodeName) -> Result<Version> {
        self.version(Slot::new(node, Component::Kubelet))
    }

    pub(crate) fn image_of(&self, version: &Version) -> Result<&NodeImage> {
        self.images().node_images.get(version).with_context(|| format!("there is no node image of {version}"))
    }

    /// What kubeadm must be told of the etcd in the image of `version`. Told nothing, it moves etcd in an upgrade.
    pub(crate) fn etcd_tag(&self, version: &Version) -> Result<Option<&str>> {
        let has_kubeadms = |(version, image): (&Version, &NodeImage)| {
            image.bundle.etcd_tag.as_ref().is_none_or(|tag| *tag == format!("{}-0", catalogue::kubeadms_etcd(version)))
        };
        let is_left_to_kubeadm = self.spec.follows_kubeadm() && self.images().node_images.iter().all(has_kubeadms);
        Ok(self.image_of(version)?.bundle.etcd_tag.as_deref().filter(|_| !is_left_to_kubeadm))
    }

    pub(crate) fn forget(&self, node: NodeName) {
        self.layout.lock().remove(node);
    }
}
