//! What a scenario works with: it edits `desired.yml`, lets time pass, and looks at the outcome.

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use serde_yaml::Value;

use super::daemon::Bastion;
use super::world::{Dice, Seconds, Shared, World};
use crate::model::*;

/// One control plane and two workers, which a provider creates.
pub const CONTAINERS: &str = include_str!("orbs/containers.yml");
/// Three control planes behind a virtual address, two workers and a spare, all static hosts.
pub const METAL: &str = include_str!("orbs/metal.yml");
/// The machines of [`CONTAINERS`], with three control planes behind a virtual address.
pub const BALANCED: &str = include_str!("orbs/balanced.yml");

const PATIENCE: Seconds = 90 * 60;

pub struct Sim {
    pub bastion: Bastion,
    pub desired: Value,
    /// The last commit that a person made to the orb.
    pub revision: Option<CommitId>,
    world: Shared,
}

impl Sim {
    /// The orb is pushed and its hosts exist. The daemon starts as soon as time passes.
    pub fn new(orb: &str) -> Self {
        Self::seeded(orb, 0)
    }

    pub fn seeded(orb: &str, seed: u64) -> Self {
        let world = Shared::new(World::default());
        world.lock().dice = Dice(seed);
        let desired: Value = serde_yaml::from_str(orb).unwrap();
        for host in
            desired["providers"]["metal"]["static"]["hosts"].as_sequence().into_iter().flatten()
        {
            let text = |key| host[key].as_str().unwrap();
            world.lock().install(text("name"), text("address").parse().unwrap());
        }
        let mut sim = Self { bastion: Bastion::new(&world, 1), desired, revision: None, world };
        sim.push_desired("Describe the orb");
        sim.restart();
        sim
    }

    /// With the effects of getting there already taken.
    pub async fn converged(orb: &str) -> Self {
        let sim = Self::new(orb);
        sim.converge().await;
        sim.take_effects();
        sim
    }

    /// [`CONTAINERS`], converged with these settings of its pool `web`.
    pub async fn with_web(settings: &str) -> Self {
        let mut sim = Self::new(CONTAINERS);
        sim.set("pools.web", &format!("{{role: worker, provider: local, {settings}}}"));
        sim.converge().await;
        sim.take_effects();
        sim
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    pub fn now(&self) -> jiff::Timestamp {
        crate::ports::Clock::now(&self.world)
    }

    pub fn another_bastion(&self, number: u32) -> Bastion {
        Bastion::new(&self.world, number)
    }

    pub fn restart(&mut self) {
        self.world().tell("! the daemon starts afresh");
        self.bastion.start(Goal::Reconcile);
    }

    /// Lets the daemon work towards convergence until it dies at this crash point. Says whether it
    /// came that far.
    pub async fn crash_at(&mut self, point: usize) -> bool {
        self.world().faults.crash_in = Some(point);
        let has_crashed = tokio::select! {
            biased;
            () = self.world.crashed.notified() => true,
            () = self.finish_all_work() => false,
        };
        if has_crashed {
            self.bastion.kill();
            self.world().tell(format_args!("! the daemon dies at crash point {point}"));
        }
        self.world().faults.crash_in = None;
        has_crashed
    }

    /// A restore comes with no revision, so the orb counts as converged until it is taken up.
    pub async fn finish_all_work(&self) {
        self.until("the end of any restore", |sim| !sim.bastion.holds_a_backup()).await;
        self.converge().await;
    }

    /// Like [`set_at`], and pushes.
    pub fn set(&mut self, path: &str, yaml: &str) {
        set_at(&mut self.desired, path, yaml);
        self.push_desired(&format!("Set {path} to {yaml}"));
    }

    pub fn request(&mut self, yaml: &str) {
        let mut requests = self.desired["requests"].as_sequence().cloned().unwrap_or_default();
        requests.push(serde_yaml::from_str(yaml).unwrap());
        self.desired["requests"] = requests.into();
        self.push_desired(&format!("Request {yaml}"));
    }

    /// The hosts of [`METAL`], to be changed and then pushed.
    pub fn inventory(&mut self) -> &mut Vec<Value> {
        self.desired["providers"]["metal"]["static"]["hosts"].as_sequence_mut().unwrap()
    }

    pub fn push_desired(&mut self, message: &str) {
        for (name, pool) in self.desired["pools"].as_mapping().into_iter().flatten() {
            let limit = pool["rollout"]["maxUnavailable"].as_u64().unwrap_or(1).try_into().unwrap();
            let mut world = self.world.lock();
            let highest = world.budgets.entry(name.as_str().unwrap().into()).or_default();
            *highest = (*highest).max(limit);
        }
        let text = serde_yaml::to_string(&self.desired).unwrap();
        self.push("desired.yml", Some(&text), message);
    }

    /// Pushes a file of the orb. `None` deletes it.
    pub fn push(&mut self, path: &str, text: Option<&str>, message: &str) {
        let mut world = self.world.lock();
        let is_change = world.git.file("main", path).as_deref() != text;
        if is_change {
            world.tell(format_args!("> {message}"));
            self.revision = Some(world.git.commit("main", path, text, message));
        }
    }

    /// Makes an effect, such as `join web-1`, fail this many times.
    pub fn fail(&self, effect: &str, times: u32) {
        self.world().faults.failing.insert(effect.into(), times);
    }

    pub async fn pass(&self, seconds: Seconds) {
        let end = self.world().now + seconds;
        while self.world().now < end {
            self.step().await;
        }
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&Self) -> bool) {
        let deadline = self.world().now + PATIENCE;
        while !holds(self) {
            assert!(self.world().now < deadline, "waited in vain for {what}");
            self.step().await;
        }
    }

