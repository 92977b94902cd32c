//! Observations that change as they would if each action succeeded at once.
//!
//! Nodes get no pod CIDR and etcd no leader. Neither is known offline, so routes and moves of the
//! leader stay out of a forecast.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use jiff::Timestamp;

use crate::model::*;
use crate::wire::*;

const SOME_HOST_KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5";
/// Reserved, so that no host of an orb has an address from here on.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(240, 0, 0, 0);
const DISCARDED: Ipv6Addr = Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 0);
/// Whatever has to last for a while has done so.
const LONG_AGO: Timestamp = Timestamp::UNIX_EPOCH;

pub struct World {
    pub seen: Observations,
    pub ages: Ages,
    some_key: HostKey,
    last_id: u32,
    /// A whole pool gets the same spec, which may list every machine and is slow to hash.
    last_applied: BTreeMap<Section, (HostSpec, Applied)>,
}

impl World {
    pub fn new(now: Timestamp) -> Result<Self, String> {
        let etcd = Etcd { members: Vec::new(), oldest_version: None, last_snapshot: None };
        let seen = Observations {
            cluster: Ok(ClusterFacts::default()),
            control_plane: Ok(ControlPlaneFacts { serving: Default::default(), etcd: Ok(etcd) }),
            ..Observations::default()
        };
        let ages = Ages { api: Some(now), ..Ages::default() };
        let some_key = SOME_HOST_KEY.to_owned().try_into()?;
        Ok(Self { seen, ages, some_key, last_id: 0, last_applied: BTreeMap::new() })
    }

    /// Adds the orb's providers and hosts. One that is not known yet is empty and fit.
    pub fn furnish(&mut self, orb: &Orb, records: &Records) {
        for (name, _) in orb.providers.iter().filter(|(_, it)| it.inventory().is_none()) {
            self.estate(name);
        }
        for (_, listed) in orb.inventory() {
            self.add_host(&listed.name, listed.address, records);
            if let (Some(Ok(host)), Some(key)) =
                (self.seen.hosts.get_mut(&listed.name), &listed.host_key)
            {
                host.key = key.clone();
            }
            if let (Some(adoption), Some(facts)) = (&orb.cluster.adopt, self.facts(&listed.name))
                && records.established().is_none()
                && facts.claim.is_none()
            {
                let role = orb.pools.get(&listed.pool).map(|pool| pool.role);
                let server = (role == Some(Role::ControlPlane)).then_some(orb.cluster.kubernetes);
                let ours = &mut facts.kubernetes;
                (ours.membership, ours.api_server_manifest) = (Membership::Foreign, server);
                ours.ca_hash = Some(adoption.ca_hash.clone());
            }
        }
    }

    pub fn add_host(&mut self, name: &MachineName, address: IpAddr, records: &Records) {
        let facts = Facts {
            machine_id: name.to_string(),
            boot_id: BootId(self.fresh_id().to_string()),
            system: System { id: "debian".into(), version: "13".into() },
            addresses: Default::default(),
            ssh_client: None,
            ssh_port: None,
            claim: None,
            sections: Default::default(),
            firewall_rollback: None,
            kubernetes: KubeFacts::default(),
            upkeep: Upkeep::default(),
            job: None,
        };
        // Each host is taken to have what dual stack needs.
        let made_up = Ipv6Addr::from_bits(DISCARDED.to_bits() + u128::from(self.last_id));
        let ipv6 = records.machines.get(name).and_then(|it| it.ipv6).unwrap_or(made_up);
        let key = records.host_keys.get(name).unwrap_or(&self.some_key).clone();
        if let Ok(host) =
            self.seen.hosts.entry(name.clone()).or_insert(Ok(HostFacts { key, facts }))
        {
            host.facts.addresses.extend([address, ipv6.into()].map(|it| (it, "eth0".into())));
        }
    }

