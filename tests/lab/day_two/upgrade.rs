//! Two minors in one push, and new settings, while clients keep asking.

use super::*;
use crate::harness::{Images, without_a_failed_request};

#[test]
#[ignore = "needs Docker: run tests/run.sh --all"]
fn upgrades_and_new_settings_lose_no_request() -> Result<()> {
    Lab::run(
        "upgrade",
        Images::Default,
        &[
            CREATION,
            ("one push goes from 1.32.3 to 1.34.3, across a kill -9", two_minors_in_one_push),
            ("new settings restart one machine at a time", new_settings_roll_out),
        ],
    )
}

fn two_minors_in_one_push(lab: &Lab) -> Result<()> {
    without_a_failed_request(lab, &probes(), || {
        lab.repo.push("Upgrade to 1.34.3", |orb| {
            orb["cluster"]["kubernetes"] = json!("1.34.3");
            orb["cluster"]["upgradeVia"] = json!(["1.33.4"]);
        })?;
        for moment in ["upgrade the API server of", "update the kubelet of"] {
            lab.until(moment, || Ok(lab.daemon.log()?.contains(moment)))?;
            lab.daemon.crash_and_restart()?;
        }
        lab.converge()
    })?;

    expect_whole(lab, &CONTROL_PLANES, &WORKERS)?;
    let outdated =
        lab.nodes_where(|node| node["status"]["nodeInfo"]["kubeletVersion"] != "v1.34.3")?;
    expect_names("the outdated nodes", &outdated, &[])?;
    expect_flag(&CONTROL_PLANES, "--event-ttl=3h")?;
    expect_names("the nodes with the pool's settings", &nodes_with_room_for(lab, "42")?, &WORKERS)?;
    expect_in_order(
        lab,
        &[
            "control plane to 1.33.4",
            "kubelets for 1.33.4",
            "control plane to 1.34.3",
            "kubelets for 1.34.3",
        ],
    )?;
    let drains = lab.daemon.log()?.matches("action started: cordon").count();
    ensure!(drains == 10, "five machines were drained {drains} times in two hops");
    Ok(())
}

fn new_settings_roll_out(lab: &Lab) -> Result<()> {
    without_a_failed_request(lab, &probes(), || {
        lab.repo.push("Change settings", |orb| {
            api_server_flags(orb)[0]["value"] = json!("4h");
            orb["cluster"]["kubeadm"]["kubeProxyConfiguration"]["nftables"] =
                json!({"syncPeriod": "40s"});
            orb["pools"]["web"]["kubeletConfiguration"] = json!({"maxPods": 43});
        })?;
        lab.converge()
    })?;

    expect_whole(lab, &CONTROL_PLANES, &WORKERS)?;
    expect_flag(&CONTROL_PLANES, "--event-ttl=4h")?;
    expect_names("the nodes with the pool's settings", &nodes_with_room_for(lab, "43")?, &WORKERS)?;
    let proxy = lab.kubectl("get configmap kube-proxy --namespace kube-system --output yaml")?;
    ensure!(proxy.contains("syncPeriod: 40s"), "kube-proxy has its old settings");
    let history = lab.repo.history()?;
    let steps = history
        .split([';', '\n'])
        .filter(|it| it.contains("reconfigure") || it.contains("return control"));
    let starts: Vec<_> = steps.map(|step| step.contains("reconfigure")).collect();
    ensure!(starts == [true, false].repeat(3), "the control planes did not take turns:\n{history}");
    Ok(())
}
