//! The draft's view of each machine. Every step goes through them all, so each is put together once
//! and again only when its record changes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{Draft, Machine};
use crate::model::*;

#[derive(Default)]
pub struct Roster<'a> {
    machines: BTreeMap<MachineName, Rc<Machine<'a>>>,
    /// The control planes, and the machines of the endpoint's load balancer.
    api_side: BTreeSet<MachineName>,
}

impl Roster<'_> {
    pub fn note_busy(&mut self, subject: &Subject) {
        if let Subject::Machine(name) = subject
            && let Some(machine) = self.machines.get_mut(name)
        {
            Rc::make_mut(machine).busy = true;
        }
    }
}

impl<'a> Draft<'a> {
    pub fn machines(&self) -> impl Iterator<Item = &Machine<'a>> {
        self.roster.machines.values().map(Rc::as_ref)
    }

    pub fn machine(&self, name: &MachineName) -> Option<&Machine<'a>> {
        self.roster.machines.get(name).map(Rc::as_ref)
    }

    pub fn machines_where(&self, wanted: impl Fn(&MachineRecord) -> bool) -> Vec<Rc<Machine<'a>>> {
        self.roster.machines.values().filter(|machine| wanted(machine)).cloned().collect()
    }

    /// The few machines that every other one depends on.
    pub fn api_side(&self) -> impl Iterator<Item = &Machine<'a>> + Clone {
        self.roster.api_side.iter().filter_map(|name| self.machine(name))
    }

    /// The longest queued come first, and the others zone by zone.
    pub fn lined_up(&self, wanted: impl Fn(&MachineRecord) -> bool) -> Vec<Rc<Machine<'a>>> {
        let mut line: Vec<_> = self.roster.machines.values().filter(|it| wanted(it)).collect();
        line.sort_by_key(|it| (it.queued.is_none(), it.queued, &it.zone));
        line.into_iter().cloned().collect()
    }

    pub(super) fn review_all(&mut self) {
        let view = |(name, record): (&MachineName, _)| {
            (name.clone(), Rc::new(Machine::new(self, name, record)))
        };
        let machines: BTreeMap<_, _> = self.records.machines.iter().map(view).collect();
        let api_side = machines.values().filter(|machine| self.is_on_api_side(machine));
        let api_side = api_side.map(|machine| machine.name.clone()).collect();
        self.roster = Roster { machines, api_side };
    }

    pub(super) fn review(&mut self, name: &MachineName) {
        self.roster.api_side.remove(name);
        let Some(record) = self.records.machines.get(name) else {
            self.roster.machines.remove(name);
            return;
        };
        if self.is_on_api_side(record) {
            self.roster.api_side.insert(name.clone());
        }
        self.roster.machines.insert(name.clone(), Rc::new(Machine::new(self, name, record)));
    }

    fn is_on_api_side(&self, record: &MachineRecord) -> bool {
        record.role == Role::ControlPlane
            || self.orb.endpoint_balancer().is_some_and(|it| it.pool == record.pool)
    }
}
