//! Which planned work is due on a machine. The steps do it; budgets and turns only count it.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::prepare::WantedImages;
use super::{Draft, Machine, Nameless, Wanted};
use crate::model::*;
use crate::render;
use crate::wire::{Applied, Digest, KubeVersion, Section, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Replacement,
    Packages,
    Reboot,
    Runtime,
    /// New settings for the static pods.
    ControlPlane,
    /// Another release, new settings, or both.
    Kubelet,
}

impl Work {
    pub const ALL: [Self; 6] = [
        Self::Replacement,
        Self::Packages,
        Self::Reboot,
        Self::Runtime,
        Self::ControlPlane,
        Self::Kubelet,
    ];

    /// The work that this proof ends, if it is done in place and on a schedule.
    pub fn ended_by(proof: &Proof) -> Option<Self> {
        match proof {
            Proof::ReadyAfterPackages { .. } => Some(Self::Packages),
            Proof::ReadyAfterBoot { .. } => Some(Self::Reboot),
            Proof::ReadyWith { .. } => Some(Self::Runtime),
            Proof::ServingWith { .. } => Some(Self::ControlPlane),
            Proof::ReadyAt { .. } => Some(Self::Kubelet),
            Proof::ServingAt { .. } | Proof::ServingPast { .. } | Proof::Gone => None,
        }
    }
}

/// What each pool's machines should have, worked out once for all of them.
pub struct Goals<'a> {
    pools: BTreeMap<&'a PoolName, PoolGoal>,
    pub shared_settings: Digest,
}

pub struct PoolGoal {
    pub settings: Settings,
    pub runtime: Rc<Wanted>,
    /// For the hosts whose packages are not known, and for the others.
    pub system: [OnceCell<Nameless>; 2],
    /// A worker's, for each release that has been asked about.
    pub images: RefCell<BTreeMap<KubeVersion, Rc<WantedImages>>>,
}

impl<'a> Goals<'a> {
    pub fn of(orb: &'a Orb) -> Self {
        let goal = |pool: &Pool| PoolGoal {
            settings: orb.settings_of(pool),
            runtime: Rc::new(render::runtime(orb, pool).into()),
            system: Default::default(),
            images: RefCell::default(),
        };
        Self {
            pools: orb.pools.iter().map(|(name, pool)| (name, goal(pool))).collect(),
            shared_settings: orb.shared_settings(SharedKind::Settings),
        }
    }

    pub fn get(&self, pool: &PoolName) -> Option<&PoolGoal> {
        self.pools.get(pool)
    }
}

impl Draft<'_> {
    /// Whether the machine is in the middle of this work, or free for it while it is due.
    pub fn is_up_for(&self, machine: &Machine, work: Work) -> bool {
        match machine.proof() {
            Some(proof) => Work::ended_by(proof) == Some(work),
            None => self.is_due(machine, work),
        }
    }

    pub fn is_due(&self, machine: &Machine, work: Work) -> bool {
        let is_kept = || machine.removal.is_none() && !self.lacks(machine, Work::Replacement);
        machine.is_member()
            && self.lacks(machine, work)
            && match work {
                Work::Replacement => machine.removal.is_none(),
                Work::Packages | Work::Reboot => true,
                Work::Runtime | Work::ControlPlane | Work::Kubelet => is_kept(),
            }
    }

    /// False for what cannot be seen.
    pub fn lacks(&self, machine: &Machine, work: Work) -> bool {
        let (Some(pool), Some(goal)) = (machine.spec, self.goals.get(&machine.pool)) else {
            return false;
        };
        let facts = machine.host.as_ref().ok().filter(|_| !machine.is_wiped());
        let has_errand = |errand| machine.errands_to(errand).next().is_some();
        let applied = facts.map(|facts| &facts.kubernetes.settings);
        match work {
            Work::Replacement => {
                has_errand(Errand::Replace)
                    || self.is_replaced_instead(machine)
                    || (machine.is_off_template(pool) && !self.awaits_last_hop(machine, pool))
            }
            Work::Packages => has_errand(Errand::UpgradePackages),
            Work::Reboot => {
                let obeys = self.orb.maintenance.reboot == RebootPolicy::WhenRequired;
                has_errand(Errand::Reboot)
                    || (obeys && facts.is_some_and(|it| it.upkeep.needs_reboot))
            }
            // An adopted machine has none of ours yet.
            Work::Runtime => facts.is_some_and(|facts| {
                facts.sections.get(&Section::Runtime).is_none_or(|it| differs(it, goal))
            }),
            // New settings go along with an upgrade that is ahead, and spare the machine a restart.
            Work::ControlPlane => {
                let Settings { components, etcd, .. } = &goal.settings;
                machine.is_control_plane()
                    && !self.has_upgrade_ahead(pool)
                    && applied.is_some_and(|it| {
                        (it.components.as_ref(), it.etcd.as_ref()) != (Some(components), Some(etcd))
                    })
            }
            Work::Kubelet => {
                self.runs_another_kubelet(machine)
                    || (!self.has_upgrade_ahead(pool)
                        && applied
                            .is_some_and(|it| it.kubelet.as_ref() != Some(&goal.settings.kubelet)))
            }
        }
    }

    /// A pool that may have no machine out gets new ones for what the others do in place.
    pub fn is_replaced_instead(&self, machine: &Machine) -> bool {
        machine.spec.is_some_and(|pool| pool.rollout.max_unavailable == 0)
            && (self.lacks(machine, Work::Kubelet) || self.lacks(machine, Work::Runtime))
    }

    /// The version that runs counts, whatever is installed.
    pub fn runs_another_kubelet(&self, machine: &Machine) -> bool {
        let wanted = machine.spec.and_then(|pool| self.kubelet_of(pool));
        matches!(machine.node, Seen::Present(node) if wanted.is_some() && node.kubelet != wanted)
    }

    pub fn kubelet_of(&self, pool: &Pool) -> Option<KubeVersion> {
        Some(pool.kubelet_under(self.records.established()?.kubernetes))
    }

    fn has_upgrade_ahead(&self, pool: &Pool) -> bool {
        let is_hopping = self.records.established().is_some_and(|it| it.upgrade.is_some());
        (is_hopping && pool.kubernetes.is_none())
            || self.kubelet_of(pool) != Some(pool.kubelet_under(self.orb.cluster.kubernetes))
    }

    /// A substitute should join at the last release, unless it is what the upgrade waits for.
    fn awaits_last_hop(&self, machine: &Machine, pool: &Pool) -> bool {
        self.has_upgrade_ahead(pool)
            && self.is_fit_for(machine, self.orb.cluster.kubernetes).is_ok()
    }
}

/// Whether the goal is another than the last one applied to the end. Repairing drift takes no
/// permit, and one that was cut off has left no digest.
fn differs(applied: &Applied, goal: &PoolGoal) -> bool {
    match &applied.digest {
        Some(digest) => digest != goal.runtime.digest(),
        None => applied.files != goal.runtime.file_digests(),
    }
}