    async fn step(&self) {
        tokio::time::sleep(Duration::from_millis(500)).await;
        assert!(!self.bastion.has_crashed(), "the daemon crashed");
        let violations = self.world().violations.clone();
        assert!(violations.is_empty(), "{violations:#?}");
    }

    /// Until git says that the newest revision has converged.
    pub async fn converge(&self) {
        self.converge_while(|_| true).await;
    }

    /// The same, and something has to hold all the way.
    pub async fn converge_while(&self, holds: impl Fn(&Self) -> bool) {
        self.until("convergence", |sim| {
            assert!(holds(sim), "what was to hold all the way does not");
            sim.world().pushed().is_some_and(|it| {
                it.report.status == Status::Converged
                    && it.records.revision.converged == sim.revision
            })
        })
        .await;
    }

    pub async fn until_status(&self, status: Status) {
        let holds = |sim: &Self| sim.world().pushed().is_some_and(|it| it.report.status == status);
        self.until(&format!("status {status}"), holds).await;
    }

    /// Until `current.yml` has a wait with these words, which it returns.
    pub async fn until_wait(&self, words: &str) -> String {
        let find = |sim: &Self| {
            let current = sim.world().pushed()?;
            current.report.waits.iter().map(ToString::to_string).find(|wait| wait.contains(words))
        };
        self.until(&format!("a wait with {words:?}"), |sim| find(sim).is_some()).await;
        find(self).unwrap()
    }

    pub async fn until_effect(&self, start: &str) {
        self.until(start, |sim| !sim.effects(start).is_empty()).await;
    }

    /// Fails if the daemon acts or commits in this time.
    pub async fn stays_quiet(&self, seconds: Seconds) {
        self.take_effects();
        let serial = self.current().records.serial;
        self.pass(seconds).await;
        assert_eq!(self.take_effects(), NOTHING);
        assert_eq!(self.current().records.serial, serial, "it made a commit");
    }

    /// What a daemon last pushed.
    pub fn current(&self) -> Arc<Current> {
        self.world().pushed().expect("current.yml was pushed")
    }

    /// Every message on the branch, in one text.
    pub fn log(&self) -> String {
        self.world().git.log("main").concat().to_lowercase()
    }

    /// The effects that start with these words, since effects were last taken.
    pub fn effects(&self, start: &str) -> Vec<String> {
        self.effects_among(&[start])
    }

    pub fn effects_among(&self, starts: &[&str]) -> Vec<String> {
        let is_wanted = |effect: &&String| starts.iter().any(|start| effect.starts_with(start));
        self.world().effects.iter().filter(is_wanted).cloned().collect()
    }

    pub fn take_effects(&self) -> Vec<String> {
        std::mem::take(&mut self.world().effects)
    }

    pub fn ready_nodes(&self) -> Vec<String> {
        self.world().ready_nodes()
    }

    /// By the names of their Nodes.
    pub fn kubelets(&self) -> Vec<String> {
        let world = self.world();
        world.cluster.nodes.values().map(|it| it.node.kubelet.unwrap().to_string()).collect()
    }

    pub fn cordoned(&self) -> Vec<String> {
        let world = self.world();
        let cordoned = world.cluster.nodes.iter().filter(|(_, it)| it.node.unschedulable);
        cordoned.map(|(name, _)| name.to_string()).collect()
    }

    /// The machines that exist, whether or not they are in the cluster.
    pub fn hosts(&self) -> Vec<String> {
        self.world().hosts.keys().map(ToString::to_string).collect()
    }
}

/// Sets the value at a dotted path to some YAML. `~` removes the key.
pub fn set_at(orb: &mut Value, path: &str, yaml: &str) {
    let (parents, key) = path.rsplit_once('.').unwrap_or(("", path));
    let parents = parents.split('.').filter(|step| !step.is_empty());
    let parent = parents.fold(orb, |value, step| match step.parse::<usize>() {
        Ok(index) => &mut value[index],
        Err(_) => &mut value[step],
    });
    match serde_yaml::from_str(yaml).unwrap() {
        Value::Null => drop(parent.as_mapping_mut().map(|parent| parent.remove(key))),
        value => parent[key] = value,
    }
}

/// Runs a simulation on a thread of this name, which heads its story. `None` if it panics.
pub fn in_paused_time<F: Future<Output: Send + 'static>>(
    name: String,
    play: impl FnOnce() -> F + Send + 'static,
) -> Option<F::Output> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let play = move || runtime.enable_time().start_paused(true).build().unwrap().block_on(play());
    std::thread::Builder::new().name(name).spawn(play).unwrap().join().ok()
}

pub const NOTHING: [&str; 0] = [];

impl Drop for Sim {
    fn drop(&mut self) {
        self.bastion.kill();
        if std::thread::panicking() {
            let world = self.world();
            println!("The story of {}:", std::thread::current().name().unwrap_or_default());
            println!("{}", world.story.join("\n"));
            println!("{}", world.git.file("main", "current.yml").unwrap_or_default());
        }
    }
}
