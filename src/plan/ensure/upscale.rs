//! Upscale: names the missing machines, and owns each until it has joined.

mod adopt;
mod enlist;
mod init;
mod join;
mod restore;

use crate::model::*;
use crate::plan::{Draft, Flow, Halt, Machine, decor};
use crate::render::kubeadm::Newcomer;
use crate::wire::{Facts, Membership, Section, Setup};

pub fn run(draft: &mut Draft) {
    grow(draft, |_| true);
}

pub fn run_for_restore(draft: &mut Draft) {
    grow(draft, |role| role == Role::ControlPlane);
}

fn grow(draft: &mut Draft, wanted: fn(Role) -> bool) {
    for (name, pool) in draft.orb.pools.iter().filter(|(_, pool)| wanted(pool.role)) {
        let flow = enlist::fill(draft, name, pool);
        draft.conclude(None, flow);
    }
    let is_new = |record: &MachineRecord| matches!(record.stage, Stage::Named | Stage::Joining);
    draft.advance(|it| wanted(it.role) && is_new(it) && it.removal.is_none(), bring_up);
}

/// A machine that exists, answers and has its software.
struct Prepared<'m, 'a> {
    machine: &'m Machine<'a>,
    facts: &'a Facts,
    node: Newcomer<'m>,
    cluster: ClusterRecord,
    setup: Setup,
}

fn bring_up<'a>(draft: &mut Draft<'a>, machine: &Machine<'a>) -> Flow {
    let (Some(pool), Some(cluster)) = (machine.spec, draft.records.cluster.clone()) else {
        return Ok(());
    };
    adopt::take_in(draft, machine, pool)?;
    create(draft, machine, pool)?;
    let (facts, address) = (machine.facts()?, machine.address.ok_or(Halt::InMotion)?);
    if draft.orb.cluster.network.is_dual_stack() && machine.ipv6.is_none() {
        let why = format!("dual stack needs an IPv6 address on the interface that has {address}");
        return Err(Reason::Unfit(why).into());
    }
    draft.await_section_on(Section::Outbound, &machine.name)?;
    // A provider may hand out the address of one that has vanished, and etcd knows both by that.
    if machine.is_control_plane()
        && let Some((other, _)) = (draft.records.machines.iter())
            .find(|(name, it)| it.address == Some(address) && **name != machine.name)
    {
        return Err(Reason::ControlPlaneTurn(other.clone()).into());
    }
    draft.converge_system(machine, pool)?;
    let runtime = draft.goals.get(&machine.pool).ok_or(Halt::InMotion)?.runtime.clone();
    let applied = facts.sections.get(&Section::Runtime).and_then(|it| it.digest.as_ref());
    // Once it is a member, a new runtime is a disruption like any other, and not ours to start.
    if facts.kubernetes.membership != Membership::Member
        || applied.is_none_or(|it| it == runtime.digest())
    {
        draft.converge((&machine.name, facts), Section::Runtime, &runtime)?;
    }
    draft.stage(machine, pool, cluster.kubernetes)?;

    let decor = decor::wanted(draft.orb, pool, machine);
    let node = machine.as_newcomer(address, &decor);
    let setup = draft.setup(pool, cluster.kubernetes);
    let prepared = Prepared { machine, facts, node, cluster, setup };
    if let Some(restore) = &prepared.cluster.restore {
        return restore::run(draft, &prepared, restore);
    }
    match &prepared.cluster.bootstrap {
        Bootstrap::Established { ca_hash } => join::run(draft, &prepared, ca_hash),
        Bootstrap::Pending if machine.is_control_plane() => init::volunteer(draft, &prepared),
        Bootstrap::Initializing { machine: first } if *first == machine.name => {
            init::run(draft, &prepared)
        }
        Bootstrap::Pending | Bootstrap::Initializing { .. } => Err(Reason::NotEstablished.into()),
    }
}

fn create(draft: &mut Draft, machine: &Machine, pool: &Pool) -> Flow {
    // A machine that once had an address is never created again: its name is spent.
    let Some(template) = pool.machine.as_ref().filter(|_| machine.address.is_none()) else {
        return Ok(());
    };
    draft.instance(machine)?;
    // A sweep would take the first parts of a new machine for remnants.
    if draft.is_busy(&Subject::Provider(machine.provider.clone())) {
        return Err(Halt::InMotion);
    }
    let MachineTemplate { image, size, zones, user_data } = template.clone();
    let (pool, zone) = (machine.pool.clone(), machine.zone.clone());
    let create = InstanceAction::Create(MachineOrder { pool, image, size, zone, zones, user_data });
    Err(draft.act(Action::Instance(machine.name.clone(), machine.provider.clone(), create)))
}

/// The machine's own firewall is up, and the API's side lets it in. An unreachable host is no
/// obstacle.
fn await_admission(draft: &Draft, machine: &Machine) -> Flow {
    let balancer = draft.orb.endpoint_balancer();
    let fronts_api = |record: &MachineRecord| balancer.is_some_and(|it| it.pool == record.pool);
    let has_balancer = |name: &MachineName| {
        draft
            .world
            .host(name)
            .is_ok_and(|host| host.facts.sections.contains_key(&Section::Balancer))
    };
    let holds_endpoint = |it: &Machine| fronts_api(it) && has_balancer(&it.name);
    let servers = draft.api_side().filter(|it| it.is_joined_control_plane() || holds_endpoint(it));
    draft.await_section_on(Section::Firewall, &machine.name)?;
    for server in servers.clone().filter(|it| !draft.admitting.contains(&it.name)) {
        draft.await_section_on(Section::Firewall, &server.name)?;
    }
    for server in servers {
        draft.await_section_on(Section::Balancer, &server.name)?;
    }
    match balancer.is_none() || draft.api_side().any(holds_endpoint) {
        true => Ok(()),
        false => Err(Reason::NoEndpointYet.into()),
    }
}

/// While a failed attempt is cleared away, its cause is what people need to read.
fn keep_failure_on_show(draft: &mut Draft, attempt: &Action) {
    if let Some(failure) = draft.snapshot.attempts.failure_of(attempt) {
        draft.wait(attempt.machine(), Reason::of(attempt, failure));
    }
}
