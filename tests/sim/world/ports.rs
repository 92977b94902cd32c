//! The daemon's ports into the world. Each call takes time on its way there and back.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use jiff::Timestamp;
use tokio::time::sleep;

use super::{Shared, timestamp};
use crate::model::*;
use crate::ports::{Bytes, Clock, Hosts, Kubernetes, Providers};
use crate::wire::{Claim, CredentialsRequest, Facts, KubeFacts, Pki, Secret, Task};

impl Clock for Shared {
    fn now(&self) -> Timestamp {
        timestamp(self.lock().now)
    }
}

#[async_trait]
impl Hosts for Shared {
    async fn read(&self, target: &HostTarget) -> Reading<HostFacts> {
        self.ask(|world| {
            let (_, host) = world.connect(target)?;
            Ok(HostFacts { key: host.key.clone(), facts: host.facts.clone() })
        })
        .await
    }

    async fn await_change(&self, target: &HostTarget, known: &Facts) {
        self.watch(50, |world| !world.connect(target).is_ok_and(|(_, it)| it.facts == *known))
            .await;
    }

    async fn run(&self, target: &HostTarget, claim: Claim, task: Task) -> Result<()> {
        let (name, id) = self.change(|world| world.start_job(target, claim, task)).await?;
        loop {
            match self
                .lock()
                .hosts
                .get(&name)
                .filter(|host| host.answers())
                .map(|it| (&it.result, &it.job))
            {
                Some((Some((ended, outcome)), _)) if *ended == id => {
                    return outcome.clone().map_err(anyhow::Error::msg);
                }
                Some((_, Some(job))) if job.id == id => {}
                _ => bail!("the connection was lost"),
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn knock(&self, target: &HostTarget) -> Result<()> {
        self.ask(|world| world.knock(target)).await
    }

    async fn reaches(&self, target: &HostTarget, to: SocketAddr) -> Result<bool> {
        self.ask(|world| world.reaches(target, to)).await
    }

    async fn pki(&self, target: &HostTarget) -> Result<Pki> {
        self.ask(|world| {
            let (_, host) = world.connect(target).map_err(|doubt| anyhow!("{doubt}"))?;
            let KubeFacts { ca_hash, api_server_manifest, .. } = &host.facts.kubernetes;
            let ca = api_server_manifest.and(ca_hash.as_ref()).context("it has no CA key")?;
            Ok([("ca.key".into(), Secret::new(ca.to_string()))].into())
        })
        .await
    }

    async fn kubeconfig(&self, target: &HostTarget, request: CredentialsRequest) -> Result<Secret> {
        self.pki(target).await?;
        Ok(Secret::new(request.user))
    }

    async fn send_snapshot(&self, target: &HostTarget, _: Bytes) -> Result<()> {
        self.change(|world| world.connect(target).map(drop).map_err(|it| anyhow!("{it}"))).await
    }

    fn disconnect(&self, _: &MachineName) {}
}

#[async_trait]
impl Providers for Shared {
    async fn list(&self, provider: &ProviderTarget) -> Result<Estate> {
        self.ask(|world| world.list_estate(provider)).await
    }

    async fn create(
        &self,
        provider: &ProviderTarget,
        name: &MachineName,
        _: &MachineOrder,
    ) -> Result<()> {
        self.change(|world| world.create_instance(provider, name)).await
    }

    async fn destroy(&self, _: &ProviderTarget, name: &MachineName) -> Result<()> {
        self.change(|world| world.destroy_instance(name)).await
    }

    async fn balance(
        &self,
        _: &ProviderTarget,
        name: &BalancerName,
        spec: &BalancerSpec,
    ) -> Result<()> {
        self.change(|world| world.balance(name, spec)).await
    }

    async fn remove_balancer(&self, _: &ProviderTarget, name: &BalancerName) -> Result<()> {
        self.change(|world| world.remove_balancer(name)).await
    }

    async fn sweep(&self, _: &ProviderTarget) -> Result<()> {
        self.change(|world| world.sweep()).await
    }
}

#[async_trait]
impl Kubernetes for Shared {
    async fn read(&self, cluster: &ClusterTarget) -> Result<ClusterFacts> {
        self.ask(|world| {
            let facts = world.read_cluster(cluster)?;
            *self.last_read.lock().unwrap() = Some(facts.clone());
            Ok(facts)
        })
        .await
    }

    async fn await_change(&self, cluster: &ClusterTarget) {
        self.watch(20, |world| world.read_cluster(cluster).ok() != *self.last_read.lock().unwrap())
            .await;
    }

    async fn read_control_plane(&self, cluster: &ClusterTarget) -> Result<ControlPlaneFacts> {
        Ok(self.ask(|world| world.read_control_plane(cluster)).await)
    }

    async fn join_token(&self, cluster: &ClusterTarget) -> Result<Secret> {
        self.change(|world| world.issue_token(cluster)).await
    }

    async fn change_node(
        &self,
        cluster: &ClusterTarget,
        node: &MachineName,
        action: &NodeAction,
    ) -> Result<()> {
        self.change(|world| world.change_node(cluster, node, action)).await
    }

    async fn announce(
        &self,
        cluster: &ClusterTarget,
        announcements: &[Announcement],
    ) -> Result<()> {
        let mut world = self.lock();
        world.reach_api(cluster)?;
        world.events.extend(announcements.iter().map(|it| format!("{} {}", it.reason, it.machine)));
        Ok(())
    }

    async fn change_etcd(&self, cluster: &ClusterTarget, action: &EtcdAction) -> Result<()> {
        self.change(|world| world.change_etcd(cluster, action)).await
    }

    async fn capabilities(&self, _: &ClusterTarget) -> Result<Capabilities> {
        Ok(Capabilities::default())
    }

    async fn change_plugin(
        &self,
        cluster: &ClusterTarget,
        plugin: &PluginName,
        action: &PluginAction,
        objects: &[serde_json::Value],
    ) -> Result<()> {
        self.change(|world| world.change_plugin(cluster, plugin, action, objects)).await
    }
}
