//! Kind nodes as a provider's machines, and the phases that each is seen to go through.

use std::cell::RefCell;
use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::FutureExt;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::time::sleep;

use rollproof_agent::protocol::AgentRequest;
use rollproof_agent::wait::until;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, MachineChange, Phase};
use rollproof_core::node::NodeName;
use rollproof_core::version::Build;

use crate::cluster::Cluster;
use crate::drivers::kind::kubeadm::{self, CALL};
use crate::management::Management;
use crate::management::cloud_config::CloudConfig;
use crate::management::contract::{Machines, Milestone, Wanted};

/// Above kubeadm's own limits. The steps give up sooner.
const LONGEST_BOOTSTRAP: Duration = Duration::from_secs(20 * 60);
const MEMBERS_POLL: Duration = Duration::from_millis(250);
/// A member can be listed only while etcd has a leader.
const ELECTION: Duration = Duration::from_secs(5);

pub struct KindNodes<'a> {
    cluster: &'a Cluster,
    management: &'a Management,
    announced: RefCell<HashSet<(NodeName, Phase)>>,
}

impl<'a> KindNodes<'a> {
    pub fn new(cluster: &'a Cluster, management: &'a Management) -> Self {
        Self { cluster, management, announced: RefCell::default() }
    }

    async fn announce(&self, node: NodeName, phase: Phase) {
        if self.announced.borrow_mut().insert((node, phase)) {
            self.management.announce(node, phase).await;
        }
    }

    /// The scenario's first nodes come first, and then the next unused numbers.
    fn place(&self, wanted: &Wanted) -> Result<NodeName> {
        let like = if wanted.is_control_plane { NodeName::ControlPlane(1) } else { NodeName::Worker(1) };
        let (builds, mut taken) = (&self.cluster.builds, self.management.nodes.lock());
        let is_free = |node: &NodeName| node.is_like(like) && taken.values().all(|other| other != node);
        let node =
            self.cluster.spec.first_nodes().into_iter().find(is_free).unwrap_or(builds.layout().fresh_name(like));
        anyhow::ensure!(node.is_addressable(), "the provider has made more machines than a run has addresses for");
        let version =
            Build::Release(wanted.version.parse().with_context(|| format!("the Machine {}", wanted.machine))?);
        for slot in node.slots().filter(|slot| slot.component.product().is_some()) {
            let etcd = (slot.component == Component::Etcd).then(|| self.cluster.spec.etcd_with(version.release()));
            builds.install(slot, etcd.unwrap_or(version.clone()));
        }
        taken.insert(wanted.machine.clone(), node);
        Ok(node)
    }

    async fn or_abort_run<T>(&self, result: Result<T>) -> T {
        match result {
            Ok(value) => value,
            Err(error) => {
                self.cluster.or_abort_run(Err(error)).await;
                std::future::pending().await
            }
        }
    }

    /// Nothing in the management cluster shows these, and kubeadm does not wait for their faults.
    async fn follow_join(&self, node: NodeName) {
        let Ok(host) = self.cluster.nodes.get(node) else { return };
        let is_control_plane = node.runs(Component::Apiserver);
        let started = async {
            let main = if is_control_plane { Component::Apiserver } else { Component::Kubelet };
            host.process_becomes(main, |process| process.starts > 0).await;
            self.announce(node, Phase::Started).await;
        };
        let member = async {
            host.process_becomes(Component::Etcd, |process| process.starts > 0).await;
            self.announce(node, Phase::Joined).await;
            while !self.cluster.etcd.member(node).await.is_ok_and(|member| member.is_some_and(|it| !it.learner)) {
                sleep(MEMBERS_POLL).await;
            }
            self.cluster.etcd.note_voter(node);
            self.announce(node, Phase::Promoted).await;
        };
        tokio::join!(started, futures::future::OptionFuture::from(is_control_plane.then_some(member)));
    }

