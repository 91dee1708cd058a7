//! How many runs a host has room for. Each run's claim is a file in the cache, so that all commands count each other.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio::time::Instant;

use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_engine::docker::Engine;
use rollproof_engine::image::Cache;
use rollproof_scenario::Scenario;

const VARIABLE: &str = "ROLLPROOF_RUNS_AT_ONCE";
const CLAIMS: &str = "claims";
/// Past this, the others may well be stuck, and a run on a busy host is better than none.
const LONGEST_WAIT: Duration = Duration::from_secs(60 * 60);
const POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    millicores: usize,
    mib: usize,
}

impl Resources {
    /// A quarter of the memory is left to whatever else the host does.
    pub fn of(engine: &Engine) -> Self {
        Self { millicores: engine.processors() * 1000, mib: engine.memory_mib() / 4 * 3 }
    }

    fn plus(self, other: Self) -> Self {
        Self { millicores: self.millicores + other.millicores, mib: self.mib + other.mib }
    }

    fn minus(self, other: Self) -> Self {
        Self { millicores: self.millicores.saturating_sub(other.millicores), mib: self.mib.saturating_sub(other.mib) }
    }

    /// How many times `part` fits.
    fn times(self, part: Self) -> usize {
        (self.millicores / part.millicores.max(1)).min(self.mib / part.mib.max(1))
    }
}

/// What a run needs in order to do its work in good time.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// While it boots and performs its steps.
    busy: Resources,
    /// After them, when its observers still work and their deadlines still count.
    waiting: Resources,
    has_kubernetes: bool,
}

impl Demand {
    pub fn of(scenario: &Scenario) -> Self {
        let cluster = &scenario.cluster;
        let of_node = |node: &NodeName| {
            let (millicores, mib) = if node.runs(Component::Apiserver) { (500, 650) } else { (150, 150) };
            let times = if cluster.has_node_image(*node) { 2 } else { 1 };
            Resources { millicores: millicores * times, mib: mib * times }
        };
        let busy = cluster.first_nodes().iter().map(of_node).fold(Resources::default(), Resources::plus);
        let has_kubernetes = cluster.driver.has_kubernetes();
        // A copy is read after its steps, and time that is sped up takes what it can get.
        let rests = has_kubernetes && cluster.capture.is_none() && *cluster.speed == 1;
        let waiting = Resources { millicores: if rests { busy.millicores * 3 / 4 } else { busy.millicores }, ..busy };
        Self { busy, waiting, has_kubernetes }
    }
}

/// How many clusters one user's runs may have up at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConcurrencyLimit {
    AsManyAsFit,
    /// Of those with Kubernetes.
    Exactly(NonZeroUsize),
    Unlimited,
}

#[derive(Serialize, Deserialize)]
struct Claimed {
    resources: Resources,
    has_kubernetes: bool,
}

/// It counts until it is dropped or the process ends.
pub struct Claim {
    file: NamedTempFile,
    demand: Demand,
}

impl Claim {
    fn write(&self, resources: Resources) -> Result<()> {
        let claimed = Claimed { resources, has_kubernetes: self.demand.has_kubernetes };
        let mut file = self.file.as_file();
        file.rewind()?;
        // In one write of one length, so that a reader sees all of the old or all of the new.
        Ok(file.write_all(format!("{:128}", serde_json::to_string(&claimed)?).as_bytes())?)
    }

    /// Lets another run boot meanwhile.
    pub fn only_waits(&self) {
        let _ = self.write(self.demand.waiting);
    }
}

/// Those of processes that have ended are removed.
fn claims_in(cache: &Cache) -> Result<Vec<Claimed>> {
    let read = |entry: fs::DirEntry| {
        let (mut file, mut text) = (File::open(entry.path()).ok()?, String::new());
        if file.try_lock_shared().is_ok() {
            let _ = fs::remove_file(entry.path());
            return None;
        }
        file.read_to_string(&mut text).ok()?;
        serde_json::from_str(&text).ok()
    };
    Ok(fs::read_dir(cache.folder(CLAIMS)?)?.flatten().filter_map(read).collect())
}

impl ConcurrencyLimit {
    pub fn from_environment() -> Result<Self> {
        Self::parse(&std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy())
    }

