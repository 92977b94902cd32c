//! The firewall, the load balancers and drift, on dual-stack hosts with two interfaces each.

mod balancers;
mod drift;
mod firewall;
mod reboot;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::harness::{Images, Lab, Machine, address, expect_all, expect_names};

const NODES: [(&str, u8, &str); 4] =
    [("cp1", 11, "control"), ("cp2", 12, "control"), ("w1", 21, "web"), ("w2", 22, "web")];
/// Outside the cluster, until the last stage.
const OUTSIDER: (&str, u8) = ("w3", 23);
const API: u8 = 100;
const INGRESS: u8 = 101;
/// Second addresses of machines.
const SSH_OF_CP2: u8 = 112;
const ALIAS_OF_CP2: u8 = 212;

#[test]
#[ignore = "needs Docker: run tests/run.sh --all"]
fn hosts_are_guarded_balanced_and_kept_as_declared() -> Result<()> {
    Lab::run(
        "owned-hosts",
        Images::Default,
        &[
            ("a cluster comes up", a_cluster_comes_up),
            ("Kubernetes uses the declared addresses, in both families", the_addresses_are_used),
            ("listeners check, admit and name their clients", balancers::listeners_do_as_declared),
            (
                "only declared ports answer, and swap stays off after a reboot",
                reboot::changes_nothing,
            ),
            (
                "a rule that cuts etcd's peers goes no further",
                firewall::a_cut_peer_condemns_the_rules,
            ),
            (
                "a host that locks the bastion out reverts by itself",
                firewall::a_lockout_ends_by_itself,
            ),
            (
                "new rules leave other tables and pod traffic alone",
                firewall::new_rules_disturb_nothing,
            ),
            ("drift is repaired in time, and reported", drift::is_repaired_and_reported),
            ("new content for a plain file takes no job", a_file_is_rewritten),
            (
                "the address leaves a dead holder in time",
                balancers::the_address_outlives_its_holder,
            ),
            ("another firewall holds up a join, and a dead host does not", firewall::a_host_joins),
        ],
    )
}

fn ipv6(number: u8) -> String {
    format!("fd00:29::{number}")
}

fn boot(lab: &Lab, name: &str, number: u8, pool: &str) -> Result<Value> {
    let entry = lab.boot(name, number, pool, "machine")?;
    let host = Machine::bare(name);
    let unit = format!(
        "[Unit]\nBefore=kubelet.service orbkeeper-routes.service\n[Service]\nType=oneshot\n\
         ExecStart=/usr/local/sbin/site {number}\n[Install]\nWantedBy=multi-user.target\n"
    );
    host.write("/usr/local/sbin/site", "755", include_str!("owned_hosts/site"))?;
    host.write("/etc/systemd/system/site.service", "644", &unit)?;
    host.sh("systemctl enable --now site")?;
    Ok(entry)
}

