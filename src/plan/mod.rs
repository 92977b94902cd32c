//! The planner: from a snapshot to record changes, actions and waits. No I/O, clock or randomness.

mod admission;
mod decor;
mod disruption;
mod draft;
mod drain;
mod ensure;
mod estate;
mod fitness;
#[cfg(test)]
#[path = "../../tests/gates/mod.rs"]
mod gates;
mod health;
mod intake;
mod machine;
mod paths;
mod prepare;
mod proof;
mod quorum;
mod releases;
mod requests;
mod restore;
mod retire;
mod roster;
mod safety;
mod schedule;
mod sections;
mod succession;
mod tally;
mod work;

use jiff::Timestamp;

pub use admission::admit;
use draft::{Draft, Flow, Halt};
use machine::Machine;
pub use proof::ends_of_probation;
use schedule::Timing;
use sections::{Nameless, Wanted};
use work::Work;

use crate::model::*;

pub struct Snapshot<'a> {
    pub orb: &'a Orb,
    pub goal: Goal,
    /// By `orbkeeper pause`.
    pub is_paused: bool,
    /// By `orbkeeper etcd restore`.
    pub restore: Option<&'a RestoreOrder>,
    /// Confirmed on the remote: the only licence to act.
    pub pushed: Option<&'a Records>,
    /// On their way there. The remote may hold them already.
    pub in_flight: Option<&'a Records>,
    /// Pushed plus queued: what counts and names come from.
    pub intended: &'a Records,
    pub pushes_fail: bool,
    pub world: &'a Observations,
    pub ages: &'a Ages,
    pub attempts: &'a Attempts,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    pub actions: Vec<Action>,
    /// The step that chose each of the actions.
    pub steps: Vec<Step>,
    pub waits: Vec<Wait>,
    /// Work is starting, running, or a push or a read away from starting.
    pub in_motion: bool,
}

type Ensure = fn(&mut Draft);

/// The order decides who gets a machine and the budget first. It is no barrier.
const ENSURE: [(Step, Ensure); 7] = [
    (Step::Firewall, ensure::firewall::run),
    (Step::LoadBalancer, ensure::load_balancer::run),
    (Step::ScaleDown, ensure::scale_down::run),
    (Step::Maintenance, ensure::maintenance::run),
    (Step::Upscale, ensure::upscale::run),
    (Step::Software, ensure::software::run),
    (Step::Plugins, ensure::plugins::run),
];

/// While etcd is restored, nothing is done that rests on what the cluster said before.
const RESTORE: [(Step, Ensure); 4] = [
    (Step::Firewall, ensure::firewall::run),
    (Step::LoadBalancer, ensure::load_balancer::run),
    (Step::ScaleDown, restore::stop_control_planes),
    (Step::Upscale, ensure::upscale::run_for_restore),
];

pub fn plan(snapshot: &Snapshot, now: Timestamp) -> Plan {
    let mut draft = Draft::new(snapshot, now);
    draft.run(Step::Intake, intake::run);
    draft.run(Step::Intake, restore::call_off_if_lapsed);
    draft.run(Step::Intake, requests::run);

    if draft.records.newer_serial_seen.is_some() {
        // Even the firewall would do harm: it would shut out the machines these records lack.
        draft.wait(None, Reason::RecordsBehind);
    } else if snapshot.goal == Goal::Destroy || draft.records.destroying {
        draft.run(Step::ScaleDown, retire::destroy_cluster);
    } else {
        if snapshot.is_paused {
            draft.wait(None, Reason::PausedOnBastion);
        } else if !snapshot.orb.paused {
            draft.run(Step::Intake, restore::take_order);
            let steps = if draft.records.restore().is_some() { &RESTORE[..] } else { &ENSURE };
            for &(step, ensure) in steps {
                draft.run(step, ensure);
            }
        }
        draft.run(Step::Maintenance, health::run);
        draft.note_convergence();
    }
    draft.finish()
}
