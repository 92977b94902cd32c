//! Load balancer: keepalived and HAProxy on the pools that hold a virtual address, or a provider's own.

mod provided;

use crate::model::*;
use crate::plan::{Draft, Flow, Machine};
use crate::render::{self, Peer};
use crate::wire::{Facts, HostSpec, Section};

pub fn run(draft: &mut Draft) {
    let peers = draft.peers();
    provided::run(draft, &peers);
    let machines = draft.machines_where(|_| true);
    let reachable = machines.iter().filter_map(|it| Some((it, *it.host.as_ref().ok()?)));
    let (running, new): (Vec<_>, Vec<_>) =
        reachable.partition(|(_, facts)| facts.sections.contains_key(&Section::Balancer));

    let is_hosting =
        |it: &Machine| draft.orb.load_balancers.values().any(|balancer| balancer.pool == it.pool);
    let new: Vec<_> = new.into_iter().filter(|(machine, _)| is_hosting(machine)).collect();

    // A leaving machine has already handed over, and its release must find nothing put back.
    for (machine, facts) in running.into_iter().chain(new) {
        if machine.stage != Stage::Leaving {
            let flow = configure(draft, machine, facts, &peers);
            draft.conclude(Some(&machine.name), flow);
        }
    }
}

fn configure(draft: &mut Draft, machine: &Machine, facts: &Facts, peers: &[Peer]) -> Flow {
    let place = peers.binary_search_by(|peer| peer.name.cmp(&machine.name));
    let Some(peer) = place.ok().and_then(|place| peers.get(place)) else { return Ok(()) };
    let interface = facts.addresses.get(&peer.address).map(String::as_str);
    let applied = facts.sections.get(&Section::Balancer);
    let spec =
        render::balancer(draft.orb, peer, interface, peers, applied).map_err(Reason::Unfit)?;

    let is_new = spec != HostSpec::default() && !facts.sections.contains_key(&Section::Balancer);
    if is_new && let Err(halt) = fellows_know(draft, machine) {
        draft.note_lag(Section::Balancer, &machine.name);
        return Err(halt);
    }
    draft.converge((&machine.name, facts), Section::Balancer, &spec.into())
}

/// A keepalived that hears no adverts takes the address, so the others must know it and let it
/// through before it starts.
fn fellows_know(draft: &Draft, machine: &Machine) -> Flow {
    let is_running_fellow = |name: &MachineName, record: &MachineRecord| {
        let sections = draft.world.host(name).map(|host| &host.facts.sections);
        record.pool == machine.pool && sections.is_ok_and(|it| it.contains_key(&Section::Balancer))
    };
    draft.await_section(Section::Balancer, is_running_fellow)?;
    draft.await_section(Section::Firewall, |name, record| {
        *name == machine.name
            || (is_running_fellow(name, record) && !draft.admitting.contains(name))
    })
}
