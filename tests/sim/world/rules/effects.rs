//! What must hold of each effect: it was recorded first, it is safe, and it touches only ours.

use super::REACTION;
use crate::model::*;
use crate::sim::world::etcd::Seat;
use crate::sim::world::{Host, World, seconds};
use crate::wire::*;

/// Whether the task restarts something on the host, or changes what it is to the cluster.
fn is_operation(host: &Host, task: &Task) -> bool {
    match task {
        Task::Apply { section: Section::Runtime, spec } => {
            host.kubelet.is_some() && host.specs.get(&Section::Runtime) != Some(spec)
        }
        Task::Apply { .. } | Task::Stage { .. } | Task::Reset | Task::Release => false,
        Task::Mend { .. } | Task::Trial(_) | Task::Shelve | Task::Adopt { .. } => false,
        Task::Share { .. } | Task::BootstrapKubelet { .. } | Task::Claim => false,
        _ => true,
    }
}

impl World {
    pub(in crate::sim::world) fn check_ownership(
        &mut self,
        name: &MachineName,
        offered: &Claim,
        task: &Task,
    ) {
        let Host { facts, is_off_limits, .. } = &self.hosts[name];
        let is_ours = !is_off_limits
            && offered.machine == **name
            && (facts.kubernetes.membership != Membership::Foreign
                || matches!(task, Task::Adopt { ca_hash, .. } if facts.kubernetes.ca_hash.as_ref() == Some(ca_hash)))
            && facts.claim.as_ref().is_none_or(|held| held.orb == offered.orb);
        self.require(is_ours, format_args!("{name} is touched, and is not ours"));
    }

    pub(in crate::sim::world) fn check_task(
        &mut self,
        name: &MachineName,
        target: &HostTarget,
        task: &Task,
    ) {
        let pin = self.records().and_then(|records| records.host_keys.get(name));
        self.require(
            target.key.is_some() && pin.is_some() || self.has_errand(name),
            format_args!("{name} has no pinned key"),
        );
        self.require(
            self.is_recorded(name, task),
            format_args!("this task on {name} is not recorded"),
        );
        match task {
            Task::Init { .. } => {
                let is_first =
                    self.hosts.values().all(|host| host.member.is_none() || !host.is_up());
                self.require(is_first, "a second cluster is initialized");
            }
            Task::Join { setup, .. } => self.check_skew(name, setup.kubelet),
            Task::UpgradeKubelet { setup } => {
                self.check_skew(name, setup.kubelet);
                self.check_drained(name);
            }
            Task::UpgradeControlPlane { setup, .. } => self.check_hop(name, setup.version),
            Task::Reboot { .. } | Task::UpgradePackages { .. } => self.check_drained(name),
            Task::Reset if self.is_undoing_own_attempt(name) => self.check_no_vote_is_lost(name),
            Task::Reset | Task::Release => self.check_end_of(name),
            _ => {}
        }
        let is_control_plane = self.record_of(name).is_some_and(|it| it.role == Role::ControlPlane);
        if is_control_plane && is_operation(&self.hosts[name], task) {
            self.check_turn(name);
            // etcd outlives a restart of the runtime, and a renewal.
            if !matches!(task, Task::Apply { .. } | Task::RenewCertificates { .. }) {
                self.check_restart(name);
            }
        }
    }

    fn has_errand(&self, name: &MachineName) -> bool {
        self.record_of(name).is_some_and(|it| it.errands_to(Errand::Rejoin).next().is_some())
    }