    pub fn add_instance(&mut self, provider: &ProviderName, name: &MachineName, address: IpAddr) {
        if let Some(estate) = self.estate(provider) {
            estate.machines.insert(name.clone(), Instance::at(Some(address), Power::On));
        }
    }

    pub fn estate(&mut self, provider: &ProviderName) -> Option<&mut Estate> {
        self.seen.estates.entry(provider.clone()).or_insert(Ok(Estate::default())).as_mut().ok()
    }

    fn fresh_address(&mut self) -> IpAddr {
        Ipv4Addr::from(FIRST_ADDRESS.to_bits() + self.fresh_id()).into()
    }

    pub fn facts(&mut self, name: &MachineName) -> Option<&mut Facts> {
        Some(&mut self.seen.hosts.get_mut(name)?.as_mut().ok()?.facts)
    }

    pub fn node(&mut self, name: &MachineName) -> Option<&mut Node> {
        self.seen.cluster.as_mut().ok()?.nodes.get_mut(name)
    }

    pub fn etcd(&mut self) -> Option<&mut Etcd> {
        self.seen.control_plane.as_mut().ok()?.etcd.as_mut().ok()
    }

    fn fresh_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    /// `None` if the action's object is not there, which the planner never asks for.
    pub fn assume(&mut self, action: &Action, records: &Records, now: Timestamp) -> Option<()> {
        match action {
            Action::Host(name, action) => {
                self.claim(name, records)?;
                match action {
                    HostAction::Run(task) => self.run(name, task, records)?,
                    HostAction::TryFirewall { spec, .. } => {
                        let apply = Task::Apply { section: Section::Firewall, spec: spec.clone() };
                        self.run(name, &apply, records)?
                    }
                    HostAction::Join { setup, .. } | HostAction::Restore { setup, .. } => {
                        self.join(name, setup, records)?
                    }
                    HostAction::BootstrapKubelet { .. } => {}
                }
            }
            Action::Node(name, action) => self.change_node(name, action)?,
            Action::Instance(name, provider, InstanceAction::Create(_)) => {
                let address = self.fresh_address();
                self.add_instance(provider, name, address);
                self.add_host(name, address, records);
            }
            Action::Instance(name, provider, InstanceAction::Destroy) => {
                self.estate(provider)?.machines.remove(name);
                self.seen.hosts.insert(name.clone(), Err(Doubt::Failed("it is gone".into())));
                self.fall_silent(name, records, now);
            }
            Action::Provider(provider, ProviderAction::Balance(name, spec)) => {
                let (address, spec) = (Some(self.fresh_address()), spec.clone());
                let new = BalancerFacts { address, spec: BalancerSpec::default() };
                self.estate(provider)?.balancers.entry(name.clone()).or_insert(new).spec = spec;
            }
            Action::Provider(provider, ProviderAction::RemoveBalancer(name)) => {
                self.estate(provider)?.balancers.remove(name);
            }
            Action::Provider(provider, ProviderAction::Sweep) => {
                self.estate(provider)?.remnants.clear();
            }
            Action::Etcd(EtcdAction::RemoveMember { id, .. }) => {
                self.etcd()?.members.retain(|member| member.id != *id);
            }
            Action::Etcd(EtcdAction::Snapshot) => self.etcd()?.last_snapshot = Some(now),
            Action::Etcd(EtcdAction::MoveLeader { .. }) => {}
            Action::Plugin(name, action) => self.seen.cluster.as_mut().ok()?.assume(name, action),
        }
        Some(())
    }

    pub fn claim(&mut self, name: &MachineName, records: &Records) -> Option<()> {
        let (orb, machine) = (records.orb.to_string(), name.to_string());
        let epoch = records.owner.epoch;
        self.facts(name)?.claim = Some(Claim { orb, machine, epoch, serial: 0 });
        Some(())
    }

