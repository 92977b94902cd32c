//! Scale-down: marks the machines that are to go, and takes every marked one down one path.

mod lapse;
mod repair;
mod roll;
mod shrink;

use crate::model::*;
use crate::plan::{Draft, Flow, Halt, Machine, Timing, Work};
use crate::wire::Section;

pub fn run(draft: &mut Draft) {
    roll::discard_outdated_newcomers(draft);
    lapse::run(draft);
    repair::run(draft);
    let flow = shrink::run(draft);
    draft.conclude(None, flow);
    roll::run(draft);
    draft.advance(|record| record.removal.is_some(), remove);
    delete_leftover_nodes(draft);
    draft.clear_estates();
}

fn remove<'a>(draft: &mut Draft<'a>, machine: &Machine<'a>) -> Flow {
    // The founder can be marked before it counts as joined, and others can only join through it.
    if machine.stage == Stage::Named
        && machine.member(draft)?.is_some_and(|(etcd, _)| etcd.members.len() == 1)
    {
        return Err(draft.update(&machine.name, MachineChange::Advance(Stage::Joined)));
    }
    if machine.stage != Stage::Leaving {
        // A join may have gone through without being recorded yet.
        if machine.node_if_any()?.is_some() || machine.stage == Stage::Joined {
            evacuate(draft, machine)?;
        }
        return Err(draft.update(&machine.name, MachineChange::Advance(Stage::Leaving)));
    }
    draft.leave_etcd(machine)?;
    draft.retire(machine)
}

fn evacuate<'a>(draft: &mut Draft<'a>, machine: &Machine<'a>) -> Flow {
    let is_blue = machine.is_rolled()
        && machine.removal != Some(RemovalCause::Rebuild)
        && machine.spec.is_some_and(Pool::rolls_blue_green);
    let is_wanted = !machine.is_going() && is_of_use(draft, machine)?;
    if is_wanted {
        await_substitute(draft, machine, is_blue)?;
    }
    let has_begun = is_blue && draft.tally(&machine.pool).rolled_going > 0;
    let timing = match is_wanted && !has_begun && !machine.is_lost() {
        true => draft.timing_of(machine, Errand::Replace),
        false => Timing::Now,
    };
    draft.disrupt(machine, Proof::Gone, timing)?;
    if machine.is_ready() || !is_known_dead(draft, machine) {
        draft.cordon(machine)?;
        // Each pod is to move only once, so no old machine may take it.
        if is_blue && machine.is_ready() && draft.tally(&machine.pool).rolled_uncordoned > 0 {
            return Err(Halt::InMotion);
        }
        draft.drain(machine)?;
    }
    draft.await_section(Section::Balancer, |_, _| true)
}

/// A machine that is of no use needs no substitute, and may be in the way of one.
fn is_of_use<'a>(draft: &Draft<'a>, machine: &Machine<'a>) -> Flow<bool> {
    if !machine.is_rolled() || !machine.has_arrived() {
        return Ok(machine.is_ready());
    }
    // No control plane joins beside a dead voter, nor during a hop that this one cannot take.
    let facts = machine.host.as_ref().ok().filter(|_| machine.disruption.is_none());
    let has_dead_member = machine.member(draft)?.is_some_and(|(_, member)| !member.healthy)
        && draft.world.serving(&machine.name).is_none();
    let is_hopping =
        draft.records.established().is_some_and(|it| it.upgrade.is_some_and(|it| it.proven));
    let is_in_the_way =
        facts.is_some_and(|it| has_dead_member || (is_hopping && it.kubernetes.rollback.is_some()));
    let is_dead = !machine.is_ready() && is_known_dead(draft, machine);
    Ok(!(is_in_the_way || is_dead || repair::is_down_by_itself(draft, machine)))
}

/// Evicting from a dead machine gains nothing, and a disruption budget could block it for ever.
fn is_known_dead(draft: &Draft, machine: &Machine) -> bool {
    let is_off = |instance: Option<&Instance>| instance.is_none_or(|it| it.power != Power::On);
    machine.removal == Some(RemovalCause::Forgotten)
        || machine.is_wiped()
        || (!machine.is_static() && draft.instance(machine).is_ok_and(is_off))
}

/// A healthy machine stays until its pool is whole without it, or nothing more can arrive.
fn await_substitute(draft: &Draft, machine: &Machine, is_blue: bool) -> Flow {
    if let Some(pool) = machine.spec.filter(|_| machine.is_rolled()) {
        let tally = draft.tally(&machine.pool);
        if is_blue && tally.first_due(Work::Kubelet).is_some() {
            return Err(Reason::Substitute(machine.pool.clone()).into());
        }
        if pool.surge() == 0 || (!is_blue && tally.in_service > pool.nodes) {
            return Ok(());
        }
    }
    // Control planes stand in for each other, and so do all workers for a pool that is gone.
    let stands_in = |name: &PoolName, pool: &Pool| match machine.spec {
        Some(_) if !machine.is_control_plane() => *name == machine.pool,
        _ => pool.role == machine.role,
    };
    for (name, pool) in draft.orb.pools.iter().filter(|(name, pool)| stands_in(name, pool)) {
        // A host that was renamed is its own substitute, and has to leave before it can arrive.
        let is_free = |host: &StaticHost| {
            draft.records.machines.values().all(|record| record.address != Some(host.address))
        };
        let can_grow =
            || pool.machine.is_some() || draft.orb.spares(name, &draft.records).any(is_free);
        let tally = draft.tally(name);
        if tally.staying_ready < tally.staying || (tally.staying < pool.nodes && can_grow()) {
            return Err(Reason::Substitute(name.clone()).into());
        }
    }
    Ok(())
}

/// A machine that was given up may register again. While it is Ready, it is only reported.
fn delete_leftover_nodes(draft: &mut Draft) {
    let Ok(cluster) = &draft.world.cluster else { return };
    for (name, node) in &cluster.nodes {
        let records = &draft.records;
        let was_ours = node.our_decor != Decor::default() || records.quarantined.contains(name);
        let may_exist = || {
            draft
                .world
                .estates
                .values()
                .any(|it| it.as_ref().ok().is_none_or(|it| it.machines.contains_key(name)))
        };
        if !records.machines.contains_key(name) && was_ours && !node.ready && !may_exist() {
            let halt = draft.act(Action::Node(name.clone(), NodeAction::Delete));
            draft.conclude(Some(name), Err(halt));
        }
    }
}
