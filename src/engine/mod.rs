//! The loop's state, with one owner and no locks: events in, effects out. No I/O.

mod balancers;
mod drift;
mod ledger;
mod message;
mod plugins;
mod report;
mod sight;
pub mod targets;
mod tracker;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use ledger::Ledger;
use sight::Sight;
pub use sight::{Sighting, Ticket};
use tracker::Tracker;

use crate::model::*;
use crate::plan::{self, Plan, Snapshot};
use crate::wire::Claim;

/// The newest commit that changed the orb, with the orb or what is wrong with it.
#[derive(Clone, Debug)]
pub struct Revision {
    pub commit: CommitId,
    pub orb: Result<Arc<Orb>, String>,
}

#[derive(Debug)]
pub enum Event {
    Revision(Revision),
    Read(Ticket, Sighting),
    Finished(Subject, Result<(), String>),
    Pushed,
    PushFailed,
    /// The remote's `current.yml` is not what we last pushed.
    Overwritten,
    /// Whether `orbkeeper pause` is in force.
    Pause(bool),
    Restore(Option<RestoreOrder>),
}

#[derive(Debug)]
pub enum Effect {
    /// Read the source now, and again whenever it changes, quoting the ticket.
    Watch(Source, Watched, Ticket),
    Unwatch(Source),
    Start(Assignment),
    /// For people alone, so a failure is of no consequence.
    Announce(ClusterTarget, Vec<Announcement>),
    Publish {
        current: Box<Current>,
        message: String,
    },
}

#[derive(Debug)]
pub struct Assignment {
    pub action: Action,
    pub targets: Arc<Targets>,
    /// For the action's machine, if it has one.
    pub claim: Option<Claim>,
    /// The secrets whose marks the action may hold.
    pub secrets: Vec<Sealed>,
}

/// Where the engine picks up.
pub struct Start {
    pub goal: Goal,
    pub current: Current,
    /// Whether `current` was ever confirmed on the remote.
    pub was_pushed: bool,
    /// The orb of the accepted revision, if it can still be read.
    pub orb: Option<Arc<Orb>>,
}

pub struct Engine {
    goal: Goal,
    is_paused: bool,
    restore: Option<RestoreOrder>,
    orb: Option<Arc<Orb>>,
    head: Option<Revision>,
    ledger: Ledger,
    sight: Sight,
    tracker: Tracker,
    report: Report,
    /// Every source has answered once. Before that, a plan would only report doubts.
    warm: bool,
    /// Until then, or until there is news, another plan would be the same as the last.
    plan_holds_until: Timestamp,
}

/// One step's changes can give an earlier step work. More rounds than this wait for the next event.
const MOST_ROUNDS: usize = 8;
/// How late a plan may notice that time alone has changed something that `next_due` omits.
const LONGEST_HOLD: Duration = Duration::from_secs(20);

impl Engine {
    pub fn new(Start { goal, current, was_pushed, orb }: Start) -> Self {
        Self {
            goal,
            is_paused: false,
            restore: None,
            orb,
            head: None,
            report: current.report.clone(),
            ledger: Ledger::new(current, was_pushed),
            sight: Sight::default(),
            tracker: Tracker::default(),
            warm: false,
            plan_holds_until: Timestamp::MIN,
        }
    }

    pub fn absorb(&mut self, event: Event, now: Timestamp) {
        let mut is_news = true;
        match event {
            Event::Revision(revision) => {
                is_news = self.head.as_ref().is_none_or(|head| {
                    head.commit != revision.commit
                        || head.orb.as_ref().err() != revision.orb.as_ref().err()
                });
                self.head = Some(revision);
            }
            Event::Read(ticket, sighting) => is_news = self.sight.absorb(ticket, sighting, now),
            Event::Finished(subject, outcome) => {
                let succeeded = outcome.is_ok();
                let ticket = self.sight.next_ticket();
                if let Some((action, drift)) = self.tracker.finish(&subject, outcome, ticket, now) {
                    self.sight.refresh(action.touches());
                    if succeeded && self.is_worth_a_note(&action) {
                        self.note_work(&action, drift);
                    }
                }
            }
            Event::Pushed => self.ledger.confirm(),
            Event::PushFailed => self.ledger.fail(now),
            Event::Overwritten => self.ledger.doubt(),
            Event::Restore(order) => {
                is_news = std::mem::replace(&mut self.restore, order) != self.restore
            }
            Event::Pause(is_paused) => {
                is_news = std::mem::replace(&mut self.is_paused, is_paused) != is_paused
            }
        }
        if is_news {
            self.plan_holds_until = Timestamp::MIN;
        }
    }

    pub fn decide(&mut self, now: Timestamp) -> Vec<Effect> {
        let mut effects = Vec::new();
        let Some(head) = self.head.clone() else { return effects };
        if now >= self.plan_holds_until {
            self.weigh(head);
            self.tracker.settle(&self.sight, now);
            if let Some(orb) = self.orb.clone() {
                self.retarget(&orb, &mut effects);
                self.warm |= self.sight.has_heard_from_all();
                if !self.warm {
                    return effects;
                }
                let plan = self.plan_to_rest(&orb, now, &mut effects);
                let (records, world) = (self.ledger.intended(), self.sight.world());
                self.report = report::of_plan(&orb, records, world, &plan, &self.report, now);
                if plan.changes.is_empty() {
                    self.plan_holds_until = self.next_due(now);
                }
            } else {
                self.report = report::without_orb(self.ledger.intended(), &self.report, now);
            }
        }
        effects.extend(self.ledger.publish(&self.report, now));
        let announcements = self.ledger.take_announcements();
        if !announcements.is_empty() {
            let cluster = self.sight.targets().cluster.clone();
            effects.extend(cluster.map(|cluster| Effect::Announce(cluster, announcements)));
        }
        effects
    }

