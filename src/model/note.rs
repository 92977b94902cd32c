//! What commit messages and Kubernetes Events say about each change of the records.

use super::*;

/// A phrase for the commit message. Details stay out of its subject.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    Headline(String),
    Detail(String),
}

/// For the Kubernetes Events of a machine's Node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Announcement {
    pub machine: MachineName,
    pub reason: &'static str,
    pub is_warning: bool,
    pub message: String,
}

impl Change {
    pub fn note(&self) -> Option<Note> {
        let detail = |text| Some(Note::Detail(text));
        Some(Note::Headline(match self {
            Self::Accept { commit, .. } => format!("accept revision {}", commit.short()),
            Self::Reject(rejection) => format!("reject revision {}", rejection.commit.short()),
            Self::Converge(commit) => format!("converge on revision {}", commit.short()),
            Self::Request(id, RequestState::Running) => format!("start request {id}"),
            Self::Request(id, RequestState::Done) => format!("complete request {id}"),
            Self::NoteNewerSerial(serial) => format!("stop, as a host knows serial {serial}"),
            Self::BeginDestroy => "destroy the cluster".into(),
            Self::EndDestroy => "finish destroying the cluster".into(),
            Self::DescribeCluster(cluster) => match &cluster.bootstrap {
                Bootstrap::Initializing { machine } => {
                    format!("initialize the cluster on {machine}")
                }
                Bootstrap::Pending | Bootstrap::Established { .. } => return None,
            },
            Self::Establish(_) => "establish the cluster".into(),
            Self::Upgrade(HopChange::Begin(to)) => format!("upgrade the control plane to {to}"),
            Self::Upgrade(HopChange::Prove) | Self::CountRepair(..) => return None,
            Self::Upgrade(HopChange::Finish(to)) => format!("move on to the kubelets for {to}"),
            Self::Upgrade(HopChange::Abandon(to)) => format!("abandon the upgrade to {to}"),
            Self::Restore(Some(Restore { backup, machine, .. })) => match machine {
                None => format!("stop etcd to restore {backup}"),
                Some(machine) => format!("restore etcd on {machine}"),
            },
            Self::CallOffRestore { .. } => "call the restore off".into(),
            Self::Restore(None) => "finish restoring etcd".into(),
            Self::Share(kind, shared) => {
                let verb = if shared.pending.is_some() { "update" } else { "finish updating" };
                match kind {
                    SharedKind::Settings => format!("{verb} kubeadm's settings"),
                    SharedKind::Addons => format!("{verb} the add-ons"),
                }
            }
            Self::Pin(name, _) => return detail(format!("pin the host key of {name}")),
            Self::ListPrunable(_) => return detail("note which plugins may be uninstalled".into()),
            Self::Unpin(name) => return detail(format!("drop the host key of {name}")),
            Self::LiftQuarantine(name) => format!("lift the quarantine of {name}"),
            Self::Enlist(name, Some(_), _) => format!("create {name}"),
            Self::Enlist(name, None, _) => format!("claim {name}"),
            Self::Machine(name, change) => return change.note(name),
            Self::Drop(name) => format!("remove {name}"),
        }))
    }

    pub fn announcement(&self) -> Option<Announcement> {
        use MachineChange::*;
        let (machine, reason, is_warning) = match self {
            Self::Enlist(name, ..) => (name, "MachineAdded", false),
            Self::Drop(name) => (name, "MachineRemoved", false),
            Self::Machine(name, change) => match change {
                Advance(Stage::Joined) => (name, "MachineJoined", false),
                Mark(RemovalCause::Failed | RemovalCause::Vanished) => {
                    (name, "MachineFailed", true)
                }
                Mark(_) => (name, "MachineMarked", false),
                Unmark => (name, "MachineKept", false),
                Disrupt(_) => (name, "DisruptionStarted", false),
                Restore(_) | CallOff => (name, "DisruptionEnded", false),
                GiveUp(_) => (name, "DrainGivenUp", true),
                _ => return None,
            },
            _ => return None,
        };
        let (Note::Headline(message) | Note::Detail(message)) = self.note()?;
        Some(Announcement { machine: machine.clone(), reason, is_warning, message })
    }
}

impl MachineChange {
    fn note(&self, name: &MachineName) -> Option<Note> {
        let detail = |text| Some(Note::Detail(text));
        Some(Note::Headline(match self {
            Self::Locate { address, .. } => return detail(format!("find {name} at {address}")),
            Self::LocateIpv6(address) => return detail(format!("find {name} at {address}")),
            Self::Advance(Stage::Named) => format!("put off the join of {name}"),
            Self::Advance(Stage::Joining) => format!("start adding {name} to the control plane"),
            Self::Advance(Stage::Joined) => format!("join {name}"),
            Self::Advance(Stage::Leaving) => format!("take {name} out of the cluster"),
            Self::Arrive => return detail(format!("put {name} into service")),
            Self::Recall(_) => format!("let {name} join afresh"),
            Self::Move { pool, .. } => format!("move {name} to pool {pool}"),
            Self::Mark(cause) => match cause {
                RemovalCause::Surplus => format!("mark {name} as surplus"),
                RemovalCause::Unlisted => format!("mark {name} as unlisted"),
                RemovalCause::Vanished => format!("mark {name} as vanished"),
                RemovalCause::Failed => format!("mark {name} as failed"),
                RemovalCause::Outdated => format!("mark {name} as outdated"),
                RemovalCause::Replaced => format!("replace {name}"),
                RemovalCause::Forgotten => format!("forget {name}"),
                RemovalCause::Rebuild => format!("rebuild {name}"),
            },
            Self::Unmark => format!("keep {name} after all"),
            Self::Disrupt(disruption) => match &disruption.until {
                Proof::ReadyAfterBoot { .. } => format!("drain {name} for reboot"),
                Proof::ReadyAfterPackages { .. } => format!("drain {name} to upgrade its packages"),
                Proof::ServingAt { version } => format!("upgrade {name}'s API server to {version}"),
                Proof::ServingWith { .. } => format!("reconfigure {name}'s control plane"),
                Proof::ServingPast { .. } => format!("renew {name}'s certificates"),
                Proof::ReadyAt { version, upgrade: true, .. } => {
                    format!("drain {name} for upgrade to {version}")
                }
                Proof::ReadyAt { .. } => format!("drain {name} for new kubelet settings"),
                Proof::ReadyWith { .. } => {
                    format!("restart {name}'s container runtime or services")
                }
                Proof::Gone => format!("drain {name} for removal"),
            },
            Self::Restore(proof) => match proof {
                Proof::ReadyAfterBoot { .. } => format!("finish reboot of {name}"),
                Proof::ReadyAfterPackages { .. } => format!("finish package upgrade of {name}"),
                Proof::ServingAt { version } => format!("see {name} serve {version}"),
                Proof::ReadyAt { version, upgrade: true, .. } => {
                    format!("see {name} Ready at {version}")
                }
                Proof::ReadyAt { .. }
                | Proof::ServingWith { .. }
                | Proof::ServingPast { .. }
                | Proof::ReadyWith { .. }
                | Proof::Gone => format!("return {name} to service"),
            },
            Self::CallOff => format!("call off the work on {name}"),
            Self::GiveUp(_) => format!("give up draining {name} for now"),
            Self::Queue(_) => return detail(format!("queue {name} for the next window")),
            Self::Dequeue | Self::Assign(..) | Self::Discharge(_) => return None,
        }))
    }
}