    fn is_recorded(&self, name: &MachineName, task: &Task) -> bool {
        let cluster = self.records().and_then(|records| records.cluster.as_ref());
        let (Some(cluster), Some(record)) = (cluster, self.record_of(name)) else { return false };
        match task {
            Task::Apply { spec, .. } if is_operation(&self.hosts[name], task) => {
                let is_down = self.cluster.nodes.get(name).is_some_and(|it| !it.node.ready);
                record.stage != Stage::Joined
                    || (is_down && record.disruption.is_some())
                    || matches!(record.proof(), Some(Proof::ReadyWith { runtime, interrupts })
                        if *runtime == spec.digest()
                            && (*interrupts || !self.hosts[name].restarts_a_static_pod_for(spec)))
            }
            Task::Mend { .. } | Task::Trial(_) | Task::Claim => true,
            Task::Apply { .. } | Task::Stage { .. } | Task::Reset | Task::Release => true,
            Task::Init { .. } => {
                cluster.bootstrap == Bootstrap::Initializing { machine: name.clone() }
            }
            Task::Adopt { .. } => record.stage == Stage::Named,
            Task::Shelve => {
                cluster.restore.as_ref().is_some_and(|it| it.machine.as_ref() != Some(name))
            }
            Task::Restore { .. } => {
                cluster.restore.as_ref().is_some_and(|it| it.machine.as_ref() == Some(name))
            }
            Task::Join { .. } => {
                let turn = if record.role == Role::Worker { Stage::Named } else { Stage::Joining };
                cluster.bootstrap.ca_hash() == self.cluster.ca.as_ref() && record.stage == turn
            }
            Task::Share { .. } => cluster.shared.values().any(|shared| shared.pending.is_some()),
            Task::RenewCertificates { .. } | Task::BootstrapKubelet { .. } => {
                record.stage == Stage::Joined
            }
            Task::UpgradeControlPlane { setup: Setup { version, .. }, .. } => {
                cluster.upgrade.is_some_and(|hop| hop.to == *version)
                    && record.proof() == Some(&Proof::ServingAt { version: *version })
            }
            Task::ConfigureControlPlane { .. } => {
                matches!(record.proof(), Some(Proof::ServingWith { .. }))
            }
            Task::UpgradeKubelet { setup } => {
                matches!(record.proof(), Some(Proof::ReadyAt { version, .. }) if *version == setup.kubelet)
            }
            Task::UpgradePackages { .. } => {
                matches!(record.proof(), Some(Proof::ReadyAfterPackages { .. }))
            }
            Task::Reboot { boot } => {
                matches!(record.proof(), Some(Proof::ReadyAfterBoot { not, .. }) if not == boot)
            }
        }
    }

    fn is_undoing_own_attempt(&self, name: &MachineName) -> bool {
        self.record_of(name).is_some_and(|it| matches!(it.stage, Stage::Named | Stage::Joining))
    }

    fn check_skew(&mut self, name: &MachineName, kubelet: KubeVersion) {
        let members =
            self.hosts.values().filter(|host| host.is_up() && self.seat_of(host).is_some());
        let oldest = members.filter_map(|host| host.facts.kubernetes.api_server_manifest).min();
        let is_within = oldest.is_none_or(|server| kubelet.minor <= server.minor);
        self.require(is_within, format_args!("{name}'s kubelet is newer than an API server"));
    }

    fn check_hop(&mut self, name: &MachineName, to: KubeVersion) {
        let servers = self.hosts.values().filter(|host| self.seat_of(host).is_some());
        let mut servers = servers.filter_map(|host| host.facts.kubernetes.api_server_manifest);
        let mut kubelets = self.cluster.nodes.values().filter_map(|it| it.node.kubelet);
        let is_within = servers.all(|it| to.minor <= it.minor + 1)
            && kubelets.all(|it| to.minor <= it.minor + 3);
        self.require(is_within, format_args!("{name} leaves others too far behind"));
        self.require(self.cluster.last_snapshot.is_some(), "an upgrade starts without a snapshot");
    }

    fn check_drained(&mut self, name: &MachineName) {
        let may_stay = |pod: &Pod| pod.terminating || pod.ignores_cordon_since.is_some();
        let is_drained = self.cluster.workload.on(name).iter().all(may_stay);
        self.require(is_drained, format_args!("{name} still runs pods"));
    }

    fn check_turn(&mut self, name: &MachineName) {
        let is_at_work = |other: &MachineName, host: &Host| {
            let has_job = host.job.as_ref().is_some_and(|job| is_operation(host, &job.task));
            let record = self.record_of(other).filter(|it| it.role == Role::ControlPlane);
            record.is_some() && (has_job || (host.is_recovering && self.seat_of(host).is_some()))
        };
        let others =
            self.hosts.iter().filter(|(other, host)| *other != name && is_at_work(other, host));
        let others: Vec<_> = others.map(|(other, _)| other.to_string()).collect();
        self.require(others.is_empty(), format_args!("{name} changes together with {others:?}"));
    }

