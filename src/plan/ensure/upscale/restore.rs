//! The second half of a restore: one control plane starts from the backup. The others then join.

use super::init::{await_empty_control_planes, await_place_behind_endpoint};
use super::{Prepared, await_admission, keep_failure_on_show};
use crate::model::*;
use crate::plan::{Draft, Flow, Halt, Machine};
use crate::render::kubeadm;
use crate::wire::{Membership, Task};

pub fn run<'a>(draft: &mut Draft<'a>, new: &Prepared<'_, 'a>, restore: &Restore) -> Flow {
    let Prepared { machine, facts, cluster, node, setup } = new;
    let endpoint = cluster.endpoint.as_deref().unwrap_or_default();
    match &restore.machine {
        None => return volunteer(draft, new, restore),
        Some(chosen) if *chosen != machine.name => return Ok(()),
        Some(_) => {}
    }
    let attempt = HostAction::Restore {
        request: restore.request.clone(),
        setup: setup.clone(),
        config: kubeadm::init(draft.orb, setup.version, endpoint, node),
        address: node.address,
    };
    let attempt = Action::Host(machine.name.clone(), attempt);
    match facts.kubernetes.membership {
        Membership::Member if facts.kubernetes.ca_hash.as_ref() == cluster.bootstrap.ca_hash() => {
            finish(draft, machine)
        }
        Membership::Empty => {
            await_admission(draft, machine)?;
            await_place_behind_endpoint(draft, machine)?;
            Err(draft.act(attempt))
        }
        Membership::Member | Membership::Partial | Membership::Foreign => {
            keep_failure_on_show(draft, &attempt);
            Err(draft.act(Action::run(&machine.name, Task::Reset)))
        }
    }
}

fn volunteer(draft: &mut Draft, first: &Prepared, restore: &Restore) -> Flow {
    let Prepared { machine, cluster, .. } = first;
    if draft.orb.cluster.endpoint.is_none() && !machine.is_endpoint_of(cluster) {
        let endpoint = cluster.endpoint.as_deref().unwrap_or_default();
        return Err(Reason::Unfit(format!("the nodes look for the API at {endpoint}")).into());
    }
    draft.unless_paused(&machine.pool)?;
    await_empty_control_planes(draft)?;
    await_stopped_control_planes(draft)?;
    let chosen = Restore { machine: Some(machine.name.clone()), ..restore.clone() };
    Err(draft.record(Change::Restore(Some(chosen))))
}

/// One that is busy may be on its way to run an earlier order.
fn await_stopped_control_planes(draft: &Draft) -> Flow {
    let is_stopped = |it: &Machine| !it.busy && matches!(it.stage, Stage::Named | Stage::Leaving);
    let mut control_planes = draft.machines().filter(|it| it.is_control_plane());
    if control_planes.all(is_stopped) { Ok(()) } else { Err(Halt::InMotion) }
}

fn finish<'a>(draft: &mut Draft<'a>, first: &Machine<'a>) -> Flow {
    first.registered_node()?;
    first.plays_its_role(draft)?;
    // A kubelet registers only once, so those that joined after the backup would stay unknown.
    for worker in draft.machines_where(|it| it.role == Role::Worker && it.is_member()) {
        if matches!(worker.node, Seen::Absent) {
            draft.update(&worker.name, MachineChange::Recall(draft.now));
        }
    }
    draft.update(&first.name, MachineChange::Advance(Stage::Joined));
    Err(draft.record(Change::Restore(None)))
}