    fn run(&mut self, name: &MachineName, task: &Task, records: &Records) -> Option<()> {
        let boot = BootId(self.fresh_id().to_string());
        let facts = self.facts(name)?;
        let kubernetes = &mut facts.kubernetes;
        match task {
            Task::Apply { section, spec } if *spec == HostSpec::default() => {
                facts.sections.remove(section);
            }
            Task::Apply { section, spec } => {
                let applied = self.applied(*section, spec);
                self.facts(name)?.sections.insert(*section, applied);
                self.ages.sections.insert((name.clone(), *section), LONG_AGO);
                if *section == Section::Runtime {
                    self.come_up(name, records);
                }
            }
            Task::Mend { section, files } => {
                let applied = facts.sections.get_mut(section)?;
                applied.digest = Some(Digest::of_json(&(&applied.digest, &applied.files)));
                applied
                    .files
                    .extend(files.iter().map(|it| (it.path.clone(), it.content.digest().clone())));
            }
            Task::Trial(_) => {}
            Task::Stage { version, images, .. } => {
                let staged = Staged { images: Digest::of_json(images), etcd: None };
                kubernetes.staged.insert(*version, staged);
            }
            Task::Init { setup, .. } | Task::Join { setup, .. } | Task::Restore { setup, .. } => {
                self.join(name, setup, records)?
            }
            Task::Adopt { setup, ca_hash, .. } => {
                self.join(name, setup, records)?;
                self.facts(name)?.kubernetes.ca_hash = Some(ca_hash.clone());
            }
            Task::Share { receipt, .. } => kubernetes.shared = Some(receipt.clone()),
            Task::UpgradeControlPlane { setup, .. } | Task::ConfigureControlPlane { setup, .. } => {
                let kubelet = kubernetes.settings.kubelet.take();
                kubernetes.settings = Settings { kubelet, ..setup.settings.applied() };
                kubernetes.configured = Some(setup.version);
                self.come_up(name, records);
            }
            Task::UpgradeKubelet { setup } => {
                kubernetes.settings.kubelet = Some(setup.settings.kubelet.clone());
                kubernetes.kubelet = Some(setup.kubelet);
                self.come_up(name, records);
            }
            Task::RenewCertificates { .. } => kubernetes.certificates_expire = Some(i64::MAX),
            Task::BootstrapKubelet { .. } | Task::Claim => {}
            Task::UpgradePackages { receipt } => {
                facts.upkeep.packages_upgraded = Some(receipt.clone());
                self.come_up(name, records);
            }
            Task::Reboot { .. } => {
                (facts.boot_id, facts.upkeep.needs_reboot) = (boot, false);
                self.come_up(name, records);
            }
            Task::Reset | Task::Shelve => {
                let address = records.machines.get(name)?.address.filter(|_| *task == Task::Shelve);
                let staged = std::mem::take(&mut kubernetes.staged);
                *kubernetes = KubeFacts { staged, ..KubeFacts::default() };
                self.fall_silent(name, records, LONG_AGO);
                self.etcd()?.members.retain(|member| member.address != address);
            }
            Task::Release => {
                (*kubernetes, facts.claim) = (KubeFacts::default(), None);
                facts.sections.clear();
            }
        }
        Some(())
    }

    fn applied(&mut self, section: Section, spec: &HostSpec) -> Applied {
        if let Some((_, applied)) = self.last_applied.get(&section).filter(|(it, _)| it == spec) {
            return applied.clone();
        }
        let applied = Applied::of(spec);
        self.last_applied.insert(section, (spec.clone(), applied.clone()));
        applied
    }

    fn join(&mut self, name: &MachineName, setup: &Setup, records: &Records) -> Option<()> {
        self.facts(name)?.kubernetes.settings = setup.settings.applied();
        self.make_member(name, (setup.version, setup.kubelet), records)
    }

