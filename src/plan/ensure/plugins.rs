//! Plugins: the `routed` pod network, and the objects that the orb puts in the cluster.

mod objects;

use ipnet::IpNet;

use crate::model::*;
use crate::plan::{Draft, Flow, Machine};
use crate::render::PodNetwork;
use crate::wire::{HostSpec, Route, Section};

pub fn run(draft: &mut Draft) {
    // Without a reading, routes would be built on a partial list. Health reports the cause.
    let (Some(_), Ok(cluster)) = (draft.records.established(), &draft.world.cluster) else {
        return;
    };

    let routes: Vec<_> = draft.machines().flat_map(routes_to).collect();
    let is_routed = draft.orb.cluster.network.plugin == NetworkPlugin::Routed;
    let network = is_routed.then(|| PodNetwork::new(draft.orb, &routes));
    draft.advance(
        |record| record.stage == Stage::Joined,
        |draft, machine| connect_pods(draft, machine, network.as_ref()),
    );

    objects::run(draft, cluster);
}

/// One for each address family, or none until its Node has been given its pod ranges.
fn routes_to(machine: &Machine) -> Vec<Route> {
    let Seen::Present(node) = machine.node else { return Vec::new() };
    let route = |&to: &IpNet| {
        let via = if to.addr().is_ipv4() { machine.address? } else { machine.ipv6?.into() };
        Some(Route { to, via })
    };
    node.pod_cidrs.iter().filter_map(route).collect()
}

fn connect_pods(draft: &mut Draft, machine: &Machine, network: Option<&PodNetwork>) -> Flow {
    let Ok(facts) = machine.host else { return Ok(()) };
    let (host, section) = ((&machine.name, facts), Section::PodNetwork);
    let (own, applied) = (routes_to(machine), facts.sections.get(&section));
    match network {
        None => draft.converge(host, section, &HostSpec::default().into()),
        // Its Node stays NotReady until it is given a pod CIDR, and is reported as that.
        Some(_) if own.is_empty() => Ok(()),
        Some(network) if applied.is_some_and(|it| network.is_on(&own, it)) => Ok(()),
        Some(network) => Err(draft.apply(&machine.name, section, network.on(&own))),
    }
}
