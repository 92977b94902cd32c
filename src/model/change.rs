//! The ways in which records change.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use jiff::Timestamp;

use super::*;
use crate::wire::{Digest, KubeVersion};

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Accept {
        commit: CommitId,
        state_branch: Option<String>,
    },
    Reject(Rejection),
    Converge(CommitId),
    Request(RequestId, RequestState),
    NoteNewerSerial(u64),
    BeginDestroy,
    EndDestroy,
    DescribeCluster(ClusterRecord),
    Establish(Digest),
    Upgrade(HopChange),
    /// `None` ends it.
    Restore(Option<Restore>),
    /// Of one that has not begun. The one whose place it had taken goes on.
    CallOffRestore {
        earlier: Option<Restore>,
    },
    Share(SharedKind, Shared),
    CountRepair(PoolName, Repairs),
    Pin(MachineName, HostKey),
    Unpin(MachineName),
    LiftQuarantine(MachineName),
    ListPrunable(BTreeSet<PluginName>),
    /// With the number in its name, unless it is a static host.
    Enlist(MachineName, Option<u64>, Arc<MachineRecord>),
    Machine(MachineName, MachineChange),
    Drop(MachineName),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HopChange {
    Begin(KubeVersion),
    Prove,
    Finish(KubeVersion),
    Abandon(KubeVersion),
}

#[derive(Clone, Debug, PartialEq)]
pub enum MachineChange {
    Locate {
        address: IpAddr,
        ssh: SshEndpoint,
        zone: Option<Zone>,
        provider_id: Option<String>,
    },
    LocateIpv6(Ipv6Addr),
    Advance(Stage),
    Arrive,
    /// It has to join afresh, since the cluster was restored without it.
    Recall(Timestamp),
    Move {
        pool: PoolName,
        former: Option<PoolName>,
    },
    Mark(RemovalCause),
    Unmark,
    Disrupt(Disruption),
    /// Ends the disruption that waited for this proof.
    Restore(Proof),
    /// Ends a disruption that has changed nothing.
    CallOff,
    /// Ends a disruption whose drain did not finish.
    GiveUp(Setback),
    Queue(Timestamp),
    /// Nothing is due on it any more.
    Dequeue,
    Assign(RequestId, Errand),
    Discharge(RequestId),
}

impl Change {
    /// The one machine that it concerns, if it leaves all the others as they are.
    pub fn machine(&self) -> Option<&MachineName> {
        match self {
            Self::Pin(name, _)
            | Self::Unpin(name)
            | Self::Enlist(name, ..)
            | Self::Machine(name, _)
            | Self::Drop(name) => Some(name),
            _ => None,
        }
    }
}

