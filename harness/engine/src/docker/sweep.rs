//! Finds and removes what runs have left, by label alone.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, bail};
use bollard::errors::Error;
use bollard::models::ContainerSummaryStateEnum;
use bollard::query_parameters::{
    ListContainersOptionsBuilder, ListNetworksOptionsBuilder, ListVolumesOptionsBuilder, RemoveContainerOptionsBuilder,
    RemoveVolumeOptions,
};
use futures::future::join_all;

use rollproof_agent::wait::until;

use super::owner::{self, OWNER_LABEL};
use super::{Engine, RUN_LABEL, unless};

pub(super) const KEPT_LABEL: &str = "rollproof.kept";

/// While it downloads and builds, a run has only a container that is never started.
const PREPARATION: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunState {
    /// Left by a harness that was killed.
    Over,
    /// Its containers are in use, and its harness is somewhere that we cannot see.
    Elsewhere,
    /// Left up on purpose.
    Kept,
    Alive,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Container { in_use: bool },
    Network,
    Volume,
}

struct Resource {
    kind: Kind,
    id: String,
    labels: HashMap<String, String>,
}

impl Engine {
    /// Every run that has anything in the engine, by id.
    pub async fn runs(&self) -> Result<BTreeMap<String, RunState>> {
        let mut runs = BTreeMap::new();
        for Resource { kind, mut labels, .. } in self.labelled(RUN_LABEL).await? {
            let state = match labels.get(OWNER_LABEL).and_then(|owner| owner::is_alive(owner)) {
                Some(true) => RunState::Alive,
                _ if labels.contains_key(KEPT_LABEL) => RunState::Kept,
                None if kind == (Kind::Container { in_use: true }) && labels.contains_key(OWNER_LABEL) => {
                    RunState::Elsewhere
                }
                _ => RunState::Over,
            };
            let known = runs.entry(labels.remove(RUN_LABEL).unwrap_or_default()).or_insert(state);
            *known = state.max(*known);
        }
        Ok(runs)
    }

    /// Removes all that belongs to `run`, and succeeds once the engine lists nothing of it.
    pub async fn sweep(&self, run: &str) -> Result<()> {
        let label = format!("{RUN_LABEL}={run}");
        until(Duration::from_secs(30), || async {
            let found = self.labelled(&label).await?;
            if found.is_empty() {
                return Ok(());
            }
            let (containers, rest): (Vec<_>, Vec<_>) =
                found.iter().partition(|one| matches!(one.kind, Kind::Container { .. }));
            for group in [containers, rest] {
                join_all(group.into_iter().map(|one| self.remove(one))).await.into_iter().collect::<Result<(), _>>()?;
            }
            bail!("the engine still lists parts of run {run}")
        })
        .await
    }

    pub(super) async fn remove_container(&self, id: &str) -> Result<(), Error> {
        self.docker.remove_container(id, Some(RemoveContainerOptionsBuilder::new().force(true).v(true).build())).await
    }

    async fn remove(&self, resource: &Resource) -> Result<(), Error> {
        let result = match resource.kind {
            Kind::Container { .. } => self.remove_container(&resource.id).await,
            Kind::Network => self.docker.remove_network(&resource.id).await,
            Kind::Volume => self.docker.remove_volume(&resource.id, None::<RemoveVolumeOptions>).await,
        };
        unless(404, result)
    }

    async fn labelled(&self, label: &str) -> Result<Vec<Resource>> {
        let filters = HashMap::from([("label", vec![label])]);
        let (containers, networks, volumes) = tokio::try_join!(
            self.docker.list_containers(Some(ListContainersOptionsBuilder::new().all(true).filters(&filters).build())),
            self.docker.list_networks(Some(ListNetworksOptionsBuilder::new().filters(&filters).build())),
            self.docker.list_volumes(Some(ListVolumesOptionsBuilder::new().filters(&filters).build())),
        )?;
        let containers = containers.into_iter().map(|container| {
            let created = Duration::from_secs(container.created.unwrap_or(0).unsigned_abs());
            let in_use = match container.state {
                Some(ContainerSummaryStateEnum::CREATED) => {
                    UNIX_EPOCH.elapsed().is_ok_and(|now| now.saturating_sub(created) < PREPARATION)
                }
                state => state == Some(ContainerSummaryStateEnum::RUNNING),
            };
            (Kind::Container { in_use }, container.id, container.labels)
        });
        let networks = networks.into_iter().map(|network| (Kind::Network, network.id, network.labels));
        let volumes =
            volumes.volumes.into_iter().flatten().map(|volume| (Kind::Volume, Some(volume.name), Some(volume.labels)));
        let all = containers.chain(networks).chain(volumes);
        Ok(all.filter_map(|(kind, id, labels)| Some(Resource { kind, id: id?, labels: labels? })).collect())
    }
}
