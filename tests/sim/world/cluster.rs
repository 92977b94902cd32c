//! The Kubernetes API: Nodes, which lag behind their hosts.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::etcd::Seat;
use super::workload::Workload;
use super::{Host, Seconds, World, name, timestamp};
use crate::model::*;
use crate::wire::{Digest, KubeVersion, Secret};

/// How long a Node stays Ready after its kubelet's last report.
const GRACE: Seconds = 45;

#[derive(Default)]
pub struct Cluster {
    pub ca: Option<Digest>,
    pub nodes: BTreeMap<MachineName, Registration>,
    pub members: Vec<Seat>,
    pub plugins: BTreeMap<PluginName, super::plugins::Deployed>,
    pub workload: Workload,
    /// For how long the endpoint has not answered, in all.
    pub outage: Seconds,
    /// What kubeadm's own configuration in the cluster says.
    pub(super) version: Option<KubeVersion>,
    pub config: String,
    pub(super) leader: Option<MemberId>,
    pub(super) last_snapshot: Option<Seconds>,
    /// The Nodes in the last snapshot.
    pub(super) backed_up: BTreeMap<MachineName, Registration>,
    /// With the times of their issue.
    pub(super) tokens: Vec<(String, Seconds)>,
    pub endpoint: String,
}

#[derive(Clone)]
pub struct Registration {
    pub node: Node,
    pub(super) last_ready: Seconds,
    pub(super) last_unready: Seconds,
    silence: Seconds,
}

impl Cluster {
    pub(super) fn founded(ca: Digest, version: KubeVersion, config: &str) -> Self {
        let line = config.lines().find(|line| line.contains("controlPlaneEndpoint"));
        let endpoint = line.and_then(|line| line.split('"').nth(3)?.split(':').next());
        let endpoint = endpoint.expect("init names an endpoint").into();
        Self {
            ca: Some(ca),
            version: Some(version),
            config: config.into(),
            endpoint,
            ..Self::default()
        }
    }
}

impl World {
    pub fn node(&mut self, node: &str) -> &mut Node {
        let found = self.cluster.nodes.get_mut(&name(node));
        &mut found.unwrap_or_else(|| panic!("there is no Node {node}")).node
    }

    /// A Node that no machine of the orb registered.
    pub fn add_node(&mut self, node: &str, like: &str) {
        let registration = register(&self.hosts[&name(like)], &self.cluster.nodes, self.now);
        self.cluster.nodes.insert(name(node), registration);
    }

    pub fn ready_nodes(&self) -> Vec<String> {
        let ready = self.cluster.nodes.iter().filter(|(_, it)| it.node.ready);
        ready.map(|(name, _)| name.to_string()).collect()
    }

    /// The endpoint is a virtual address, or else a control plane's own.
    pub(super) fn endpoint_answers(&self) -> bool {
        let endpoint = self.cluster.endpoint.parse().ok();
        let mut serving = self.hosts.iter().filter(|(_, host)| self.serves(host).is_some());
        let is_balanced = self.hosts.values().any(Host::runs_keepalived);
        serving.any(|(name, host)| {
            is_balanced || self.is_backend(name) || Some(host.address) == endpoint
        })
    }

    pub(super) fn tick_nodes(&mut self) {
        if !self.endpoint_answers() {
            self.cluster.outage += 1;
            return;
        }
        let (now, nodes) = (self.now, &mut self.cluster.nodes);
        nodes.values_mut().for_each(|it| it.silence += 1);
        for (name, host) in &mut self.hosts {
            let (Some(version), true) =
                (host.reporting_kubelet(now), host.facts.kubernetes.ca_hash == self.cluster.ca)
            else {
                continue;
            };
            if host
                .kubelet
                .as_mut()
                .is_some_and(|it| !std::mem::replace(&mut it.has_registered, true))
            {
                let fresh = register(host, nodes, now);
                nodes.entry(name.clone()).or_insert(fresh);
            }
            let Some(Registration { node, silence, .. }) = nodes.get_mut(name) else { continue };
            let is_ready = host.can_run_pods() && !self.faults.duds.contains(&**name);
            (node.ready, node.kubelet, *silence) = (is_ready, Some(version), 0);
            node.boot_id.clone_from(&host.facts.boot_id);
            host.is_recovering &= !node.ready;
        }
        for it in nodes.values_mut() {
            it.node.ready &= it.silence <= GRACE;
            it.node.unready_since =
                (!it.node.ready).then(|| it.node.unready_since.unwrap_or(timestamp(now)));
            *(if it.node.ready { &mut it.last_ready } else { &mut it.last_unready }) = now;
        }
    }