impl Records {
    pub fn apply(&mut self, change: &Change) {
        match change.clone() {
            Change::Accept { commit, state_branch } => {
                self.revision.accepted = Some(commit);
                self.revision.rejected = None;
                self.state_branch = state_branch;
                // It may be the fix, so what had been given up is tried again.
                self.repairs.values_mut().for_each(|repairs| repairs.failed_substitutes = 0);
                for record in self.machines.values_mut().filter(|it| it.setback.is_some()) {
                    Arc::make_mut(record).setback = None;
                }
            }
            Change::Reject(rejection) => self.revision.rejected = Some(rejection),
            Change::Converge(commit) => self.revision.converged = Some(commit),
            Change::Request(id, state) => drop(self.requests.insert(id, state)),
            Change::NoteNewerSerial(serial) => self.newer_serial_seen = Some(serial),
            Change::BeginDestroy => {
                self.destroying = true;
                self.revision.converged = None;
            }
            Change::EndDestroy => {
                self.destroying = false;
                self.cluster = None;
                self.repairs.clear();
            }
            Change::DescribeCluster(cluster) => self.cluster = Some(cluster),
            Change::Establish(ca_hash) => {
                if let Some(cluster) = &mut self.cluster {
                    cluster.bootstrap = Bootstrap::Established { ca_hash };
                }
            }
            Change::Upgrade(change) => {
                if let Some(cluster) = &mut self.cluster {
                    change.apply_to(cluster);
                }
            }
            Change::Restore(restore) => {
                if let Some(cluster) = &mut self.cluster {
                    // The control plane comes back whole, at the newest release that has served.
                    if restore.as_ref().is_some_and(|it| it.machine.is_some()) {
                        (cluster.kubernetes, cluster.upgrade) = (cluster.floor(), None);
                    }
                    cluster.restore = restore;
                }
            }
            Change::CallOffRestore { earlier } => {
                let resumed = earlier.iter().map(|it| (it.request.clone(), RequestState::Running));
                self.requests.extend(resumed);
                if let Some(cluster) = &mut self.cluster
                    && let Some(lapsed) = std::mem::replace(&mut cluster.restore, earlier)
                {
                    self.requests.insert(lapsed.request, RequestState::Done);
                }
            }
            Change::Share(kind, shared) => {
                if let Some(cluster) = &mut self.cluster {
                    cluster.shared.insert(kind, shared);
                }
            }
            Change::CountRepair(pool, repairs) => drop(self.repairs.insert(pool, repairs)),
            Change::Pin(name, key) => drop(self.host_keys.insert(name, key)),
            Change::Unpin(name) => drop(self.host_keys.remove(&name)),
            Change::ListPrunable(plugins) => self.prunable_plugins = plugins,
            Change::LiftQuarantine(name) => drop(self.quarantined.remove(&name)),
            Change::Enlist(name, number, record) => {
                if let Some(number) = number {
                    self.last_numbers.insert(record.pool.clone(), number);
                }
                self.machines.insert(name, record);
            }
            Change::Machine(name, change) => {
                if let Some(record) = self.machines.get_mut(&name) {
                    if change == MachineChange::Arrive
                        && let Some(repairs) = self.repairs.get_mut(&record.pool)
                    {
                        repairs.failed_substitutes = 0;
                    }
                    change.apply_to(Arc::make_mut(record));
                }
            }
            Change::Drop(name) => {
                let is_suspect = |record: Arc<MachineRecord>| {
                    record.is_static()
                        && (record.is_lost() || record.removal == Some(RemovalCause::Replaced))
                };
                if self.machines.remove(&name).is_some_and(is_suspect) {
                    self.quarantined.insert(name);
                }
            }
        }
    }
}

impl HopChange {
    fn apply_to(self, cluster: &mut ClusterRecord) {
        cluster.upgrade = match self {
            Self::Begin(to) => Some(Hop { to, proven: false }),
            Self::Prove => cluster.upgrade.map(|hop| Hop { proven: true, ..hop }),
            Self::Finish(version) => {
                cluster.kubernetes = version;
                None
            }
            Self::Abandon(_) => None,
        };
    }
}

impl MachineChange {
    fn apply_to(self, record: &mut MachineRecord) {
        match self {
            Self::Locate { address, ssh, zone, provider_id } => {
                record.provider_id = provider_id;
                (record.address, record.ssh, record.zone) = (Some(address), Some(ssh), zone);
            }
            Self::LocateIpv6(address) => record.ipv6 = Some(address),
            Self::Advance(stage) => {
                record.stage = stage;
                record.setback = None;
            }
            Self::Arrive => record.arriving = None,
            Self::Recall(now) => {
                (record.stage, record.arriving) = (Stage::Named, Some(now));
                (record.removal, record.disruption) = (None, None);
                (record.queued, record.setback) = (None, None);
            }
            Self::Move { pool, former } => (record.pool, record.former_pool) = (pool, former),
            Self::Mark(cause) => record.removal = Some(cause),
            Self::Unmark => record.removal = None,
            Self::Disrupt(disruption) => {
                (record.disruption, record.queued) = (Some(disruption), None);
            }
            Self::Restore(proof) => {
                record.errands.retain(|id, _| proof.requests().all(|done| done != id));
                record.disruption = None;
                record.setback.take_if(|_| proof.drains());
            }
            Self::CallOff => record.disruption = None,
            Self::GiveUp(setback) => (record.disruption, record.setback) = (None, Some(setback)),
            Self::Queue(since) => record.queued = Some(since),
            Self::Dequeue => (record.queued, record.setback) = (None, None),
            Self::Assign(id, errand) => drop(record.errands.insert(id, errand)),
            Self::Discharge(id) => drop(record.errands.remove(&id)),
        }
    }
}