    /// At these releases of the control plane and the kubelet.
    pub fn make_member(
        &mut self,
        name: &MachineName,
        (version, kubelet): (KubeVersion, KubeVersion),
        records: &Records,
    ) -> Option<()> {
        let (record, id) = (records.machines.get(name)?, MemberId(self.fresh_id().into()));
        let ca_hash = records.cluster.as_ref().and_then(|it| it.bootstrap.ca_hash().cloned());
        let facts = self.facts(name)?;
        let (kubernetes, boot_id) = (&mut facts.kubernetes, facts.boot_id.clone());
        kubernetes.membership = Membership::Member;
        kubernetes.ca_hash = ca_hash.or(Some(Digest::of("")));
        (kubernetes.configured, kubernetes.kubelet) = (Some(version), Some(kubelet));

        self.seen.cluster.as_mut().ok()?.nodes.entry(name.clone()).or_insert(Node {
            ready: true,
            unready_since: None,
            boot_id,
            kubelet: None,
            containerd_major: None,
            pod_cidrs: Vec::new(),
            unschedulable: false,
            cordon_is_ours: false,
            decor: Decor::default(),
            our_decor: Decor::default(),
            pods: Some(some_pods()),
        });
        let (etcd, address) = (self.etcd()?, record.address);
        if record.role == Role::ControlPlane && etcd.member_at(address?).is_none() {
            etcd.members.push(Member { id, address, learner: false, healthy: true, leader: false });
        }
        self.come_up(name, records);
        Some(())
    }

    /// Its Node, its API server and its etcd member show what the host has, if it is a member.
    fn come_up(&mut self, name: &MachineName, records: &Records) -> Option<()> {
        let Facts { boot_id, kubernetes, .. } = self.facts(name)?;
        let version = kubernetes.configured?;
        kubernetes.api_server_manifest = Some(version);
        let shown = (boot_id.clone(), kubernetes.kubelet);
        self.ages.kubernetes.insert(name.clone(), LONG_AGO);
        let node = self.node(name)?;
        (node.boot_id, node.kubelet) = shown;
        (node.ready, node.unready_since) = (true, None);
        self.set_serving(name, Some(version), records)
    }

    pub fn fall_silent(&mut self, name: &MachineName, records: &Records, since: Timestamp) {
        if let Some(node) = self.node(name) {
            (node.ready, node.unready_since) = (false, Some(since));
        }
        self.set_serving(name, None, records);
    }

    fn set_serving(
        &mut self,
        name: &MachineName,
        version: Option<KubeVersion>,
        records: &Records,
    ) -> Option<()> {
        let record = records.machines.get(name).filter(|it| it.role == Role::ControlPlane)?;
        let serving = &mut self.seen.control_plane.as_mut().ok()?.serving;
        serving.remove(name);
        serving.extend(version.map(|version| (name.clone(), version)));
        let member = self.etcd()?.members.iter_mut().find(|it| it.address == record.address)?;
        member.healthy = version.is_some();
        Some(())
    }

    fn change_node(&mut self, name: &MachineName, action: &NodeAction) -> Option<()> {
        let node = self.node(name)?;
        match action {
            NodeAction::Cordon => (node.unschedulable, node.cordon_is_ours) = (true, true),
            NodeAction::Uncordon => {
                (node.unschedulable, node.cordon_is_ours) = (false, false);
                node.pods = Some(some_pods());
            }
            NodeAction::Evict { .. } => node.pods = Some(Vec::new()),
            NodeAction::Decorate(decor) => {
                (node.decor, node.our_decor) = (decor.clone(), decor.clone());
            }
            NodeAction::Delete => drop(self.seen.cluster.as_mut().ok()?.nodes.remove(name)),
        }
        Some(())
    }
}

/// Enough for a drain to have something to evict.
fn some_pods() -> Vec<Pod> {
    vec![Pod {
        namespace: "any".into(),
        name: "pod".into(),
        terminating: false,
        has_controller: true,
        has_empty_dir: false,
        ignores_cordon_since: None,
    }]
}
