//! Clients that ask four times a second, each time over a new connection and with no retry.

use std::process::{Command, Output};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::{SignedDuration, Timestamp};

use super::Lab;

const INTERVAL: Duration = Duration::from_millis(250);
/// A request that takes longer has failed.
const PATIENCE: &str = "5";
/// etcd fails the reads that are under way when its leader changes.
const LEADER_CHANGED: &str = "etcdserver: leader changed";
const AROUND_A_MOVE: SignedDuration = SignedDuration::from_secs(1);

pub struct Probe {
    pub url: String,
    /// What a good answer holds.
    pub expected: &'static str,
}

#[derive(Debug, thiserror::Error)]
#[error("at {time:.2}: {words}")]
struct Failure {
    time: Timestamp,
    words: String,
}

impl Probe {
    /// Of an object that kubeadm lets anyone read, and that comes from etcd.
    pub fn of_api(endpoint: &str) -> Self {
        let url =
            format!("https://{endpoint}/api/v1/namespaces/kube-public/configmaps/cluster-info");
        Self { url, expected: "kubeconfig" }
    }

    pub fn ask(&self) -> Result<Duration> {
        let (sent, time) = (Instant::now(), Timestamp::now());
        let mut curl = Command::new("curl");
        curl.args([
            "-sSk",
            "--fail-with-body",
            "--noproxy",
            "*",
            "--max-time",
            PATIENCE,
            &self.url,
        ]);
        let Output { status, stdout, stderr } = curl.output()?;
        let [answer, complaint] = [&stdout, &stderr].map(|it| String::from_utf8_lossy(it));
        let is_good = status.success() && answer.contains(self.expected);
        let words = format!("{} {}", complaint.trim(), answer.replace('\n', ""));
        ensure!(is_good, Failure { time, words });
        Ok(sent.elapsed())
    }

    /// A slow answer does not put off the next request.
    fn repeat_until(&self, is_over: &AtomicBool) -> Vec<Result<Duration>> {
        thread::scope(|scope| {
            let (mut pending, mut answers, mut due) = (Vec::new(), Vec::new(), Instant::now());
            while !is_over.load(Ordering::Relaxed) {
                pending.push(scope.spawn(|| self.ask()));
                answers.extend(pending.extract_if(.., |it| it.is_finished()).map(|it| it.join()));
                due += INTERVAL;
                thread::sleep(due.saturating_duration_since(Instant::now()));
            }
            answers.extend(pending.into_iter().map(|it| it.join()));
            answers.into_iter().map(|it| it.unwrap_or_else(|_| Err(anyhow!("a panic")))).collect()
        })
    }
}

/// Ends the probing also when the work panics.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Returns the requests that failed during the work, and how many were sent.
pub fn collect_failures(
    probes: &[Probe],
    work: impl FnOnce() -> Result<()>,
) -> Result<(Vec<anyhow::Error>, usize)> {
    let is_over = &AtomicBool::new(false);
    thread::scope(|scope| {
        let start = |probe| scope.spawn(move || Probe::repeat_until(probe, is_over));
        let clients: Vec<_> = probes.iter().map(start).collect();
        let finish = Finish(is_over);
        let outcome = work();
        drop(finish);

        let (mut failed, mut sent) = (Vec::new(), 0);
        for (probe, client) in probes.iter().zip(clients) {
            let answers = client.join().map_err(|_| anyhow!("a client panicked"))?;
            let failures: Vec<_> = answers.iter().filter_map(|it| it.as_ref().err()).collect();
            let slowest = answers.iter().flatten().max().context("no request was answered")?;
            let counts = format!("{} of {} requests failed", failures.len(), answers.len());
            eprintln!("{counts}, and the slowest took {slowest:.1?}: {}", probe.url);
            failures.iter().for_each(|failure| eprintln!("  {failure:#}"));
            sent += answers.len();
            failed.extend(answers.into_iter().filter_map(Result::err));
        }
        outcome.map(|()| (failed, sent))
    })
}

/// But for those that etcd fails at the very moment at which the daemon moves its leader.
pub fn without_a_failed_request(
    lab: &Lab,
    probes: &[Probe],
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (failures, _) = collect_failures(probes, work)?;
    let log = lab.daemon.log()?;
    let moves = log.lines().filter(|line| line.contains("action started: move etcd's leader"));
    let moves: Vec<Timestamp> = moves.filter_map(|it| it.split(' ').next()?.parse().ok()).collect();
    let is_of_a_move = |Failure { time, words }: &Failure| {
        words.contains(LEADER_CHANGED)
            && moves.iter().any(|moved| moved.duration_since(*time).abs() < AROUND_A_MOVE)
    };
    let failed = failures.iter().filter(|it| !it.downcast_ref().is_some_and(is_of_a_move)).count();
    ensure!(failed == 0, "{failed} requests failed");
    Ok(())
}
