//! The node agent: reports a host's facts and carries out tasks, for a daemon that speaks over SSH.

mod apply;
mod bus;
mod claim;
mod complaint;
mod disk;
mod download;
mod facts;
mod host;
mod jobs;
mod kubernetes;
mod lock;
mod memo;
mod netlink;
mod observer;
mod patience;
mod pipe;
mod program;
mod restarts;
mod rewrite;
mod scratch;
mod serve;
mod state;
mod tasks;
mod trial;
mod upkeep;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;

const USAGE: &str = "\
Orbkeeper's node agent. The daemon installs it and runs it over SSH.

usage: orbkeeper-agent serve [SSH_CONNECTION]   answer JSON requests on standard input
       orbkeeper-agent pipe PORT                connect standard input and output to 127.0.0.1:PORT
       orbkeeper-agent job ID                   carry out a task that `serve` has queued
       orbkeeper-agent --version";

pub fn main() -> ExitCode {
    let arguments: Vec<_> =
        std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [agent, "serve"] => serve::serve(Path::new(agent), ""),
        [agent, "serve", connection] => serve::serve(Path::new(agent), connection),
        [_, "pipe", port] => port.parse().context("not a port").and_then(pipe::pipe),
        [_, "job", id] => jobs::work(id),
        [_, "--version"] => {
            println!("orbkeeper-agent {}", env!("CARGO_PKG_VERSION"));
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