    pub(super) fn reach_api(&self, target: &ClusterTarget) -> Result<()> {
        let mut hosts = target.control_planes.iter().filter_map(|it| self.connect(&it.host).ok());
        ensure!(hosts.any(|(_, host)| self.serves(host).is_some()), "no API server is ready");
        Ok(())
    }

    pub(super) fn read_cluster(&self, target: &ClusterTarget) -> Result<ClusterFacts> {
        self.reach_api(target)?;
        let nodes = self.cluster.nodes.iter().map(|(name, it)| {
            let pods = target.draining.contains(name).then(|| self.cluster.workload.on(name));
            (name.clone(), Node { pods, ..it.node.clone() })
        });
        Ok(ClusterFacts { nodes: nodes.collect(), plugins: self.read_plugins() })
    }

    pub(super) fn issue_token(&mut self, target: &ClusterTarget) -> Result<Secret> {
        self.reach_api(target)?;
        let token = format!("token.{:016}", self.fresh_id());
        self.cluster.tokens.push((token.clone(), self.now));
        Ok(Secret::new(token))
    }

    pub(super) fn change_node(
        &mut self,
        target: &ClusterTarget,
        name: &MachineName,
        action: &NodeAction,
    ) -> Result<()> {
        self.reach_api(target)?;
        let verb = match action {
            NodeAction::Cordon => "cordon",
            NodeAction::Uncordon => "uncordon",
            NodeAction::Evict { .. } => "evict from",
            NodeAction::Decorate(_) => "decorate",
            NodeAction::Delete => "delete Node",
        };
        self.attempt(format!("{verb} {name}"))?;
        self.check_node_action(name, action);
        let Some(Registration { node, .. }) = self.cluster.nodes.get_mut(name) else {
            ensure!(*action == NodeAction::Delete, "no such Node");
            return Ok(());
        };
        match action {
            NodeAction::Cordon if !node.unschedulable => {
                (node.unschedulable, node.cordon_is_ours) = (true, true)
            }
            NodeAction::Uncordon if node.cordon_is_ours => {
                (node.unschedulable, node.cordon_is_ours) = (false, false)
            }
            NodeAction::Cordon | NodeAction::Uncordon => {}
            NodeAction::Evict { pods, .. } => return self.evict(pods),
            NodeAction::Decorate(wanted) => {
                let ours = std::mem::replace(&mut node.our_decor, wanted.clone());
                node.decor.labels.retain(|key, _| !ours.labels.contains_key(key));
                node.decor.labels.extend(wanted.labels.clone());
                let claimed = || ours.taints.iter().chain(&wanted.taints);
                node.decor.taints.retain(|taint| !claimed().any(|ours| ours.displaces(taint)));
                node.decor.taints.extend(wanted.taints.clone());
            }
            NodeAction::Delete => drop(self.cluster.nodes.remove(name)),
        }
        Ok(())
    }
}

fn register(
    host: &Host,
    others: &BTreeMap<MachineName, Registration>,
    now: Seconds,
) -> Registration {
    let mut ranges = (0..=255).map(|number| format!("10.244.{number}.0/24").parse().unwrap());
    let node = Node {
        ready: false,
        unready_since: None,
        containerd_major: Some(1),
        boot_id: host.facts.boot_id.clone(),
        kubelet: None,
        pod_cidrs: Vec::from_iter(
            ranges.find(|range| others.values().all(|it| !it.node.pod_cidrs.contains(range))),
        ),
        unschedulable: false,
        cordon_is_ours: false,
        decor: Decor::default(),
        our_decor: Decor::default(),
        pods: None,
    };
    Registration { node, last_ready: now, last_unready: now, silence: 0 }
}
