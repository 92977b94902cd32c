//! Runs a task as a transient systemd unit, so that a lost connection does not cut it in half.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::host::units;
use super::program::{Program, minutes};
use super::scratch::{self, Scratch};
use super::{disk, tasks};
use crate::wire::{Claim, Reply, Task};

/// A backstop: the programs that a job runs have shorter deadlines of their own.
const LONGEST: Duration = minutes(120);
const POLL: Duration = Duration::from_millis(20);
const PULSE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Job {
    claim: Claim,
    task: Task,
}

/// Starts a job and waits for its result.
pub fn run(agent: &Path, claim: Claim, task: Task) -> Result<Reply> {
    ensure!(Path::new("/run/systemd/system").is_dir(), "the host does not run systemd");
    scratch::sweep(LONGEST)?;
    let id = scratch::unique_id();
    let unit = format!("orbkeeper-job-{id}.service");
    let name = tasks::name(&task);
    let (input, result) = (Scratch::named(&id)?, Scratch::named(&format!("{id}-result"))?);
    disk::write(input.path(), serde_json::to_vec(&Job { claim, task })?, 0o600)?;

    // `--wait` would need D-Bus, which a minimal host lacks.
    Program::new("systemd-run")
        .args(["--quiet", "--collect", "--unit", &unit])
        .arg(format!("--description=Orbkeeper: {name}"))
        .arg(format!("--property=RuntimeMaxSec={}", LONGEST.as_secs()))
        .arg(agent)
        .args(["job", &id])
        .within(minutes(1))
        .run()
        .map_err(|error| anyhow!(format!("{error:#}").replace(&id, "*")))?;

    let started = Instant::now();
    let mut last_alive = started;
    while started.elapsed() < LONGEST {
        // Asked before the result is looked for, since a job writes that just before it ends.
        let mut ended = false;
        if last_alive.elapsed() > PULSE {
            ended = units::status(&unit).is_ok_and(|status| !status.active);
            last_alive = Instant::now();
        }
        if let Some(reply) = disk::read(result.path())? {
            return serde_json::from_slice(&reply).context("a job's result is unreadable");
        }
        ensure!(!ended, "{name} was cut off; see `journalctl -u 'orbkeeper-job-*'` on the host");
        thread::sleep(POLL);
    }
    bail!("{name} did not finish within {} s", LONGEST.as_secs())
}

/// The job's own side, inside the unit.
pub fn work(id: &str) -> Result<()> {
    ensure!(id.bytes().all(|byte| byte.is_ascii_hexdigit()), "`{id}` is not a job's id");
    // Dropping the scratch file removes it, and the secrets in it, before the work begins.
    let input = disk::read(Scratch::named(id)?.path())?.context("no such job")?;
    let Job { claim, task } = serde_json::from_slice(&input).ok().context("unreadable job")?;
    let outcome = tasks::carry_out(claim, task);
    let reply = match &outcome {
        Ok(()) => Reply::Done,
        Err(error) => Reply::Failed(format!("{error:#}")),
    };
    disk::write(scratch::path(&format!("{id}-result.json"))?, serde_json::to_vec(&reply)?, 0o600)?;
    outcome
}