    fn next_due(&self, now: Timestamp) -> Timestamp {
        let retries = self.tracker.attempts().failures.values().map(|failure| failure.retry_at);
        let deadlines = self.report.waits.iter().map(|wait| wait.deadline);
        let probations = plan::ends_of_probation(self.sight.ages());
        let ahead = retries.chain(deadlines).chain(probations).filter(|time| *time > now);
        ahead.fold(tracker::later(now, LONGEST_HOLD), Timestamp::min)
    }

    /// What the remote holds, if the engine has nothing newer to say.
    pub fn settled(&self) -> Option<&Current> {
        let has_planned = self.warm || (self.head.is_some() && self.orb.is_none());
        self.ledger.settled().filter(|it| has_planned && it.report.status == self.report.status)
    }

    /// Nothing will change until an event comes, so no timer is needed.
    pub fn is_at_rest(&self) -> bool {
        self.report.status == Status::Converged && self.ledger.is_quiet(&self.report)
    }

    /// Puts the head in force, or records why not.
    fn weigh(&mut self, Revision { commit, orb }: Revision) {
        let records = self.ledger.intended();
        let was_accepted = records.revision.accepted.as_ref() == Some(&commit);
        let verdict = orb.and_then(|orb| match was_accepted {
            true => Ok(orb),
            false => plan::admit(&orb, records).map(|()| orb),
        });
        match verdict {
            Ok(orb) => {
                if !was_accepted || records.revision.rejected.is_some() {
                    self.ledger
                        .apply(&Change::Accept { commit, state_branch: orb.state.branch.clone() });
                    self.tracker.hasten_retries();
                }
                self.orb = Some(orb);
            }
            Err(reason) => {
                let rejection = Rejection { commit, reason };
                if records.revision.rejected.as_ref() != Some(&rejection) {
                    self.ledger.apply(&Change::Reject(rejection));
                }
            }
        }
    }

    fn plan_to_rest(&mut self, orb: &Orb, now: Timestamp, effects: &mut Vec<Effect>) -> Plan {
        let mut plan = Plan::default();
        for _ in 0..MOST_ROUNDS {
            let snapshot = Snapshot {
                orb,
                goal: self.goal,
                is_paused: self.is_paused,
                restore: self.restore.as_ref(),
                pushed: self.ledger.pushed(),
                in_flight: self.ledger.in_flight(),
                intended: self.ledger.intended(),
                pushes_fail: self.ledger.is_failing(),
                world: self.sight.world(),
                ages: self.sight.ages(),
                attempts: self.tracker.attempts(),
            };
            plan = plan::plan(&snapshot, now);
            self.tracker.keep_failures_on_show(&mut plan.waits);
            for action in std::mem::take(&mut plan.actions) {
                effects.push(Effect::Start(self.assign(action)));
            }
            if plan.changes.is_empty() {
                break;
            }
            plan.changes.iter().for_each(|change| self.ledger.apply(change));
            self.retarget(orb, effects);
        }
        plan
    }

    fn assign(&mut self, action: Action) -> Assignment {
        self.tracker.start(action.clone(), drift::repaired_by(&action, self.sight.world()));
        let claim = action.machine().zip(self.ledger.pushed()).map(|(machine, records)| Claim {
            orb: records.orb.to_string(),
            machine: machine.to_string(),
            epoch: records.owner.epoch,
            serial: records.serial,
        });
        let secrets = self.orb.iter().flat_map(|orb| orb.secrets.used.clone()).collect();
        Assignment { action, targets: self.sight.targets(), claim, secrets }
    }

    fn retarget(&mut self, orb: &Orb, effects: &mut Vec<Effect>) {
        let targets = targets::of(orb, self.ledger.intended(), self.sight.world());
        effects.extend(self.sight.retarget(targets));
    }

    fn note_work(&mut self, action: &Action, drift: Option<String>) {
        match action.machine().zip(drift) {
            Some((machine, drift)) => {
                self.ledger.note(Note::Headline(format!("repair drift on {machine}")));
                self.ledger.note(Note::Detail(format!("{action}: {drift}")));
            }
            None => self.ledger.note(Note::Detail(action.to_string())),
        }
    }

    /// Work that changes no record would otherwise leave no trace in git.
    fn is_worth_a_note(&self, action: &Action) -> bool {
        let machines = &self.ledger.intended().machines;
        let is_undisturbed = |name| {
            machines
                .get(name)
                .is_some_and(|it| it.stage == Stage::Joined && it.disruption.is_none())
        };
        matches!(
            action,
            Action::Plugin(..) | Action::Provider(..) | Action::Etcd(EtcdAction::Snapshot)
        ) || (action.is_in_place() && action.machine().is_some_and(is_undisturbed))
    }
}
