//! Everything outside the daemon. It moves on by the second, whether or not a daemon runs.

mod cluster;
mod etcd;
mod firewall;
mod git;
mod host;
mod kubeadm;
pub mod plugins;
mod ports;
mod provider;
mod rules;
mod tasks;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

pub use git::{SCRATCH, Server};
pub use host::{BASTION, Host, bare_facts, host_key};
pub use kubeadm::{BAD_FLAG, BAD_SETTING, YEAR};

use crate::model::{ClusterFacts, MachineName};
use crate::wire::KubeVersion;

/// Since the simulation began.
pub type Seconds = i64;

/// A Friday, at 08:00 UTC.
const BEGINNING: i64 = 1_800_000_000;

#[derive(Default)]
pub struct World {
    pub now: Seconds,
    pub git: git::Git,
    pub hosts: BTreeMap<MachineName, Host>,
    pub cluster: cluster::Cluster,
    pub cloud: provider::CloudState,
    pub faults: Faults,
    pub dice: Dice,
    /// The highest `maxUnavailable` that each pool has been given.
    pub budgets: BTreeMap<String, usize>,
    /// What daemons have done, such as `reboot web-1`.
    pub effects: Vec<String>,
    /// Effects, commits and mishaps, with their times.
    pub story: Vec<String>,
    pub violations: Vec<String>,
    /// Kubernetes Events, such as `MachineJoined web-1`.
    pub events: Vec<String>,
    rules: rules::Memory,
    last_id: u64,
}

#[derive(Default)]
pub struct Faults {
    /// How many more times an effect fails, by its description.
    pub failing: BTreeMap<String, u32>,
    /// The percentage of effects that fail, and of replies that are lost.
    pub flakiness: u64,
    pub provider_is_down: bool,
    /// The download site does not have it.
    pub missing_release: Option<KubeVersion>,
    /// Its API server never starts.
    pub broken_release: Option<KubeVersion>,
    /// These machines join, and never become Ready.
    pub duds: BTreeSet<String>,
    /// How much longer an effect takes, by its description.
    pub delays: BTreeMap<String, Seconds>,
    /// The daemon dies after it has passed this many crash points. One lies before each change that
    /// it makes to the world, pushes included, and one after.
    pub crash_in: Option<usize>,
}

/// SplitMix64, so that a seed means the same with every release of every crate.
#[derive(Default)]
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }
}

pub fn name(text: &str) -> MachineName {
    text.parse().unwrap()
}

pub fn timestamp(time: Seconds) -> Timestamp {
    Timestamp::from_second(BEGINNING + time).unwrap()
}

fn seconds(time: Timestamp) -> Seconds {
    time.as_second() - BEGINNING
}

impl World {
    pub fn host(&mut self, host: &str) -> &mut Host {
        self.hosts.get_mut(&name(host)).unwrap_or_else(|| panic!("there is no host {host}"))
    }

    pub fn tell(&mut self, what: impl std::fmt::Display) {
        self.story.push(format!("{:>5}s  {what}", self.now));
    }

    /// Notes an effect, and says whether it is going to work.
    fn attempt(&mut self, effect: String) -> Result<()> {
        let left = self.faults.failing.get_mut(&effect).filter(|left| **left > 0);
        let fails = left.map(|left| *left -= 1).is_some() || self.is_unlucky();
        self.tell(format_args!("{effect}{}", if fails { " (to fail)" } else { "" }));
        self.effects.push(effect);
        ensure!(!fails, "it broke halfway");
        Ok(())
    }

    fn is_unlucky(&mut self) -> bool {
        self.dice.below(100) < self.faults.flakiness
    }

    fn fresh_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn tick(&mut self) {
        self.now += 1;
        self.tick_hosts();
        self.tick_etcd();
        self.tick_nodes();
        self.tick_pods();
    }
}

#[derive(Clone)]
pub struct Shared {
    world: Arc<Mutex<World>>,
    began: Instant,
    /// A permit means that the daemon stands at its crash point.
    pub crashed: Arc<Notify>,
    /// What this daemon's watch of the cluster goes on from.
    last_read: Arc<Mutex<Option<ClusterFacts>>>,
}

impl Shared {
    pub fn new(world: World) -> Self {
        let (world, began) = (Arc::new(Mutex::new(world)), Instant::now());
        Self { world, began, crashed: Arc::default(), last_read: Arc::default() }
    }

    pub fn for_another_daemon(&self) -> Self {
        Self { last_read: Arc::default(), ..self.clone() }
    }

    /// The world as it is by now.
    pub fn lock(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock().unwrap_or_else(PoisonError::into_inner);
        while world.now < self.began.elapsed().as_secs().cast_signed() {
            world.tick();
        }
        world
    }

    /// One way over the network. Now and then it is slow, so that readings arrive stale.
    async fn travel(&self) {
        let millis = {
            let dice = &mut self.lock().dice;
            let longest = if dice.below(10) == 0 { 2000 } else { 200 };
            1 + dice.below(longest)
        };
        sleep(Duration::from_millis(millis)).await;
    }

    async fn ask<T>(&self, question: impl FnOnce(&mut World) -> T) -> T {
        self.travel().await;
        let answer = question(&mut self.lock());
        self.travel().await;
        answer
    }

    /// Like `ask`, but the reply may be lost although the change was made.
    async fn change<T>(&self, change: impl FnOnce(&mut World) -> Result<T>) -> Result<T> {
        self.travel().await;
        self.crash_point().await;
        let outcome = change(&mut self.lock());
        self.crash_point().await;
        self.travel().await;
        let outcome = outcome?;
        ensure!(!self.lock().is_unlucky(), "the connection was lost");
        Ok(outcome)
    }

    async fn crash_point(&self) {
        let is_fatal = self.lock().faults.crash_in.as_mut().is_some_and(|left| {
            let is_fatal = *left == 0;
            *left = left.saturating_sub(1);
            is_fatal
        });
        if is_fatal {
            self.crashed.notify_one();
            std::future::pending().await
        }
    }

    async fn watch(&self, longest: Seconds, mut has_changed: impl FnMut(&mut World) -> bool) {
        for _ in 0..longest {
            if has_changed(&mut self.lock()) {
                return;
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
}
