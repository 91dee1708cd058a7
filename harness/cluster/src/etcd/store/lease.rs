//! Grants, renews, revokes and checks leases.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::try_join_all;

use rollproof_agent::wait::within;
use rollproof_core::history::{EtcdLease, Event, LeaseNews, Moment, Transaction};
use rollproof_core::node::NodeName;

use super::plain;
use crate::etcd::Etcd;

const CHECKS_IN_A_ROUND: usize = 50;

impl Etcd {
    fn note_lease(&self, sent: Moment, node: NodeName, lease: i64, news: LeaseNews) {
        self.recorder.record(Event::EtcdLease(EtcdLease { sent, node, lease, news }));
    }

    pub async fn grant_lease(&self, node: NodeName, ttl: Duration, timeout: Duration) -> Result<i64> {
        let (mut client, seconds, sent) = (self.client(node).await?, ttl.as_secs().try_into()?, self.recorder.now());
        let granted = within(timeout, async { client.lease_grant(seconds, None).await.map_err(plain) }).await?;
        self.note_lease(sent, node, granted.id(), LeaseNews::Promised(granted.ttl().try_into()?));
        self.store.leases.lock().push_back(granted.id());
        Ok(granted.id())
    }

    /// Returns whether the lease was still there.
    pub async fn renew_lease(&self, node: NodeName, lease: i64, timeout: Duration) -> Result<bool> {
        let (mut client, sent) = (self.client(node).await?, self.recorder.now());
        let renew = async {
            let (mut renewer, mut answers) = match client.lease_keep_alive(lease).await {
                Err(etcd_client::Error::LeaseKeepAliveError(why)) if why == "lease not found" => return Ok(0),
                opened => opened.map_err(plain)?,
            };
            // The client swallows the first answer, and with it the time that was promised.
            renewer.keep_alive().await?;
            let Some(answer) = answers.message().await.map_err(plain)? else { bail!("the member hung up") };
            Ok(u64::try_from(answer.ttl()).unwrap_or(0))
        };
        let promised = within(timeout, renew).await;
        let news = match promised {
            Ok(0) => LeaseNews::Gone,
            Ok(seconds) => LeaseNews::Promised(seconds),
            Err(_) => LeaseNews::Unanswered,
        };
        self.note_lease(sent, node, lease, news);
        Ok(promised? > 0)
    }

    pub async fn revoke_lease(&self, node: NodeName, lease: i64, timeout: Duration) -> Result<()> {
        let mut client = self.client(node).await?;
        self.note_lease(self.recorder.now(), node, lease, LeaseNews::Revoking);
        let sent = self.recorder.now();
        within(timeout, async { client.lease_revoke(lease).await.map_err(plain) }).await?;
        self.note_lease(sent, node, lease, LeaseNews::Gone);
        Ok(())
    }

    /// Checks the leases whose turn it is, and reads their keys.
    pub async fn check_leases(&self, node: NodeName, timeout: Duration) -> Result<()> {
        let due = {
            let mut leases = self.store.leases.lock();
            let due: Vec<_> = leases.iter().take(CHECKS_IN_A_ROUND).copied().collect();
            leases.rotate_left(due.len());
            due
        };
        let mut keys = vec!["health".to_owned()];
        let written = self.store.written.lock().clone();
        keys.extend(
            written
                .into_iter()
                .filter(|(_, lease)| lease.is_some_and(|lease| due.contains(&lease)))
                .map(|(key, _)| key),
        );
        // A deposed leader would answer for leases as if it still led. It cannot do this read.
        self.transact(node, &Transaction::reading(keys.iter().take(Transaction::MOST_READS)), timeout).await?;
        try_join_all(due.into_iter().map(|lease| self.check_lease(node, lease, timeout))).await.map(drop)
    }

    async fn check_lease(&self, node: NodeName, lease: i64, timeout: Duration) -> Result<()> {
        let (mut client, sent) = (self.client(node).await?, self.recorder.now());
        // The time left is negative for a lease that has run out and is yet to be revoked, too.
        let is_alive = within(timeout, client.lease_time_to_live(lease, None)).await?.granted_ttl() > 0;
        self.note_lease(sent, node, lease, if is_alive { LeaseNews::Alive } else { LeaseNews::Gone });
        self.store.gone.lock().extend((!is_alive).then_some(lease));
        Ok(())
    }

    /// Returns whether it was gone, and so is no longer checked.
    pub fn forget_lease_if_gone(&self, lease: i64) -> bool {
        let is_gone = self.store.gone.lock().remove(&lease);
        self.store.leases.lock().retain(|other| !is_gone || *other != lease);
        is_gone
    }
}