    /// Providers differ in when they move etcd's leadership and remove the member, so it is asked at each milestone.
    async fn look_at_etcd(&self, node: NodeName) {
        let etcd = &self.cluster.etcd;
        if !node.runs(Component::Etcd) {
            return;
        }
        if etcd.leader().await.is_ok_and(|leader| leader != node) {
            self.announce(node, Phase::LeadershipMoved).await;
        }
        if until(ELECTION, || etcd.member(node)).await.is_ok_and(|member| member.is_none()) {
            etcd.forget_voter(node);
            self.announce(node, Phase::MemberRemoved).await;
        }
    }

    /// The balancer may be down by a fault. It takes the change at its next start.
    async fn balance(&self, node: NodeName, change: impl Future<Output = Result<()>>) {
        if node.runs(Component::Apiserver) {
            let _ = change.await;
        }
    }
}

#[async_trait(?Send)]
impl Machines for KindNodes<'_> {
    fn endpoint(&self) -> SocketAddr {
        self.cluster.network.api_address(NodeName::Balancer)
    }

    fn health_conditions(&self) -> Vec<String> {
        self.management.health_conditions()
    }

    async fn create(&self, wanted: &Wanted) -> NodeName {
        let node = self.or_abort_run(self.place(wanted)).await;
        self.cluster.recorder.record(Event::Machine(MachineChange::Created(node)));
        self.announce(node, Phase::Preflight).await;
        self.or_abort_run(self.cluster.add_node(node).await).await;
        self.balance(node, self.cluster.balancer.serve(node)).await;
        self.announce(node, Phase::Provisioned).await;
        node
    }

    async fn bootstrap(&self, node: NodeName, data: &[u8], provider_id: &str) -> Result<()> {
        let cluster = self.cluster;
        cluster.recorder.secrets().remember_shapes_in(&String::from_utf8_lossy(data));
        let config = CloudConfig::read(data)?;
        cluster.nodes.get(node)?.request(AgentRequest::Write(config.files()?)).await?;
        for slot in cluster.nodes.slots_on(node) {
            cluster.start(slot).await?;
        }
        let argv = vec!["sh".to_owned(), "-c".to_owned(), config.script()];
        let join = async {
            kubeadm::run_as("the bootstrap data", cluster, node, argv, LONGEST_BOOTSTRAP).await?;
            let (name, patch) = (&node.to_string(), &Patch::Merge(json!({"spec": {"providerID": provider_id}})));
            let set =
                |client| async move { Ok(Api::<Node>::all(client).patch(name, &PatchParams::default(), patch).await?) };
            until(LONGEST_BOOTSTRAP, || cluster.admin.through_any_apiserver(CALL, set)).await.map(drop)
        };
        tokio::try_join!(join, self.follow_join(node).map(Ok))?;
        self.announce(node, Phase::Joined).await;
        Ok(())
    }

    async fn reach(&self, node: NodeName, milestone: Milestone) {
        match milestone {
            Milestone::Healthy => self.announce(node, Phase::Ready).await,
            Milestone::Deleting => {
                self.cluster.recorder.record(Event::Machine(MachineChange::Deleting(node)));
                // Its member exits once it is removed, and the rest with it.
                let _ = kubeadm::expect_exits(self.cluster, node, |_| usize::MAX).await;
                // It had one when it was made, too.
                self.management.announce(node, Phase::Preflight).await;
                self.look_at_etcd(node).await;
            }
            Milestone::Drained => {
                self.look_at_etcd(node).await;
                self.announce(node, Phase::Drained).await;
            }
            Milestone::Gone => self.announce(node, Phase::Deleted).await,
        }
    }

    async fn destroy(&self, node: NodeName) {
        self.look_at_etcd(node).await;
        self.balance(node, self.cluster.balancer.remove(node)).await;
        if self.cluster.nodes.get(node).is_ok() {
            self.or_abort_run(self.cluster.delete_node(node).await).await;
        }
        self.announce(node, Phase::Stopped).await;
    }
}
