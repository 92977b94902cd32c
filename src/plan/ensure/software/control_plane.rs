//! New settings for the static pods, and what follows when a control plane rolls a change back.

use crate::model::*;
use crate::plan::{Draft, Flow, Machine, Timing, Work, releases};
use crate::wire::{KubeVersion, Settings, Task};

pub fn configure<'a>(draft: &mut Draft<'a>, machine: &Machine<'a>, version: KubeVersion) -> Flow {
    let Some(pool) = machine.spec.filter(|_| draft.is_up_for(machine, Work::ControlPlane)) else {
        return Ok(());
    };
    // The new settings may name a file that comes with the runtime, whose wait is on show.
    if machine.disruption.is_none() && draft.is_due(machine, Work::Runtime) {
        return Ok(());
    }
    let setup = draft.setup(pool, version);
    let Settings { components, etcd, .. } = setup.settings.clone();
    let applied = &machine.facts()?.kubernetes.settings;
    let changes_etcd = applied.etcd.as_ref() != Some(&etcd);
    let is_applied = !changes_etcd && applied.components.as_ref() == Some(&components);
    let proof = Proof::ServingWith { components, etcd };
    draft.follow_new_aim(machine, &proof)?;
    if is_applied {
        return Err(Reason::Proof(proof).into());
    }

    unless_rolled_back(draft)?;
    let staged = draft.stage(machine, pool, version)?;
    if machine.disruption.is_none() {
        draft.await_shared_settings()?;
        releases::check_etcd(draft.etcd()?.oldest_version.into_iter().chain(staged.etcd))?;
    }
    draft.disrupt(machine, proof, Timing::Scheduled)?;
    if changes_etcd {
        draft.snapshot_etcd(machine)?;
    }
    draft.prepare_restart(machine)?;
    let plane = draft.control_plane(machine, pool, version)?;
    Err(draft.act(Action::run(&machine.name, Task::ConfigureControlPlane { setup, plane })))
}

/// What one control plane could not run goes to no other, and is not tried again as it is.
pub fn unless_rolled_back(draft: &Draft) -> Flow {
    for machine in draft.machines_where(MachineRecord::is_joined_control_plane) {
        if let Some(cause) = rollback_of(draft, &machine) {
            return Err(Reason::RolledBack(machine.name.clone(), cause.into()).into());
        }
    }
    Ok(())
}

/// Once it serves as it did before, it belongs behind the load balancer again.
pub fn call_off_those_rolled_back(draft: &mut Draft) {
    let is_changing = |record: &MachineRecord| {
        matches!(record.proof(), Some(Proof::ServingAt { .. } | Proof::ServingWith { .. }))
    };
    for machine in draft.machines_where(is_changing) {
        let is_back = !machine.busy && machine.plays_its_role(draft).is_ok();
        if is_back && rollback_of(draft, &machine).is_some() {
            draft.update(&machine.name, MachineChange::CallOff);
        }
    }
}

fn rollback_of<'a>(draft: &Draft, machine: &Machine<'a>) -> Option<&'a str> {
    let rollback = machine.host.as_ref().ok()?.kubernetes.rollback.as_ref()?;
    (draft.records.revision.accepted.as_deref() == Some(&rollback.revision))
        .then_some(&rollback.cause)
}
