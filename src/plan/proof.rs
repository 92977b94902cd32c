//! How a disruption ends: on proof, or called off while it has changed nothing.

use jiff::{SignedDuration, Timestamp};

use super::{Draft, Machine};
use crate::model::*;
use crate::wire::{Digest, Section, Settings};

/// Longer than a Node stays Ready once its kubelet has fallen silent.
const PROBATION: SignedDuration = SignedDuration::from_secs(60);

/// The times at which age alone makes something count.
pub fn ends_of_probation(ages: &Ages) -> impl Iterator<Item = Timestamp> {
    let starts = ages.sections.values().chain(ages.kubernetes.values());
    starts.filter_map(|start| start.checked_add(PROBATION).ok())
}

impl Draft<'_> {
    /// Whether a Node that is Ready by now is Ready with this section, and not just from before it.
    pub fn has_lasted(&self, machine: &Machine, section: Section) -> bool {
        self.is_long_ago(self.snapshot.ages.sections.get(&(machine.name.clone(), section)))
    }

    /// Whether its Node has had time to show what was last done to the host's Kubernetes.
    pub fn has_settled(&self, machine: &Machine) -> bool {
        self.is_long_ago(self.snapshot.ages.kubernetes.get(&machine.name))
    }

    fn is_long_ago(&self, time: Option<&Timestamp>) -> bool {
        time.is_some_and(|time| self.now.duration_since(*time) >= PROBATION)
    }
}

pub fn end_disruptions_with_proof(draft: &mut Draft) {
    for machine in draft.machines_where(|record| record.disruption.is_some()) {
        if let Some(proof) = machine.proof().filter(|proof| is_proven(draft, &machine, proof)) {
            draft.update(&machine.name, MachineChange::Restore(proof.clone()));
            if matches!(proof, Proof::ServingAt { .. }) {
                draft.record(Change::Upgrade(HopChange::Prove));
            }
        }
    }
}

/// By the time pushes work again, the orb may have been reverted or the budget spent. Nothing has
/// been done to these machines, so they are decided on afresh.
pub fn call_off_those_not_pushed(draft: &mut Draft) {
    let Some(pushed) = draft.snapshot.pushed.filter(|_| draft.snapshot.pushes_fail) else { return };
    for machine in draft.machines_where(|record| record.disruption.is_some()) {
        if pushed.machines.get(&machine.name).is_none_or(|record| record.disruption.is_none()) {
            draft.update(&machine.name, MachineChange::CallOff);
        }
    }
}

fn is_proven<'a>(draft: &Draft<'a>, machine: &Machine<'a>, proof: &Proof) -> bool {
    let (Ok(facts), Seen::Present(node)) = (&machine.host, &machine.node) else { return false };
    let Settings { kubelet, components, etcd } = &facts.kubernetes.settings;
    let is = |applied: &Option<Digest>, wanted| applied.as_ref() == Some(wanted);
    let shown = match proof {
        Proof::ReadyAfterBoot { not, .. } => {
            node.ready && facts.boot_id != *not && node.boot_id == facts.boot_id
        }
        Proof::ReadyAfterPackages { requests } => {
            node.ready && facts.upkeep.packages_upgraded == Some(Digest::of_json(requests))
        }
        // kubeadm reports success as long as any API server answers, so this one is asked itself.
        Proof::ServingAt { version } => {
            facts.kubernetes.configured == Some(*version)
                && draft.world.serving(&machine.name) == Some(*version)
        }
        Proof::ServingWith { components: servers, etcd: store } => {
            is(components, servers) && is(etcd, store)
        }
        Proof::ServingPast { expiry } => facts.kubernetes.certificates_expire > Some(*expiry),
        Proof::ReadyAt { version, settings, upgrade } => {
            node.ready
                && node.kubelet == Some(*version)
                && is(kubelet, settings)
                && (*upgrade || draft.has_settled(machine))
        }
        Proof::ReadyWith { runtime, .. } => {
            let applied = facts.sections.get(&Section::Runtime);
            node.ready
                && draft.has_lasted(machine, Section::Runtime)
                && applied.is_some_and(|it| it.is(runtime))
        }
        Proof::Gone => false,
    };
    shown && !machine.busy && machine.plays_its_role(draft).is_ok()
}