fn a_cluster_comes_up(lab: &Lab) -> Result<()> {
    let hosts = NODES.map(|(name, number, pool)| boot(lab, name, number, pool));
    let mut hosts = hosts.into_iter().collect::<Result<Vec<_>>>()?;
    boot(lab, OUTSIDER.0, OUTSIDER.1, "web")?;
    for number in [SSH_OF_CP2, ALIAS_OF_CP2] {
        Machine::bare("cp2").sh(&format!("ip address add {}/16 dev eth0", address(number)))?;
    }
    hosts[1]["ssh"] = json!({"address": address(SSH_OF_CP2)});
    reboot::give_swap()?;

    lab.repo.push("Describe the cluster", |orb| {
        let (network, outsider) = (&mut orb["cluster"]["network"], address(OUTSIDER.1));
        network["podCidrs"] = json!([network["podCidrs"][0], "fd00:29:1::/56"]);
        network["serviceCidrs"] = json!(["10.96.0.0/12", "fd00:29:2::/112"]);
        orb["cluster"]["name"] = json!("owned");
        orb["cluster"]["endpoint"] = json!({"loadBalancer": "api", "listener": "kubeapi"});
        orb["providers"]["local"] = json!({"static": {"hosts": hosts}});
        orb["pools"]["control"]["nodes"] = json!(2);
        orb["pools"]["web"]["labels"] = json!({"tier": "front"});
        orb["pools"]["web"]["taints"] = json!([{"key": "edge", "effect": "PreferNoSchedule"}]);
        orb["host"]["files"] = json!({"/etc/motd": {"content": "Managed from git.\n"}});
        orb["host"]["sysctls"] = json!({"net.core.somaxconn": 4321});
        orb["firewall"]["rules"] = json!([
            {"name": "metrics", "pools": ["web"], "ports": [9100], "from": [outsider, ipv6(OUTSIDER.1)]},
            {"name": "old-peer", "ports": [2380], "from": [address(ALIAS_OF_CP2)]},
            {"name": "side-door", "ports": [2222], "from": [address(1)]},
        ]);
        orb["loadBalancers"]["api"] = json!({
            "address": address(API),
            "pool": "control",
            "listeners": {"kubeapi": {"port": 8443, "to": {"pools": ["control"], "port": 6443}}},
        });
        orb["loadBalancers"]["ingress"] = json!({
            "address": address(INGRESS),
            "pool": "web",
            "listeners": {
                "http": {"port": 80, "to": {"pools": ["web"], "port": 30080}, "health": {"path": "/"}},
                "echo": {
                    "port": 7001,
                    "to": {"pools": ["web"], "port": 7000},
                    "from": [outsider],
                    "proxyProtocol": "v2",
                    "health": {"port": 7002, "path": "/healthz?a=%2F", "status": 204},
                },
            },
        });
    })?;
    lab.daemon.start()?;
    lab.converge_within(400)?;
    expect_names("the members", &lab.members()?, &NODES.map(|(name, ..)| name))?;
    lab.await_pods()
}

fn the_addresses_are_used(lab: &Lab) -> Result<()> {
    let check = |(name, number, pool): (&str, u8, &str)| {
        let node = lab.kubectl_json(&format!("get node {name}"))?;
        let listed = node["status"]["addresses"].as_array().into_iter().flatten();
        let internal = listed.filter(|it| it["type"] == "InternalIP").map(|it| &it["address"]);
        let (found, own) = (json!(internal.collect::<Vec<_>>()), address(number));
        ensure!(found == json!([own, ipv6(number)]), "the kubelet of {name} has {found}");
        if pool == "control" {
            let etcd = Machine::bare(name).sh("ss -Hltn sport = 2380")?;
            ensure!(etcd.contains(&format!(" {own}:2380")), "etcd on {name} listens as {etcd}");
        }
        Ok(())
    };
    expect_all(NODES.map(check))?;
    let slice = lab.kubectl_json("get endpointslice kubernetes")?;
    let servers = slice["endpoints"].as_array().into_iter().flatten();
    let servers = servers.filter_map(|it| Some(it["addresses"][0].as_str()?.to_owned()));
    expect_names("the API servers", &servers.collect(), &[&address(11), &address(12)])?;

    // Every node reaches every pod of the app, wherever that runs.
    let pods = lab.kubectl("get pods --selector app=web --output jsonpath={..podIPs[1].ip}")?;
    ensure!(pods.matches("fd00:29:1:").count() == 2, "the pods' IPv6 addresses are {pods:?}");
    for (pod, (node, ..)) in pods.split(' ').flat_map(|pod| NODES.map(|node| (pod, node))) {
        lab.within(20, &format!("{node} reaches {pod}"), || {
            Machine::bare(node).holds(&format!("curl -fm3 'http://[{pod}]:8080' | grep Hello"))
        })?;
    }
    Ok(())
}

fn a_file_is_rewritten(lab: &Lab) -> Result<()> {
    let host = Machine::bare("w2");
    let jobs = || host.sh("journalctl --quiet | grep -c 'Started .*Orbkeeper: apply'");
    let before = jobs()?;
    lab.repo.push("Greet", |orb| orb["host"]["files"]["/etc/motd"]["content"] = json!("Hello"))?;
    lab.converge()?;
    ensure!(host.sh("cat /etc/motd")? == "Hello", "the file is as it was");
    ensure!(jobs()? == before, "a job was started");

    host.sh("rm /etc/motd")?;
    lab.within(30, "a job has put the new content back", || {
        Ok(host.sh("cat /etc/motd")? == "Hello" && jobs()? != before)
    })
}
