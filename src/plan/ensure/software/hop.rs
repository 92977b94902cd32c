//! A hop: every API server moves to the new release, one at a time, before any kubelet does.

use super::control_plane;
use super::shared::{self, configured};
use crate::model::*;
use crate::plan::{Draft, Flow, Halt, Machine, Timing, releases};
use crate::wire::{KubeVersion, Task};

pub fn run(draft: &mut Draft, cluster: &ClusterRecord) -> Flow {
    let (wanted, running) = (draft.orb.cluster.kubernetes, cluster.kubernetes);
    let path = releases::path(&draft.orb.cluster, running);
    match (cluster.upgrade, path.first()) {
        (Some(hop), next) => {
            if next != Some(&hop.to) && !hop.proven {
                abandon_if_untouched(draft, running, hop.to)?;
            }
            carry_on(draft, hop)
        }
        (None, Some(&next)) => {
            prepare(draft, &path)?;
            begin(draft, next)
        }
        (None, None) if wanted == running => Ok(()),
        (None, None) => Err(Reason::NoWayBack { wanted, running }.into()),
    }
}

fn wait_for(machine: &Machine, version: KubeVersion) -> Halt {
    Reason::NotPreparedFor(version, machine.name.clone()).into()
}

/// Whatever would stop the upgrade on its way is found here, while nothing is recorded or cordoned.
fn prepare(draft: &mut Draft, path: &[KubeVersion]) -> Flow {
    let wanted = draft.orb.cluster.kubernetes;
    let mut outcome = Ok(());
    for machine in draft.machines_where(MachineRecord::is_member) {
        let takes_part = machine.host.is_ok()
            && machine.removal.is_none()
            && draft.unless_paused(&machine.pool).is_ok();
        if takes_part || machine.is_control_plane() {
            let flow = prepare_machine(draft, &machine, path);
            if flow.is_err() && outcome.is_ok() {
                outcome = Err(wait_for(&machine, wanted));
            }
            draft.conclude(Some(&machine.name), flow);
        }
    }
    outcome
}

fn prepare_machine<'a>(draft: &mut Draft<'a>, machine: &Machine<'a>, path: &[KubeVersion]) -> Flow {
    let wanted = draft.orb.cluster.kubernetes;
    let moves = |pool: &&Pool| draft.kubelet_of(pool) != Some(pool.kubelet_under(wanted));
    let Some(pool) = machine.spec.filter(moves) else { return Ok(()) };
    draft.is_fit_for(machine, wanted)?;
    let mut etcds = Vec::new();
    for version in path {
        etcds.extend(draft.stage(machine, pool, *version)?.etcd);
    }
    if machine.is_control_plane() {
        releases::check_etcd(draft.etcd()?.oldest_version.into_iter().chain(etcds))?;
    }
    Ok(())
}

fn begin(draft: &mut Draft, to: KubeVersion) -> Flow {
    for machine in
        draft.machines_where(|it| it.stage != Stage::Leaving || it.role == Role::ControlPlane)
    {
        if holds_up(draft, &machine, to)? {
            return Err(wait_for(&machine, to));
        }
        if machine.is_control_plane() {
            draft.may_begin_disruption(&machine.pool)?;
        }
    }
    draft.await_shared_settings()?;
    draft.await_window()?;
    Err(draft.record(Change::Upgrade(HopChange::Begin(to))))
}

fn holds_up<'a>(draft: &Draft<'a>, machine: &Machine<'a>, to: KubeVersion) -> Flow<bool> {
    let kubelet = machine.node_if_any()?.and_then(|node| node.kubelet);
    let is_behind = draft.runs_another_kubelet(machine);
    // No machine joins during a hop, so the control plane has to be whole and well before it.
    if machine.is_control_plane() {
        let is_settled = machine.is_in_service() && machine.removal.is_none();
        return Ok(is_behind || !is_settled || machine.plays_its_role(draft).is_err());
    }
    if machine.stage != Stage::Joined {
        return Ok(machine.busy);
    }
    let can_follow = machine.host.is_ok() && draft.unless_paused(&machine.pool).is_ok();
    Ok(matches!(machine.proof(), Some(Proof::ReadyAt { .. }))
        || (is_behind && can_follow)
        || kubelet.is_some_and(|kubelet| kubelet.is_too_far_behind(to)))
}

/// A failed upgrade is rolled back on the host, after which the hop can simply be dropped.
fn abandon_if_untouched(draft: &mut Draft, running: KubeVersion, to: KubeVersion) -> Flow {
    let proof = Proof::ServingAt { version: to };
    for machine in draft.machines_where(|record| record.proof() == Some(&proof)) {
        let kubernetes = &machine.facts()?.kubernetes;
        let is_as_before =
            kubernetes.api_server_manifest == Some(running) && kubernetes.configured != Some(to);
        if machine.busy || !is_as_before {
            return Ok(());
        }
        draft.update(&machine.name, MachineChange::CallOff);
    }
    // kubeadm may have written the new release into the cluster's settings.
    shared::decide(draft, SharedKind::Settings);
    Err(draft.record(Change::Upgrade(HopChange::Abandon(to))))
}

fn carry_on(draft: &mut Draft, hop: Hop) -> Flow {
    // kubeadm leaves the add-ons to the last control plane's upgrade, which may never come.
    let loses_one =
        draft.records.machines.values().any(|it| it.role == Role::ControlPlane && it.is_going());
    if loses_one && !shared::is_pending(draft, SharedKind::Addons) {
        shared::decide(draft, SharedKind::Addons);
    }
    let is_done =
        |machine: &Machine| machine.disruption.is_none() && configured(machine) == Some(hop.to);
    if draft.machines_where(MachineRecord::is_joined_control_plane).iter().all(|it| is_done(it)) {
        return Err(draft.record(Change::Upgrade(HopChange::Finish(hop.to))));
    }
    control_plane::unless_rolled_back(draft)?;
    draft.advance(MachineRecord::is_joined_control_plane, |draft, machine| {
        match is_done(machine) {
            true => Ok(()),
            false => upgrade_api_server(draft, machine, hop),
        }
    });
    Ok(())
}

fn upgrade_api_server<'a>(draft: &mut Draft<'a>, machine: &Machine<'a>, hop: Hop) -> Flow {
    let (version, first) = (hop.to, !hop.proven);
    let proof = Proof::ServingAt { version };
    let Some(pool) = machine.spec.filter(|_| machine.proof().is_none_or(|it| *it == proof)) else {
        return Ok(());
    };
    if configured(machine) == Some(version) {
        return Err(Reason::Proof(proof).into());
    }
    draft.await_shared_settings()?;
    draft.stage(machine, pool, version)?;
    // API servers of two releases should not stay side by side until the next window.
    draft.disrupt(machine, proof, Timing::Now)?;
    if first {
        draft.snapshot_etcd(machine)?;
    }
    draft.prepare_restart(machine)?;
    let (setup, plane) = (draft.setup(pool, version), draft.control_plane(machine, pool, version)?);
    Err(draft.act(Action::run(&machine.name, Task::UpgradeControlPlane { setup, plane, first })))
}
