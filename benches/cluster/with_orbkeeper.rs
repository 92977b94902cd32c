//! Each step is one push, and is over when `current.yml` on the remote says that it has converged.

use std::fs;
use std::net::TcpListener;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::harness::{Lab, Run, address, command};
use crate::{Host, NEW, NEWCOMER, Side, founders};

pub const SIDE: Side = Side { name: "orbkeeper", create, upgrade, add_worker };

const WEBHOOK_SECRET: &str = "of-the-benchmark";

fn entry(host: Host) -> Value {
    json!({"name": host.0, "address": address(host.1), "pool": host.pool()})
}

fn create(lab: &Lab) -> Result<()> {
    fs::write(lab.daemon.program().with_file_name("webhook-secret"), WEBHOOK_SECRET)?;
    let listen = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    lab.daemon.amend_config(|config| {
        // The tests poll faster than users do.
        config["git"].as_object_mut().map(|git| git.remove("poll"));
        (config["git"]["webhookSecret"], config["listen"]) =
            (json!("webhook-secret"), json!(listen));
    })?;
    let revision = lab.repo.push("Describe the cluster", |orb| {
        let hosts = Vec::from_iter(founders().into_iter().map(entry));
        orb["cluster"]["endpoint"] = json!({"loadBalancer": "api", "listener": "kubeapi"});
        orb["providers"]["local"] = json!({"static": {"hosts": hosts}});
        orb["pools"]["control"]["nodes"] = json!(3);
        orb["loadBalancers"]["api"] = json!({
            "address": address(100),
            "pool": "control",
            "listeners": {"kubeapi": {"port": 8443, "to": {"pools": ["control"], "port": 6443}}},
        });
        orb["plugins"] = json!([]);
    })?;
    lab.daemon.start()?;
    await_convergence(lab, &revision)
}

fn upgrade(lab: &Lab) -> Result<()> {
    change(lab, "Upgrade", |orb| orb["cluster"]["kubernetes"] = json!(NEW))
}

fn add_worker(lab: &Lab) -> Result<()> {
    change(lab, "Add a worker", |orb| {
        let hosts = founders().into_iter().chain([NEWCOMER]).map(entry);
        orb["providers"]["local"]["static"]["hosts"] = hosts.collect();
        orb["pools"]["web"]["nodes"] = json!(3);
    })
}

/// Pushes, and calls the webhook as a forge would.
fn change(lab: &Lab, message: &str, edit: impl FnOnce(&mut Value)) -> Result<()> {
    let revision = lab.repo.push(message, edit)?;
    let config = fs::read(lab.daemon.program().with_file_name("orbconfig.yml"))?;
    let config: Value = serde_yaml::from_slice(&config)?;
    let listen = config["listen"].as_str().context("the daemon does not listen")?;
    command("curl")
        .args(["-fsS", "--noproxy", "*", "--data", "", "--header"])
        .args([format!("X-Gitlab-Token: {WEBHOOK_SECRET}"), format!("http://{listen}/webhook")])
        .text()?;
    await_convergence(lab, &revision)
}

fn await_convergence(lab: &Lab, revision: &str) -> Result<()> {
    // Running git five times a second would take processor time from the machines.
    let (branch, mut seen) = (lab.repo.remote.join("refs/heads/main"), None);
    lab.within(600, "the revision has converged", || {
        let tip = fs::read(&branch).ok();
        if tip.is_some() && tip == seen {
            return Ok(false);
        }
        let current = lab.repo.current()?;
        seen = tip;
        Ok(current["status"] == "converged" && current["revision"]["converged"] == revision)
    })
}
