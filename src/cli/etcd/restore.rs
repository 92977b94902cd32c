//! `orbkeeper etcd restore`: checks a backup, hands it to the daemon, and follows what it does.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use tokio::sync::watch;

use crate::adapters::backups::Place;
use crate::adapters::state_dir::{InUse, StateDir, random_id};
use crate::cli::bastion::{self, Bastion, ConfigArg};
use crate::cli::config::Config;
use crate::cli::screen::{Follower, Standing};
use crate::cli::{NOT_CONVERGED, complain, say};
use crate::current;
use crate::daemon::Health;
use crate::desired::parse_duration;
use crate::model::*;
use crate::ports::{Hosts, Slot, Store};
use crate::wire::Pki;

/// Enough to push a `forget` request.
const TIME_TO_BEGIN: Duration = Duration::from_mins(30);
/// The daemon looks at the order every second.
const TIME_TO_NOTICE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// A name from `etcd list`, `latest`, or the path of a file
    backup: String,
    /// An age key that opens it, in place of the bastion's
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Stop following after this long, with exit code 3. A restore that has begun goes on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "1h")]
    timeout: Duration,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let config = args.config.load()?;
    let order = order(&config, &args).await?;
    let ended = tokio::select! {
        restored = follow(&config, &order) => restored.and_then(|()| say("Restored.")).map(|()| ExitCode::SUCCESS),
        ended = stand_in_for_daemon(&config) => ended,
        _ = tokio::signal::ctrl_c() => Ok(NOT_CONVERGED.into()),
        () = tokio::time::sleep(args.timeout) => Ok(NOT_CONVERGED.into()),
    };
    leave(&config, &order.request).await?;
    ended
}

/// Calls off a restore that has not begun. The daemon has the last word, as it may be pushing.
async fn leave(config: &Config, request: &RequestId) -> Result<()> {
    let state = StateDir::peek(&config.state_dir);
    let had_begun = bastion::recorded(config)?.records.requests.contains_key(request);
    if !had_begun {
        state.let_restore_lapse(request)?;
        tokio::time::sleep(TIME_TO_NOTICE).await;
    }
    let attempted = state.load(Slot::Attempted)?.and_then(|text| current::parse(&text).ok());
    let attempted = attempted.as_ref().and_then(|it| it.records.restore());
    let records = bastion::recorded(config)?.records;
    if is_under_way(request, &records) {
        complain("the restore has begun, and goes on whenever the daemon runs");
    } else if attempted.is_some_and(|it| it.request == *request) {
        complain("the restore may have begun just now; see `orbkeeper status`");
    } else if !records.requests.contains_key(request) {
        complain("the restore had not begun, and is called off");
    }
    clear_orders_that_are_over(&state, &records, attempted)
}

/// No daemon may be left to do it, and each order may have set an earlier one aside. A push that
/// seemed to fail may have landed, so the restore that it held keeps its backup.
fn clear_orders_that_are_over(
    state: &StateDir,
    records: &Records,
    attempted: Option<&Restore>,
) -> Result<()> {
    let is_over = |order: &RestoreOrder| {
        order.is_over(records, Timestamp::now())
            && attempted.is_none_or(|it| it.request != order.request)
    };
    while let Some(order) = state.restore_order().filter(is_over) {
        state.clear_restore(&order.request);
        ensure!(state.restore_order() != Some(order), "cannot remove the opened backup");
    }
    Ok(())
}

fn is_under_way(request: &RequestId, records: &Records) -> bool {
    records.restore().is_some_and(|restore| restore.request == *request)
}

/// Nothing is stopped until the backup has been opened to its end.
async fn order(config: &Config, args: &Args) -> Result<RestoreOrder> {
    let (records, series) = super::recorded(config)?;
    let state = StateDir::visit(&config.state_dir)?;
    let mut source =
        Config { age_key: args.key.clone().or(config.age_key.clone()), ..config.clone() };
    let mut name = args.backup.clone();
    if let Some((folder, file)) = args.backup.rsplit_once('/') {
        (source.backups, name) = (Some(Place::Folder(format!("{folder}/").into())), file.into());
    }
    let backups = bastion::backups(&source, &state)?;
    if args.backup == "latest" {
        name = backups.latest(&series).await?.context("there are no backups")?.name;
    }
    let (draft, pki) = backups.open(&name, &series).await.with_context(|| name.clone())?;
    let pki = match pki {
        Some(pki) => pki,
        None => surviving_keys(config, &records, &state).await?,
    };

    let cluster = &series.cluster;
    bastion::confirm(
        cluster,
        format_args!(
            "This stops the API of the cluster {cluster}, and takes all its objects back to {name}."
        ),
    )?;
    let request = format!("restore-{}", random_id()).parse().map_err(|why| anyhow!("{why}"))?;
    let (epoch, expires) = (records.owner.epoch, Timestamp::now().checked_add(TIME_TO_BEGIN)?);
    let order = RestoreOrder { request, backup: name, series, epoch, expires };
    state.order_restore(&order, &pki, &draft.snapshot())?;
    Ok(order)
}

