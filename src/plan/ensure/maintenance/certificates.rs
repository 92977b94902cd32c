//! Renews certificates early and in turn, and with nothing but SSH once time is short.

use crate::model::*;
use crate::plan::{Draft, Flow, Halt, Machine, Timing};
use crate::wire::{CredentialsRequest, Issuer, Task};

/// Shares of the certificates' lifetime that are left.
const DUE_AT: i64 = 3;
const PRESSING_AT: i64 = 10;
const BOOTSTRAP_SECONDS: u64 = 3600;

pub fn run(draft: &mut Draft) {
    draft.advance(MachineRecord::is_joined_control_plane, renew);
    draft.advance(MachineRecord::is_member, recertify_kubelet);
}

fn expiry(machine: &Machine) -> Option<i64> {
    machine.host.as_ref().ok()?.kubernetes.certificates_expire
}

fn is_down_to(draft: &Draft, expiry: i64, share: i64) -> bool {
    expiry.saturating_sub(draft.now.as_second())
        < draft.orb.certificate_lifetime().as_secs() / share
}

fn renew<'a>(draft: &mut Draft<'a>, machine: &Machine<'a>) -> Flow {
    let under_way = machine.proof().filter(|proof| matches!(proof, Proof::ServingPast { .. }));
    let due = expiry(machine).filter(|expiry| {
        is_down_to(draft, *expiry, DUE_AT)
            || under_way == Some(&Proof::ServingPast { expiry: *expiry })
    });
    let (Some(expiry), Some(pool), Some(cluster)) =
        (due, machine.spec, draft.records.established())
    else {
        return under_way.map_or(Ok(()), |proof| Err(Reason::Proof(proof.clone()).into()));
    };
    let plane = draft.control_plane(machine, pool, cluster.kubernetes)?;

    // Neither git nor the API, which may be down for this very cause, can be waited for any longer.
    let is_pressing = is_down_to(draft, expiry, PRESSING_AT);
    if is_pressing || draft.snapshot.pushes_fail {
        await_unrecorded_turn(draft, machine, is_pressing)?;
    } else if machine.disruption.is_some() && under_way.is_none() {
        return Ok(());
    } else {
        draft.disrupt(machine, Proof::ServingPast { expiry }, Timing::Now)?;
        draft.prepare_restart(machine)?;
    }
    Err(draft.act(Action::run(&machine.name, Task::RenewCertificates { plane })))
}

/// etcd keeps running through a renewal, so only the other API servers need care.
fn await_unrecorded_turn(draft: &Draft, machine: &Machine, is_pressing: bool) -> Flow {
    for other in draft
        .machines_where(MachineRecord::is_joined_control_plane)
        .iter()
        .filter(|it| it.name != machine.name)
    {
        if other.busy {
            return Err(Halt::InMotion);
        }
        if !is_pressing && draft.world.serving(&other.name).is_none() {
            return Err(Reason::ControlPlaneTurn(other.name.clone()).into());
        }
    }
    Ok(())
}

/// A kubelet renews its own certificate, but cannot once that has expired.
fn recertify_kubelet(draft: &mut Draft, machine: &Machine) -> Flow {
    let expiry =
        machine.host.as_ref().ok().and_then(|it| it.kubernetes.kubelet_certificate_expires);
    if expiry.is_none_or(|expiry| expiry > draft.now.as_second()) || machine.is_wiped() {
        return Ok(());
    }
    machine.node_if_any()?;
    let (Some(sponsor), Some(cluster)) = (draft.sponsor(), draft.records.established()) else {
        return Ok(());
    };
    let request = CredentialsRequest {
        issuer: Issuer::Nodes,
        user: format!("system:node:{}", machine.name),
        seconds: BOOTSTRAP_SECONDS,
        address: sponsor.address.ok_or(Halt::InMotion)?,
        endpoint: cluster.endpoint.clone().unwrap_or_default(),
        cluster_name: cluster.name.to_string(),
    };
    let action = HostAction::BootstrapKubelet { sponsor: sponsor.name.clone(), request };
    Err(draft.act(Action::Host(machine.name.clone(), action)))
}