    fn check_restart(&mut self, name: &MachineName) {
        let Some(seat) = self.seat_of(&self.hosts[name]).filter(|seat| self.votes(seat)) else {
            return;
        };
        let disruption = self.record_of(name).and_then(|record| record.disruption.as_ref());
        let has_snapshot =
            disruption.is_some_and(|it| self.cluster.last_snapshot >= Some(seconds(it.since)));
        let is_safe = self.has_quorum_without(Some(seat.id))
            || (self.voters().len() < 3 && has_snapshot)
            || !self.had_time_to_notice();
        self.require(is_safe, format_args!("restarting {name} costs etcd its quorum"));
    }

    pub(in crate::sim::world) fn check_member_removal(&mut self, seat: &Seat) {
        let name = &seat.machine;
        let is_recorded = self.record_of(name).is_some_and(|record| record.stage != Stage::Joined);
        self.require(is_recorded, format_args!("{name} leaves etcd without a record"));
        let is_safe = self.has_quorum_without(None) || !self.had_time_to_notice();
        self.require(is_safe, format_args!("removing {name} costs etcd its quorum"));
        // Out of the daemon's sight, a voter looks dead.
        if self.votes(seat) && self.hosts[name].answers() {
            self.check_turn(name);
        }
    }

    fn check_no_vote_is_lost(&mut self, name: &MachineName) {
        let is_established = self.records().is_some_and(|it| it.established().is_some());
        let seat = self.hosts.get(name).and_then(|host| self.seat_of(host));
        let is_safe = seat.is_none()
            || !is_established
            || self.records().is_some_and(|it| it.restore().is_some())
            || self.is_destroying();
        self.require(is_safe, format_args!("{name} is wiped while it is an etcd member"));
    }

    /// Just after a take-over both may ask for the same thing, and the second request changes nothing.
    fn may_have_two_daemons(&self) -> bool {
        self.rules.last_take_over.is_some_and(|time| self.now <= time + REACTION)
    }

    /// Before a reset, a release or a destruction.
    pub(in crate::sim::world) fn check_end_of(&mut self, name: &MachineName) {
        if self.is_destroying() || (!self.hosts.contains_key(name) && self.may_have_two_daemons()) {
            return;
        }
        let removal =
            self.record_of(name).filter(|it| it.stage == Stage::Leaving).and_then(|it| it.removal);
        self.require(removal.is_some(), format_args!("the end of {name} is not recorded"));
        self.check_no_vote_is_lost(name);
        if self
            .record_of(name)
            .is_some_and(|it| it.has_arrived() && !it.is_lost() && it.disruption.is_some())
            && removal != Some(RemovalCause::Rebuild)
            && self.cluster.nodes.get(name).is_some_and(|it| it.node.ready)
        {
            self.check_drained(name);
        }
    }

    pub(in crate::sim::world) fn check_creation(&mut self, name: &MachineName) {
        let is_new = self.record_of(name).is_some_and(|record| record.address.is_none());
        let is_echo = self.hosts.contains_key(name) && self.may_have_two_daemons();
        self.require(
            is_new || is_echo,
            format_args!("{name} is created without a record, or again"),
        );
    }

    pub(in crate::sim::world) fn check_node_action(
        &mut self,
        name: &MachineName,
        action: &NodeAction,
    ) {
        let node = self.cluster.nodes.get(name).map(|it| &it.node);
        let Some(record) = self.record_of(name) else {
            let was_ours = node.is_none_or(|node| !node.our_decor.labels.is_empty())
                || self.records().is_some_and(|records| records.quarantined.contains(name));
            let may_go = *action == NodeAction::Delete && was_ours;
            return self.require(may_go, format_args!("the Node {name} is not ours"));
        };
        let (holds, otherwise) = match action {
            NodeAction::Cordon => {
                (record.proof().is_some_and(Proof::drains), "is cordoned without a record")
            }
            NodeAction::Evict { .. } => {
                (record.proof().is_some_and(Proof::drains), "is drained without a record")
            }
            NodeAction::Uncordon => (
                node.is_none_or(|node| node.cordon_is_ours || !node.unschedulable),
                "has somebody else's cordon",
            ),
            NodeAction::Decorate(_) => (true, ""),
            NodeAction::Delete => {
                let may_run = self.hosts.get(name).is_some_and(|host| host.kubelet.is_some());
                (
                    !may_run || record.removal == Some(RemovalCause::Forgotten),
                    "is deleted while its kubelet may run",
                )
            }
        };
        self.require(holds, format_args!("the Node {name} {otherwise}"));
    }
}
