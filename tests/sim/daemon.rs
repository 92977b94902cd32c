//! A bastion: a state directory, and the daemon that may be running on it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::world::Shared;
use super::world::plugins::Unequipped;
use crate::daemon::{self, Health, Ports, Settings};
use crate::model::{Goal, RequestId, RestoreOrder};
use crate::ports::{Bytes, Slot, Store};
use crate::wire::Pki;

#[derive(Default)]
struct StateDirectory {
    slots: Mutex<BTreeMap<Slot, String>>,
    is_paused: AtomicBool,
    restore: Mutex<Option<(RestoreOrder, Pki)>>,
}

impl Store for StateDirectory {
    fn load(&self, slot: Slot) -> Result<Option<String>> {
        Ok(self.slots.lock().unwrap().get(&slot).cloned())
    }

    fn save(&self, slot: Slot, text: &str) -> Result<()> {
        self.slots.lock().unwrap().insert(slot, text.into());
        Ok(())
    }

    fn is_paused(&self) -> bool {
        self.is_paused.load(Ordering::Relaxed)
    }

    fn restore_order(&self) -> Option<RestoreOrder> {
        self.restore.lock().unwrap().as_ref().map(|(order, _)| order.clone())
    }

    fn open_restore(&self, request: &RequestId) -> Result<(Pki, Bytes)> {
        let held = self.restore.lock().unwrap().clone().filter(|(it, _)| it.request == *request);
        Ok((held.context("the backup is not on this bastion")?.1, Box::new(tokio::io::empty())))
    }

    fn clear_restore(&self, request: &RequestId) {
        self.restore.lock().unwrap().take_if(|(order, _)| order.request == *request);
    }
}

pub struct Bastion {
    state: Arc<StateDirectory>,
    pub ports: Ports,
    settings: Settings,
    running: Option<(JoinHandle<Result<()>>, watch::Receiver<Health>)>,
}

impl Bastion {
    pub fn new(world: &Shared, number: u32) -> Self {
        let world = Arc::new(world.for_another_daemon());
        let state = Arc::new(StateDirectory::default());
        let ports = Ports {
            repo: world.clone(),
            store: state.clone(),
            hosts: world.clone(),
            kubernetes: world.clone(),
            providers: world.clone(),
            renderer: Arc::new(Unequipped),
            vault: Arc::new(Unequipped),
            notary: Arc::new(Unequipped),
            clock: world,
        };
        let settings = Settings {
            goal: Goal::Reconcile,
            branch: "main".into(),
            poll: Duration::from_secs(5),
            fetch_now: Arc::default(),
            instance: format!("ba{number:06}").parse().unwrap(),
            bastion: format!("bastion-{number}"),
            fresh_orb: format!("0b{number:06}").parse().unwrap(),
        };
        Self { state, ports, settings, running: None }
    }

    /// Kills the daemon first, if one runs.
    pub fn start(&mut self, goal: Goal) {
        self.kill();
        let (health, receiver) = watch::channel(Health::default());
        let settings = Settings { goal, ..self.settings.clone() };
        let run = daemon::run(self.ports.clone(), settings, health, std::future::pending());
        self.running = Some((tokio::spawn(run), receiver));
    }

    /// Like `kill -9`: nothing gets to finish but the jobs on hosts.
    pub fn kill(&mut self) {
        if let Some((task, _)) = self.running.take() {
            task.abort();
        }
    }

    pub fn set_paused(&self, is_paused: bool) {
        self.state.is_paused.store(is_paused, Ordering::Relaxed);
    }

    pub fn order_restore(&self, order: RestoreOrder, keys: Pki) {
        *self.state.restore.lock().unwrap() = Some((order, keys));
    }

    pub fn holds_a_backup(&self) -> bool {
        self.state.restore_order().is_some()
    }

    pub fn has_crashed(&self) -> bool {
        self.running.as_ref().is_some_and(|(task, _)| task.is_finished())
    }

    pub fn health(&self) -> watch::Ref<'_, Health> {
        self.running.as_ref().expect("the daemon runs").1.borrow()
    }

    /// Like a person, it tries again when the old owner's push got in first.
    pub async fn take_over(&self) {
        while let Err(error) =
            daemon::ownership::take_over(&self.ports, &self.settings, false).await
        {
            assert!(error.to_string().contains("someone pushed meanwhile"), "{error}");
        }
    }
}
