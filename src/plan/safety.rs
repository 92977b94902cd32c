//! The gates in front of every control-plane operation: one at a time, on etcd's own evidence.

use super::quorum::{self, Restart};
use super::{Draft, Flow, Halt, Machine, Work};
use crate::model::*;
use crate::wire::Section;

impl<'a> Draft<'a> {
    pub fn etcd(&self) -> Flow<&'a Etcd> {
        if self.is_busy(&Subject::Etcd) {
            return Err(Halt::InMotion);
        }
        self.world.etcd().map_err(|doubt| Reason::EtcdUnknown(doubt.clone()).into())
    }

    /// The records are the lock: it is held by whichever control plane is joining or disrupted.
    pub fn await_turn(&self, machine: &Machine) -> Flow {
        // A member that looked dead left without the turn, and may be back. If those that are
        // past turning back waited for one another, none would go. Removals never overlap anyway.
        let is_committed = matches!(machine.stage, Stage::Leaving | Stage::Joining);
        let is_rival = |record: &MachineRecord| {
            record.role == Role::ControlPlane && !(is_committed && record.is_going())
        };
        for other in self.machines_where(is_rival) {
            let holds_turn = match other.stage {
                Stage::Named => false,
                Stage::Joining => true,
                Stage::Joined => other.disruption.is_some(),
                Stage::Leaving => other.member(self)?.is_some(),
            };
            if holds_turn && other.name != machine.name {
                return Err(Reason::ControlPlaneTurn(other.name.clone()).into());
            }
        }
        Ok(())
    }

    pub fn may_leave_etcd(&self, machine: &Machine<'a>) -> Flow {
        let Some((etcd, member)) = machine.member(self)? else { return Ok(()) };
        // A dead member waits for nobody: whoever has the turn may be waiting for it to go.
        if member.healthy {
            self.await_turn(machine)?;
        }
        quorum::may_remove(etcd, member)?;
        self.another_api_server_serves(machine)
    }

    /// Holds once the machine has no etcd member.
    pub fn leave_etcd(&mut self, machine: &Machine<'a>) -> Flow {
        let Some((etcd, member)) = machine.member(self)? else { return Ok(()) };
        self.may_leave_etcd(machine)?;
        // A dead member's removal must not hang on the backups' storage.
        if member.healthy {
            self.snapshot_etcd(machine)?;
        }
        self.hand_over_leadership(machine, etcd, member)?;
        let remove = EtcdAction::RemoveMember { machine: machine.name.clone(), id: member.id };
        Err(self.act(Action::Etcd(remove)))
    }

    pub fn may_restart(&self, machine: &Machine<'a>) -> Flow<Restart> {
        let Some((etcd, member)) = machine.member(self)? else { return Ok(Restart::Unnoticed) };
        let restart = quorum::may_restart(etcd, member)?;
        if restart == Restart::Unnoticed {
            self.another_api_server_serves(machine)?;
        }
        Ok(restart)
    }

    /// The last check before a restart. The drain may have taken long, so quorum is judged anew.
    pub fn prepare_restart(&mut self, machine: &Machine<'a>) -> Flow {
        self.await_section(Section::Balancer, |_, _| true)?;
        let Some((etcd, member)) = machine.member(self)? else { return Ok(()) };
        match self.may_restart(machine)? {
            Restart::Unnoticed => self.hand_over_leadership(machine, etcd, member),
            Restart::WithOutage => self.snapshot_etcd(machine),
        }
    }

    /// Holds once there is a snapshot from after the machine's disruption began.
    pub fn snapshot_etcd(&mut self, machine: &Machine) -> Flow {
        let since = machine.disruption.as_ref().map(|disruption| disruption.since);
        match self.etcd()?.last_snapshot >= since {
            true => Ok(()),
            false => Err(self.act(Action::Etcd(EtcdAction::Snapshot))),
        }
    }

    /// Spares the API the election that losing the leader would cause.
    fn hand_over_leadership(&mut self, machine: &Machine, etcd: &Etcd, member: &Member) -> Flow {
        if !member.leader {
            return Ok(());
        }
        let is_heir = |other: &&Member| other.id != member.id && other.healthy && !other.learner;
        let hop = self.records.established().and_then(|cluster| cluster.upgrade);
        // Each move can fail a read, so the heir should be one that need not move it again.
        let has_work_ahead = |heir: &&Member| {
            let mut host = self.api_side().filter(|it| it.address == heir.address);
            host.any(|it| {
                it.removal.is_some()
                    || hop.is_some_and(|hop| self.world.serving(&it.name) != Some(hop.to))
                    || Work::ALL.iter().any(|work| self.is_due(it, *work))
            })
        };
        let heirs = etcd.members.iter().filter(is_heir);
        match heirs.min_by_key(has_work_ahead) {
            Some(heir) => {
                let action = EtcdAction::MoveLeader { from: machine.name.clone(), to: heir.id };
                Err(self.act(Action::Etcd(action)))
            }
            None => Ok(()),
        }
    }

    fn another_api_server_serves(&self, machine: &Machine) -> Flow {
        let mut others = self.records.machines.keys().filter(|name| **name != machine.name);
        let is_needed = self.world.serving(&machine.name).is_some();
        match is_needed && !others.any(|name| self.world.serving(name).is_some()) {
            true => Err(Reason::OnlyApiServer.into()),
            false => Ok(()),
        }
    }
}
