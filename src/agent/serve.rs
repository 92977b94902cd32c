//! Answers the daemon's requests, each on a thread of its own, until the input ends.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::kubernetes::pki;
use super::observer::Observer;
use super::{jobs, tasks, trial};
use crate::wire::{Envelope, Reply, Request};

struct Server {
    /// This program, which jobs run as well.
    agent: PathBuf,
    observer: Observer,
}

/// Writes an empty line once it is ready. Jobs that are under way outlive it.
pub fn serve(agent: &Path, ssh_connection: &str) -> Result<()> {
    let server = Arc::new(Server { agent: agent.into(), observer: Observer::new(ssh_connection) });
    io::stdout().write_all(b"\n")?;
    for line in io::stdin().lines() {
        // serde's messages quote the input, which may hold a secret.
        let Envelope::<Value> { id, body } =
            serde_json::from_str(&line?).map_err(|_| anyhow!("a request is not an envelope"))?;
        let server = Arc::clone(&server);
        thread::Builder::new()
            .spawn(move || {
                let reply = serde_json::from_value(body)
                    .map_err(|_| anyhow!("the agent does not know this request"))
                    .and_then(|request| server.answer(request));
                let body = reply.unwrap_or_else(|error| Reply::Failed(format!("{error:#}")));
                send(&Envelope { id, body })
            })
            .context("cannot start a thread")?;
    }
    Ok(())
}

impl Server {
    fn answer(&self, request: Request) -> Result<Reply> {
        match request {
            Request::Facts => Ok(Reply::Facts(Box::new(self.observer.read()?))),
            Request::AwaitChange { known, seconds } => {
                self.observer.await_change(&known, Duration::from_secs(seconds))?;
                Ok(Reply::Done)
            }
            Request::Run { claim, task } => match tasks::carry_out_if_brief(&claim, &task)? {
                true => Ok(Reply::Done),
                false => jobs::run(&self.agent, claim, *task),
            },
            Request::Pki => pki::shared().map(Reply::Pki),
            Request::Credentials(request) => pki::credentials(&request).map(Reply::Credentials),
            Request::Reach(address) => Ok(Reply::Reached(trial::reaches(address))),
        }
    }
}

fn send(reply: &Envelope<Reply>) -> io::Result<()> {
    let mut line = serde_json::to_vec(reply)?;
    line.push(b'\n');
    io::stdout().lock().write_all(&line)
}
