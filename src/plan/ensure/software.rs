//! Software: host settings, the container runtime, and Kubernetes, API servers first.

mod control_plane;
mod hop;
mod kubelet;
mod runtime;
mod shared;

use crate::model::*;
use crate::plan::{Draft, Flow, Halt, Machine};
use crate::wire::{Facts, Section};

pub fn run(draft: &mut Draft) {
    draft.advance(MachineRecord::is_member, keep_system);
    draft.advance(MachineRecord::is_member, runtime::keep);

    let Some(cluster) = draft.records.established().cloned() else { return };
    control_plane::call_off_those_rolled_back(draft);
    let flow = shared::run(draft, &cluster);
    draft.conclude(None, flow);
    let flow = hop::run(draft, &cluster);
    draft.conclude(None, flow);
    if draft.records.established().is_some_and(|it| it.upgrade.or(cluster.upgrade).is_none()) {
        let version = cluster.kubernetes;
        draft.advance(MachineRecord::is_member, |draft, it| {
            control_plane::configure(draft, it, version)
        });
        draft.advance(MachineRecord::is_member, |draft, it| kubelet::update(draft, it, version));
    }
}

/// Health reports the hosts that this leaves out.
fn workable<'a>(machine: &Machine<'a>) -> Option<(&'a Pool, &'a Facts)> {
    Some((machine.spec?, *machine.host.as_ref().ok()?)).filter(|_| !machine.is_wiped())
}

fn keep_system(draft: &mut Draft, machine: &Machine) -> Flow {
    let Some((pool, facts)) = workable(machine) else { return Ok(()) };
    let flow = draft.converge_system(machine, pool);
    // A package or a release that cannot be had must not end the repair of everything else.
    let has_drifted = facts.sections.get(&Section::System).is_some_and(|it| !it.drift.is_empty());
    if has_drifted && matches!(&flow, Err(Halt::Waiting(reason)) if reason.is_failure()) {
        let repair = draft.mend((&machine.name, facts), Section::System, &[]);
        draft.conclude(Some(&machine.name), repair);
    }
    flow
}
