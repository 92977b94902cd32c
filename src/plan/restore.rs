//! The first half of a restore: no member of the old etcd may run, or ever come back by itself.

use super::{Draft, Flow, Machine};
use crate::model::*;
use crate::wire::{Membership, Task};

/// A cluster that may still work is not taken down for a restore that could not go on. A newer
/// order takes the place of one that is under way, and starts from the beginning.
pub fn take_order(draft: &mut Draft) {
    if let Some(order) = draft.snapshot.restore.filter(|it| it.may_begin(&draft.records, draft.now))
        && are_all_in_hand(draft)
        && !draft.snapshot.pushes_fail
    {
        let (request, backup) = (order.request.clone(), order.backup.clone());
        draft.record(Change::Request(request.clone(), RequestState::Running));
        draft.record(Change::Restore(Some(Restore { request, backup, machine: None })));
    }
    if let Some(Restore { backup, machine, .. }) = draft.records.restore() {
        let reason = match draft.snapshot.restore.is_some() || machine.is_some() {
            true => Reason::Restoring(backup.clone()),
            false => Reason::BackupMissing(backup.clone()),
        };
        draft.wait(None, reason);
    }
}

/// A restore begins when its record has landed. One that has lapsed by then must not surprise
/// anyone once pushes work again.
pub fn call_off_if_lapsed(draft: &mut Draft) {
    let (Some(restore), Some(pushed)) = (draft.records.restore(), draft.snapshot.pushed) else {
        return;
    };
    let is_wanted = order_for(draft, restore).is_some_and(|order| draft.now < order.expires);
    if !is_wanted && !pushed.requests.contains_key(&restore.request) {
        draft.record(Change::CallOffRestore { earlier: pushed.restore().cloned() });
    }
}

/// With the order comes the backup.
fn order_for<'a>(draft: &Draft<'a>, restore: &Restore) -> Option<&'a RestoreOrder> {
    draft.snapshot.restore.filter(|order| order.request == restore.request)
}

fn are_all_in_hand(draft: &mut Draft) -> bool {
    let mut are_all = true;
    for machine in draft.machines_where(is_control_plane) {
        let flow = is_in_hand(draft, &machine);
        are_all &= flow.is_ok();
        draft.conclude(Some(&machine.name), flow);
    }
    are_all
}

pub fn stop_control_planes(draft: &mut Draft) {
    let Some(restore) = draft.records.restore().cloned() else { return };
    match restore.machine.as_ref().map(|it| draft.records.machines.get(it).map(|it| it.stage)) {
        Some(None) => {
            return drop(draft.record(Change::Restore(Some(Restore { machine: None, ..restore }))));
        }
        // It had ended, unpushed, before a later one was called off.
        Some(Some(Stage::Joined)) => return drop(draft.record(Change::Restore(None))),
        Some(Some(Stage::Named | Stage::Joining | Stage::Leaving)) | None => {}
    }
    let has_begun =
        draft.snapshot.pushed.is_some_and(|it| it.requests.contains_key(&restore.request));
    let can_go_on = restore.machine.is_some() || order_for(draft, &restore).is_some();
    if are_all_in_hand(draft) && has_begun && can_go_on {
        draft.advance(is_control_plane, |draft, machine| {
            stop(draft, machine, restore.machine.as_ref() == Some(&machine.name))
        });
    }
}

fn is_control_plane(record: &MachineRecord) -> bool {
    record.role == Role::ControlPlane
}

fn is_gone(draft: &Draft, machine: &Machine) -> Flow<bool> {
    let was_created = !machine.is_static() && machine.address.is_some();
    Ok(machine.removal == Some(RemovalCause::Forgotten)
        || (was_created && machine.host.is_err() && draft.instance(machine)?.is_none()))
}

fn is_in_hand(draft: &Draft, machine: &Machine) -> Flow {
    draft.unless_paused(&machine.pool)?;
    match &machine.host {
        Ok(_) => Ok(()),
        _ if machine.address.is_none() || is_gone(draft, machine)? => Ok(()),
        Err(Reason::Unreachable(doubt @ Doubt::Failed(_))) if machine.stage != Stage::Named => {
            Err(Reason::NeedsForget(doubt.clone()).into())
        }
        Err(reason) => Err(reason.clone().into()),
    }
}

fn stop(draft: &mut Draft, machine: &Machine, is_chosen: bool) -> Flow {
    let (name, is_gone) = (&machine.name, is_gone(draft, machine)?);
    if is_chosen && !is_gone {
        return Ok(());
    }
    if machine.host.as_ref().is_ok_and(|it| it.kubernetes.membership != Membership::Empty) {
        return Err(draft.act(Action::run(name, Task::Shelve)));
    }
    match (is_gone, machine.stage) {
        (true, Stage::Leaving) => drop_record(draft, machine),
        (true, _) => {
            if machine.removal.is_none() {
                draft.update(name, MachineChange::Mark(RemovalCause::Vanished));
            }
            Err(draft.update(name, MachineChange::Advance(Stage::Leaving)))
        }
        (false, Stage::Leaving) => Ok(()),
        (false, Stage::Named) if machine.removal.is_none() => Ok(()),
        (false, _) => Err(draft.update(name, MachineChange::Recall(draft.now))),
    }
}

/// Its Node is in the backup, and goes as a leftover once the API is back.
fn drop_record(draft: &mut Draft, machine: &Machine) -> Flow {
    if !machine.is_static() {
        draft.destroy_instance(machine)?;
    }
    Err(draft.record(Change::Drop(machine.name.clone())))
}
