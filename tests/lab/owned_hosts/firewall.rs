//! Changes of the firewall. The harmful ones drop a rule that only the hosts' owner knows the need for.

use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{ALIAS_OF_CP2, INGRESS, NODES, OUTSIDER};
use crate::harness::{Lab, Machine, Probe, Running, address, without_a_failed_request};

fn drop_rule(lab: &Lab, name: &str) -> Result<()> {
    let push = lab.repo.push(&format!("Drop the rule {name}"), |orb| {
        if let Some(rules) = orb["firewall"]["rules"].as_array_mut() {
            rules.retain(|rule| rule["name"] != name);
        }
    });
    push.map(drop)
}

fn hosts_without(rule: &str) -> Result<Vec<&'static str>> {
    let mut hosts = Vec::new();
    for (name, ..) in NODES {
        if !Machine::bare(name).sh("nft list table inet orbkeeper")?.contains(rule) {
            hosts.push(name);
        }
    }
    Ok(hosts)
}

fn trials(host: &str) -> Result<usize> {
    let journal = Machine::bare(host).sh("journalctl --unit orbkeeper-firewall-revert.timer")?;
    Ok(journal.matches("Started").count())
}

fn trials_beyond_cp1() -> Result<usize> {
    NODES[1..].iter().map(|(name, ..)| trials(name)).sum()
}

fn add_nat(host: &str, hook: &str, rule: &str) -> Result<()> {
    let table = format!("table ip site {{ chain nat {{ type nat hook {hook}; {rule}; }}; }}");
    Machine::bare(host).sh(&format!("nft '{table}'")).map(drop)
}

pub fn a_cut_peer_condemns_the_rules(lab: &Lab) -> Result<()> {
    let (desired, earlier) = (lab.repo.desired()?, trials_beyond_cp1()?);
    add_nat(
        "cp2",
        "postrouting priority 50",
        &format!("tcp dport 2380 snat to {}", address(ALIAS_OF_CP2)),
    )?;
    drop_rule(lab, "old-peer")?;
    lab.within(150, "the rules are condemned", || {
        Ok(lab.repo.wait_mentioning("cp1 took back the new firewall rules")?.is_some())
    })?;
    let reason = lab.until_wait("took back the new firewall rules")?;
    ensure!(reason.contains("cp2 cannot connect to etcd on cp1"), "the reason is {reason}");
    ensure!(hosts_without("old-peer")?.is_empty(), "a host has kept the new rules");
    ensure!(earlier > 0 && trials_beyond_cp1()? == earlier, "a second host got the rules");

    Machine::bare("cp2").sh("nft delete table ip site")?;
    lab.repo.push_text("Revert", &desired)?;
    lab.converge_within(90)
}

pub fn a_lockout_ends_by_itself(lab: &Lab) -> Result<()> {
    let (host, earlier) = (Machine::bare("cp1"), trials_beyond_cp1()?);
    let ssh = format!("{}:22", address(NODES[0].1)).parse()?;
    let answers = || TcpStream::connect_timeout(&ssh, Duration::from_secs(1)).is_ok();
    host.sh("systemd-run /usr/sbin/sshd -D -p 2222 -o PidFile=none")?;
    add_nat("cp1", "prerouting priority -50", "tcp dport 22 redirect to :2222")?;
    lab.within(10, "SSH answers through the redirection", || Ok(answers()))?;

    drop_rule(lab, "side-door")?;
    lab.within(60, "the bastion is locked out", || Ok(!answers()))?;
    let locked = Instant::now();
    lab.daemon.kill()?;
    ensure!(hosts_without("side-door")? == ["cp1"], "the rules are not on cp1 alone");
    ensure!(host.holds("grep side-door /etc/orbkeeper-node/firewall.nft")?, "they are saved");
    lab.within(75, "the host lets the bastion in again", || Ok(answers()))?;
    eprintln!("The lock-out lasted for {:.0?}", locked.elapsed());
    ensure!(trials_beyond_cp1()? == earlier, "a second host got the rules");
    host.sh("nft delete table ip site").map(drop)
}

/// Without the redirection, the last stage's change is harmless.
pub fn new_rules_disturb_nothing(lab: &Lab) -> Result<()> {
    let hosts = NODES.map(|(name, ..)| Machine::bare(name));
    let theirs =
        "table inet theirs { chain in { type filter hook input priority 5; tcp dport 9 drop; }; }";
    let other_tables = || {
        let script = "nft --stateless list ruleset | sed '/^table inet orbkeeper {/,/^}/d'";
        hosts.iter().map(|host| host.sh(script)).collect::<Result<Vec<_>>>()
    };
    hosts.iter().try_for_each(|host| host.sh(&format!("nft '{theirs}'")).map(drop))?;
    // kube-proxy writes its tables anew now and then, in another order.
    let sorted = |tables: Vec<String>| {
        let mut lines: Vec<_> = tables.concat().lines().map(String::from).collect();
        lines.sort();
        lines
    };
    let (before, running) = (sorted(other_tables()?), Running::on(&hosts)?);
    ensure!(before.iter().any(|line| line.contains("kube-proxy")));

    let app = Probe { url: format!("http://{}/", address(INGRESS)), expected: "Hello" };
    without_a_failed_request(lab, &[app], || {
        lab.daemon.start()?;
        lab.converge_within(240)
    })?;
    ensure!(hosts_without("side-door")?.len() == NODES.len(), "a host has the old rules");
    ensure!(sorted(other_tables()?) == before, "another table has changed");
    running.expect_undisturbed()
}

/// The last stage has left one worker dead.
pub fn a_host_joins(lab: &Lab) -> Result<()> {
    let (name, host) = (OUTSIDER.0, Machine::bare(OUTSIDER.0));
    host.sh("nft 'table inet theirs { chain in { type filter hook input priority 5; tcp dport 10250 drop; }; }'")?;
    lab.repo.push("Add a worker", |orb| {
        if let Some(hosts) = orb["providers"]["local"]["static"]["hosts"].as_array_mut() {
            hosts.push(json!({"name": name, "address": address(OUTSIDER.1), "pool": "web"}));
        }
        orb["pools"]["web"]["nodes"] = json!(3);
    })?;
    lab.within(180, "the other firewall is reported", || {
        Ok(lab.repo.wait_mentioning("cannot connect to the kubelet on w3")?.is_some())
    })?;
    ensure!(!host.holds("test -e /etc/kubernetes/pki/ca.crt")?, "the join has begun");

    host.sh("nft delete table inet theirs")?;
    lab.within(180, "it has joined", || {
        let node = lab.kubectl(&format!("get node {name} --no-headers"))?;
        Ok(node.contains(" Ready"))
    })?;
    for witness in ["cp1", "cp2", name] {
        let peers = Machine::bare(witness).sh("nft list set inet orbkeeper machines")?;
        for number in NODES.map(|(_, number, _)| number).into_iter().chain([OUTSIDER.1]) {
            ensure!(peers.contains(&address(number)), "{witness} lets in only {peers}");
        }
    }
    Ok(())
}