    fn parse(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Ok(Self::AsManyAsFit);
        }
        text.parse()
            .ok()
            .map(Self::Exactly)
            .with_context(|| format!("{VARIABLE} is `{text}`, and not a number from 1 up"))
    }

    /// The most runs like this one that can be up at once: one that boots, beside others that only wait.
    pub fn runs_at_once(self, room: Resources, demand: Demand) -> usize {
        match self {
            Self::Exactly(count) if demand.has_kubernetes => count.get(),
            _ => 1 + room.minus(demand.busy).times(demand.waiting),
        }
    }

    fn admits(self, room: Resources, demand: Demand, others: &[Claimed]) -> bool {
        match self {
            Self::AsManyAsFit => {
                let all = others.iter().map(|other| other.resources).fold(demand.busy, Resources::plus);
                others.is_empty() || room.times(all) > 0
            }
            Self::Exactly(count) => {
                !demand.has_kubernetes || others.iter().filter(|other| other.has_kubernetes).count() < count.get()
            }
            Self::Unlimited => true,
        }
    }

    /// Waits until this run fits.
    pub async fn acquire(self, cache: &Cache, room: Resources, demand: Demand) -> Result<Claim> {
        let (deadline, mut announced) = (Instant::now() + LONGEST_WAIT, false);
        loop {
            let turn = cache.lock(CLAIMS).await?;
            let (others, is_late) = (claims_in(cache)?, Instant::now() > deadline);
            if is_late {
                tracing::warn!("no other run has made room in an hour, so this one starts beside them");
            }
            if is_late || self.admits(room, demand, &others) {
                let claim = Claim { file: NamedTempFile::new_in(cache.folder(CLAIMS)?)?, demand };
                claim.file.as_file().lock()?;
                return claim.write(demand.busy).map(|()| claim);
            }
            drop(turn);
            if !std::mem::replace(&mut announced, true) {
                tracing::info!("waiting for another run: there is room for {} at once ({VARIABLE})", others.len());
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use rollproof_scenario::{Choice, Source};

    use super::ConcurrencyLimit::*;
    use super::*;

    const TWO_CORES: Resources = Resources { millicores: 2000, mib: 16_000 };

    fn demand(cluster: &str) -> Demand {
        let text = format!(
            "{{apiVersion: rollproof/v1, kind: Scenario, name: a, cluster: {cluster}, steps: [{{observe: 1s}}]}}"
        );
        Demand::of(&rollproof_scenario::load(&Source::new("a", text), &Choice::default()).unwrap())
    }

    #[tokio::test]
    async fn a_run_boots_once_the_other_only_waits() {
        let (folder, demand) = (tempfile::tempdir().unwrap(), demand("{kubernetes: 1.34.3}"));
        let (cache, room) = (Cache::at(folder.path().to_owned()), Resources { millicores: 2700, ..TWO_CORES });
        fs::write(cache.folder(CLAIMS).unwrap().join("of-a-killed-run"), "").unwrap();
        let try_acquire = |limit: ConcurrencyLimit| limit.acquire(&cache, room, demand).now_or_never();
        let first = try_acquire(AsManyAsFit).unwrap().unwrap();
        let mut second = Box::pin(AsManyAsFit.acquire(&cache, room, demand));
        assert!(second.as_mut().now_or_never().is_none());
        assert!(try_acquire(ConcurrencyLimit::parse("1").unwrap()).is_none());
        assert!(try_acquire(ConcurrencyLimit::parse("2").unwrap()).is_some() && try_acquire(Unlimited).is_some());
        first.only_waits();
        let second = second.await.unwrap();
        second.only_waits();
        assert!(try_acquire(AsManyAsFit).is_none());
        drop((first, second));
        assert_eq!(fs::read_dir(cache.folder(CLAIMS).unwrap()).unwrap().count(), 0);
    }

    #[test]
    fn the_scarcer_of_processors_and_memory_decides_and_one_run_always_fits() {
        let (etcd, room) = (demand("{driver: etcd}"), |millicores, mib| Resources { millicores, mib });
        let fit = [TWO_CORES, room(1000, 16_000), room(64_000, 1000), room(100, 100)];
        assert_eq!(fit.map(|room| AsManyAsFit.runs_at_once(room, etcd)), [4, 2, 2, 1]);
        assert!(AsManyAsFit.admits(room(100, 100), etcd, &[]));
    }

    #[test]
    fn two_cores_have_no_room_for_a_boot_beside_three_observed_control_planes() {
        let demand = demand("{kubernetes: 1.34.3}");
        assert!(!AsManyAsFit.admits(TWO_CORES, demand, &[Claimed { resources: demand.waiting, has_kubernetes: true }]));
        let fit = [2000, 2700, 8000].map(|millicores| Resources { millicores, ..TWO_CORES });
        assert_eq!(fit.map(|room| AsManyAsFit.runs_at_once(room, demand)), [1, 2, 6]);
    }

    #[test]
    fn a_bad_count_is_refused_by_name() {
        for text in ["0", "-1", "many"] {
            assert!(ConcurrencyLimit::parse(text).unwrap_err().to_string().starts_with(VARIABLE));
        }
    }
}
