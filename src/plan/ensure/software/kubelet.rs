//! Kubelets follow the API servers and their settings: control planes first, each one drained.

use crate::model::*;
use crate::plan::{Draft, Flow, Machine, Timing, Work};
use crate::wire::{KubeVersion, Task};

pub fn update<'a>(draft: &mut Draft<'a>, machine: &Machine<'a>, servers: KubeVersion) -> Flow {
    let Some(pool) = machine.spec.filter(|_| draft.is_up_for(machine, Work::Kubelet)) else {
        return Ok(());
    };
    let Some(goal) = draft.goals.get(&machine.pool) else { return Ok(()) };
    let (version, settings) = (pool.kubelet_under(servers), goal.settings.kubelet.clone());
    let applied = &machine.facts()?.kubernetes;
    let is_installed =
        applied.kubelet == Some(version) && applied.settings.kubelet.as_ref() == Some(&settings);
    let upgrade = match machine.proof() {
        // Once the release may run, seeing it proves nothing of a restart for newer settings.
        Some(Proof::ReadyAt { version: earlier, settings: former, upgrade })
            if *earlier == version =>
        {
            let is_to_come =
                applied.kubelet != Some(version) && draft.runs_another_kubelet(machine);
            *upgrade && (*former == settings || is_to_come)
        }
        _ => draft.runs_another_kubelet(machine),
    };
    let proof = Proof::ReadyAt { version, settings, upgrade };
    draft.follow_new_aim(machine, &proof)?;

    let runs_the_old_one =
        || draft.runs_another_kubelet(machine) && machine.is_ready() && draft.has_settled(machine);
    if machine.disruption.is_some() && is_installed && !runs_the_old_one() {
        return Err(Reason::Proof(proof).into());
    }
    draft.await_shared_settings()?;
    draft.stage(machine, pool, servers)?;
    if machine.disruption.is_none() {
        if draft.runs_another_kubelet(machine) {
            draft.is_fit_for(machine, servers)?;
        }
        await_control_planes(draft, machine)?;
    }
    draft.disrupt(machine, proof, Timing::Scheduled)?;
    draft.drain(machine)?;
    // A new kubelet recreates the static pods, and botches it while its own API server is down.
    // But if settings that never came up have taken that down, nothing else can bring it back.
    if upgrade || applied.settings.kubelet.is_some() {
        machine.plays_its_role(draft)?;
    }
    draft.prepare_restart(machine)?;
    let setup = draft.setup(pool, servers);
    Err(draft.act(Action::run(&machine.name, Task::UpgradeKubelet { setup })))
}

/// A kube-proxy whose watch was just cut would go on sending requests to evicted pods.
fn await_control_planes(draft: &Draft, machine: &Machine) -> Flow {
    if machine.is_control_plane() {
        return Ok(());
    }
    for (name, _) in draft.orb.pools.iter().filter(|(_, pool)| pool.role == Role::ControlPlane) {
        let tally = draft.tally(name);
        if let Some(first) = tally.first_due(Work::ControlPlane).or(tally.first_due(Work::Kubelet))
        {
            return Err(Reason::PoolsFirst(name.clone(), first.clone()).into());
        }
    }
    Ok(())
}
