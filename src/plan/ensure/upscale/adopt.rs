//! Takes in the nodes of a cluster that exists already. While the orb adopts one, no init runs.

use super::init;
use crate::model::*;
use crate::plan::{Draft, Flow, Halt, Machine};
use crate::wire::{Digest, Facts, Membership, Section, Settings, Task};

/// The facts of a host that is a node of the cluster to adopt, and not ours yet.
fn awaiting<'a>(draft: &Draft<'a>, name: &MachineName) -> Option<&'a Facts> {
    let (adoption, host) = (draft.orb.cluster.adopt.as_ref()?, draft.world.host(name).ok()?);
    let kubernetes = &host.facts.kubernetes;
    let is_one = kubernetes.membership == Membership::Foreign
        && kubernetes.ca_hash.as_ref() == Some(&adoption.ca_hash)
        && draft.records.host_keys.get(name) == Some(&host.key);
    is_one.then_some(&host.facts)
}

/// Until the cluster is ours, no other host is claimed: it could take the place of a node.
pub fn is_candidate(draft: &Draft, host: &StaticHost, pool: &Pool) -> Result<bool, Reason> {
    let unfit = |why: String| Err(Reason::Unfit(why));
    let Some(facts) = awaiting(draft, &host.name) else {
        let is_adopting =
            draft.orb.cluster.adopt.is_some() && draft.records.established().is_none();
        return match is_adopting && draft.world.host(&host.name).is_ok() {
            true => unfit("it is no node of the cluster to adopt; add it afterwards".into()),
            false => Ok(false),
        };
    };
    if facts.kubernetes.api_server_manifest.is_some() != (pool.role == Role::ControlPlane) {
        unfit(format!("it has another role in the cluster than pool {}", host.pool))
    } else if !facts.addresses.contains_key(&host.address) {
        unfit(format!("none of its interfaces has the address {}", host.address))
    } else {
        Ok(true)
    }
}

/// Holds for a machine that is to be brought up as usual.
pub fn take_in<'a>(draft: &mut Draft<'a>, machine: &Machine<'a>, pool: &Pool) -> Flow {
    let (Some(adoption), Some(cluster)) = (&draft.orb.cluster.adopt, draft.records.cluster.clone())
    else {
        return Ok(());
    };
    let is_established = cluster.bootstrap.ca_hash().is_some();
    // Or what was edited meanwhile would count as rolled out.
    let is_as_found = adoption.settings == Some(draft.orb.adopted_settings());
    let unknown = || Digest::of("adopted");

    if awaiting(draft, &machine.name).is_some() {
        // A firewall that was made from the records would shut out the nodes that they lack.
        let is_whole = |(name, pool): (&PoolName, &Pool)| draft.tally(name).staying >= pool.nodes;
        // Until then its Node is not seen, so a worker of ours could be removed undrained.
        let may_be_first = machine.is_control_plane() && draft.orb.pools.iter().all(is_whole);
        if !is_established && !may_be_first {
            return Err(Reason::NotEstablished.into());
        }
        let mut setup = draft.setup(pool, cluster.kubernetes);
        if !is_as_found {
            setup.settings =
                Settings { kubelet: unknown(), components: unknown(), etcd: unknown() };
        }
        let (url, ca_hash) = (draft.orb.artifacts.binaries.clone(), adoption.ca_hash.clone());
        return Err(draft.act(Action::run(&machine.name, Task::Adopt { setup, url, ca_hash })));
    }
    let is_adopted = |facts: &&Facts| {
        facts.kubernetes.membership == Membership::Member
            && !facts.sections.contains_key(&Section::Runtime)
    };
    match (machine.host.as_ref().is_ok_and(is_adopted), is_established) {
        (false, true) => Ok(()),
        (true, true) => {
            machine.registered_node()?;
            Err(draft.update(&machine.name, MachineChange::Advance(Stage::Joined)))
        }
        (true, false) if machine.is_control_plane() => {
            let mut cluster = init::with_endpoint(draft, machine.address.ok_or(Halt::InMotion)?)?;
            cluster
                .shared
                .values_mut()
                .filter(|_| !is_as_found)
                .for_each(|it| it.digest = unknown());
            draft.record(Change::DescribeCluster(cluster));
            Err(draft.record(Change::Establish(adoption.ca_hash.clone())))
        }
        (_, false) => {
            machine.address.map(|_| machine.facts()).transpose()?;
            Err(Reason::NotEstablished.into())
        }
    }
}