async fn surviving_keys(config: &Config, records: &Records, state: &StateDir) -> Result<Pki> {
    if let Some(Ok((pki, _))) = state.restore_order().map(|it| state.open_restore(&it.request)) {
        return Ok(pki);
    }
    let hosts = bastion::hosts(config)?;
    for ControlPlaneTarget { host, .. } in bastion::control_planes(records) {
        match hosts.pki(&host).await {
            Ok(pki) => return Ok(pki),
            Err(error) => complain(format_args!("warning: {}: {error:#}", host.name)),
        }
    }
    bail!("this snapshot holds none of the cluster's keys, and no control plane could give them")
}

/// Until the control plane is whole again.
async fn follow(config: &Config, order: &RestoreOrder) -> Result<()> {
    let (request, mut follower) = (&order.request, Follower::new());
    let (mut shown, mut was_chosen) = (bastion::recorded(config)?.records.serial, false);
    loop {
        let current = bastion::recorded(config)?;
        let Current { records, report } = &current;
        if std::mem::replace(&mut shown, records.serial) != shown {
            follower.show(Standing::of(&current))?;
        }
        was_chosen = has_come_to_a_machine(request, records.restore(), was_chosen);
        ensure!(
            was_chosen
                || is_under_way(request, records)
                || order.may_begin(records, Timestamp::now()),
            "the restore did not begin in time, or another took its place; see `orbkeeper status`"
        );
        let is_whole = |record: &MachineRecord| {
            let pool = report.pools.get(&record.pool).filter(|_| record.role == Role::ControlPlane);
            pool.is_none_or(|pool| pool.ready >= pool.desired)
        };
        if records.requests.get(request) == Some(&RequestState::Done)
            && records.machines.values().all(|it| is_whole(it))
        {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
    }
}

/// A restore that is called off, or displaced by another, counts as done too.
fn has_come_to_a_machine(request: &RequestId, restore: Option<&Restore>, before: bool) -> bool {
    restore.map_or(before, |it| it.request == *request && it.machine.is_some())
}

/// Never ends while the real one runs.
async fn stand_in_for_daemon(config: &Config) -> Result<ExitCode> {
    let bastion = match Bastion::open(config, Goal::Reconcile) {
        Err(error) if error.is::<InUse>() => return std::future::pending().await,
        bastion => bastion?,
    };
    complain("no daemon is running, so this command does its work meanwhile");
    let standby = |health: &Health| health.standby.as_ref().map(|it| Err(anyhow!("{it}")));
    Ok(bastion.run(watch::Sender::default(), None, standby).await?.exit_code())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Digest;

    fn restore(request: &str, machine: Option<&str>) -> Restore {
        let machine = machine.map(|name| name.parse().unwrap());
        Restore { request: request.parse().unwrap(), backup: String::new(), machine }
    }

    #[test]
    fn a_restore_that_another_displaced_does_not_count_as_carried_out() {
        let outcome = |story: &[Option<Restore>]| {
            let step = |before, it: &Option<_>| {
                has_come_to_a_machine(&"a".parse().unwrap(), it.as_ref(), before)
            };
            story.iter().fold(false, step)
        };
        let chosen = || Some(restore("a", Some("cp")));
        assert!(outcome(&[Some(restore("a", None)), chosen(), None]));
        assert!(!outcome(&[Some(restore("a", None)), None]));
        assert!(!outcome(&[chosen(), Some(restore("b", Some("cp"))), None]));
    }

    #[test]
    fn calling_a_restore_off_keeps_the_backup_of_an_earlier_one_that_may_have_begun() {
        let folder = tempfile::tempdir().unwrap();
        let state = StateDir::visit(folder.path()).unwrap();
        let owner = Owner { id: "00000000".parse().unwrap(), host: String::new(), epoch: 0 };
        let records = Records::new("00000000".parse().unwrap(), owner);
        for request in ["a", "b"] {
            let series = Series { cluster: "lab".parse().unwrap(), ca_hash: Digest::of("") };
            let (request, expires) = (request.parse().unwrap(), Timestamp::UNIX_EPOCH);
            let order = RestoreOrder { request, backup: String::new(), series, epoch: 0, expires };
            let snapshot = folder.path().join("snapshot");
            std::fs::write(&snapshot, "").unwrap();
            state.order_restore(&order, &Pki::new(), &snapshot).unwrap();
        }
        let earlier = restore("a", None);
        clear_orders_that_are_over(&state, &records, Some(&earlier)).unwrap();
        assert_eq!(state.restore_order().unwrap().request, earlier.request);
        assert!(state.open_restore(&earlier.request).is_ok());

        clear_orders_that_are_over(&state, &records, None).unwrap();
        assert_eq!(state.restore_order(), None);
    }
}
