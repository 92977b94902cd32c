//! Joins: workers side by side, control planes one at a time.

use super::{Prepared, await_admission, keep_failure_on_show};
use crate::model::*;
use crate::plan::{Draft, Flow, Machine, quorum};
use crate::render::kubeadm;
use crate::wire::{Digest, Membership, Task};

pub fn run<'a>(draft: &mut Draft<'a>, new: &Prepared<'_, 'a>, ca_hash: &Digest) -> Flow {
    let Prepared { machine, facts, cluster, node, setup } = new;
    let endpoint = cluster.endpoint.as_deref().unwrap_or_default();
    let join = HostAction::Join {
        setup: setup.clone(),
        config: kubeadm::join(draft.orb, endpoint, ca_hash, node),
        sponsor: machine.is_control_plane().then(|| Some(draft.sponsor()?.name.clone())).flatten(),
        paths: draft.paths_of(machine),
    };
    let join = Action::Host(machine.name.clone(), join);

    let is_unknown_to_api = !machine.is_control_plane()
        && matches!(machine.node, Seen::Absent)
        && draft.has_settled(machine);
    if facts.kubernetes.membership == Membership::Member && !is_unknown_to_api {
        machine.registered_node()?;
        machine.plays_its_role(draft)?;
        return Err(draft.update(&machine.name, MachineChange::Advance(Stage::Joined)));
    }
    keep_failure_on_show(draft, &join);
    clear_failed_attempt(draft, new)?;
    if let Some(hop) = cluster.upgrade {
        return Err(Reason::HopUnderWay(hop.to).into());
    }
    draft.await_shared_settings()?;
    if machine.is_control_plane() {
        take_turn(draft, machine, &join)?;
    }
    await_admission(draft, machine)?;
    Err(draft.act(join))
}

/// Holds once no trace of an earlier attempt is left in etcd, on the host or in the API.
fn clear_failed_attempt<'a>(draft: &mut Draft<'a>, new: &Prepared<'_, 'a>) -> Flow {
    let Prepared { machine, facts, .. } = new;
    // The member goes first: resetting the second of two voters would take quorum with it.
    draft.leave_etcd(machine)?;
    if facts.kubernetes.membership != Membership::Empty {
        return Err(draft.act(Action::run(&machine.name, Task::Reset)));
    }
    match machine.node_if_any()? {
        None => Ok(()),
        Some(node) if node.ready && node.boot_id != facts.boot_id => {
            Err(Reason::Unfit("another host's Node has its name".into()).into())
        }
        Some(_) => Err(draft.act(Action::Node(machine.name.clone(), NodeAction::Delete))),
    }
}

fn take_turn<'a>(draft: &mut Draft<'a>, machine: &Machine<'a>, join: &Action) -> Flow {
    let failure = draft.snapshot.attempts.failure_of(join);
    let backing_off = failure.filter(|failure| failure.retry_at > draft.now);
    let may_go = match backing_off {
        Some(failure) => Err(Reason::of(join, failure)),
        None if draft.sponsor().is_none() => Err(Reason::NotEstablished),
        None => quorum::may_join(draft.etcd()?),
    };
    match (machine.stage, may_go) {
        (Stage::Joining, Ok(())) => Ok(()),
        // One that cannot go ahead gives the turn back, so that it holds up no other.
        (Stage::Joining, Err(_)) => {
            Err(draft.update(&machine.name, MachineChange::Advance(Stage::Named)))
        }
        (_, Err(reason)) => Err(reason.into()),
        (_, Ok(())) => {
            draft.unless_paused(&machine.pool)?;
            draft.await_turn(machine)?;
            Err(draft.update(&machine.name, MachineChange::Advance(Stage::Joining)))
        }
    }
}
