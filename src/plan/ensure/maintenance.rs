//! Maintenance: backups, certificates, reboots, package upgrades, our own cordons, labels and taints.

mod certificates;

use crate::model::*;
use crate::plan::{Draft, Flow, Machine, Work, decor};
use crate::wire::{Digest, Task};

pub fn run(draft: &mut Draft) {
    let is_joined = |record: &MachineRecord| record.stage == Stage::Joined;
    draft.advance(is_joined, announce_take_over);
    certificates::run(draft);
    // In this order, a machine whose new packages need a reboot gets it while it is still drained.
    draft.advance(MachineRecord::is_member, reboot);
    draft.advance(MachineRecord::is_member, upgrade_packages);
    draft.advance(is_joined, lift_our_cordon);
    draft.advance(is_joined, decorate);
    let flow = back_up(draft);
    draft.conclude(None, flow);
}

/// A former owner that is cut off from git can learn of its successor only from the hosts.
fn announce_take_over(draft: &mut Draft, machine: &Machine) -> Flow {
    let claim = machine.host.as_ref().ok().and_then(|facts| facts.claim.as_ref());
    let is_due = claim.is_some_and(|claim| claim.epoch < draft.records.owner.epoch);
    match is_due && draft.unless_paused(&machine.pool).is_ok() {
        true => Err(draft.act(Action::run(&machine.name, Task::Claim))),
        false => Ok(()),
    }
}

/// Health reports an etcd that cannot be read.
fn back_up(draft: &mut Draft) -> Flow {
    let (Some(schedule), Ok(etcd)) = (&draft.orb.maintenance.etcd_snapshots, draft.world.etcd())
    else {
        return Ok(());
    };
    match etcd.last_snapshot.is_some_and(|last| draft.now.duration_since(last) < schedule.every) {
        true => Ok(()),
        false => Err(draft.act(Action::Etcd(EtcdAction::Snapshot))),
    }
}

fn lift_our_cordon(draft: &mut Draft, machine: &Machine) -> Flow {
    let is_due = matches!(machine.node, Seen::Present(node) if node.cordon_is_ours);
    if is_due && !machine.proof().is_some_and(Proof::drains) {
        return Err(draft.act(Action::Node(machine.name.clone(), NodeAction::Uncordon)));
    }
    Ok(())
}

fn decorate(draft: &mut Draft, machine: &Machine) -> Flow {
    let (Some(pool), Seen::Present(node)) = (machine.spec, &machine.node) else { return Ok(()) };
    let wanted = decor::wanted(draft.orb, pool, machine);
    let is_there = wanted.taints.is_subset(&node.decor.taints)
        && wanted.labels.iter().all(|(key, value)| node.decor.labels.get(key) == Some(value));
    if is_there && node.our_decor == wanted {
        return Ok(());
    }
    Err(draft.act(Action::Node(machine.name.clone(), NodeAction::Decorate(wanted))))
}

fn reboot<'a>(draft: &mut Draft<'a>, machine: &Machine<'a>) -> Flow {
    if !draft.is_up_for(machine, Work::Reboot) {
        return Ok(());
    }
    let timing = draft.timing_of(machine, Errand::Reboot);
    let is_no_less_urgent = || draft.timing_of(machine, Errand::UpgradePackages) >= timing;
    if draft.is_up_for(machine, Work::Packages) && is_no_less_urgent() {
        return Ok(());
    }
    let boot = machine.facts()?.boot_id.clone();
    let proof = machine.proof().cloned().unwrap_or_else(|| Proof::ReadyAfterBoot {
        not: boot.clone(),
        requests: machine.errands_to(Errand::Reboot).cloned().collect(),
    });
    if matches!(&proof, Proof::ReadyAfterBoot { not, .. } if *not != boot) {
        return Err(Reason::Proof(proof).into());
    }
    draft.disrupt(machine, proof, timing)?;
    draft.drain(machine)?;
    draft.prepare_restart(machine)?;
    Err(draft.act(Action::run(&machine.name, Task::Reboot { boot })))
}

fn upgrade_packages<'a>(draft: &mut Draft<'a>, machine: &Machine<'a>) -> Flow {
    if !draft.is_up_for(machine, Work::Packages) {
        return Ok(());
    }
    let requests = match machine.proof() {
        Some(proof) => proof.requests().cloned().collect(),
        None => machine.errands_to(Errand::UpgradePackages).cloned().collect(),
    };
    let receipt = Digest::of_json(&requests);
    let proof = Proof::ReadyAfterPackages { requests };
    let is_upgraded = machine.facts()?.upkeep.packages_upgraded.as_ref() == Some(&receipt);
    draft.disrupt(machine, proof.clone(), draft.timing_of(machine, Errand::UpgradePackages))?;
    if is_upgraded {
        return Err(Reason::Proof(proof).into());
    }
    draft.drain(machine)?;
    draft.prepare_restart(machine)?;
    Err(draft.act(Action::run(&machine.name, Task::UpgradePackages { receipt })))
}
