//! Stages that give real hosts certificates with little life left, or none.

use std::thread::sleep;
use std::time::Duration;

use super::*;
use crate::harness::without_a_failed_request;

const DAY: u32 = 24 * 3600;

fn reissue(name: &str, seconds: u32) -> Result<()> {
    let kind = |kind| format!("---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: {kind}");
    let (init, cluster) = (kind("InitConfiguration"), kind("ClusterConfiguration"));
    machine(name).sh(&format!(
        "cat >/tmp/short.yml <<END\n{init}\nlocalAPIEndpoint: {{advertiseAddress: $(hostname -i | cut -d' ' -f1)}}\n\
         {cluster}\nkubernetesVersion: v1.32.3\ncertificateValidityPeriod: {seconds}s\nEND\n\
         kubeadm certs renew all --config /tmp/short.yml"
    ))?;
    Ok(())
}

fn lasts_for_months(name: &str, file: &str) -> Result<bool> {
    machine(name).holds(&format!("openssl x509 -checkend {} -in {file}", 300 * DAY))
}

fn until_renewed(lab: &Lab, names: &[&str]) -> Result<()> {
    for name in names {
        lab.until(&format!("{name} has new certificates"), || {
            lasts_for_months(name, "/etc/kubernetes/pki/apiserver.crt")
        })?;
    }
    lab.until("the orb has converged", || {
        let current = lab.repo.current()?;
        Ok(current["status"] == "converged" && lab.members()?.len() == 5)
    })
}

pub fn renewed_ahead_of_time(lab: &Lab) -> Result<()> {
    without_a_failed_request(lab, &probes(), || {
        reissue("control-2", 100 * DAY)?;
        lab.until("the renewal", || {
            Ok(lab.repo.history()?.contains("renew control-2's certificates"))
        })?;
        until_renewed(lab, &["control-2"])
    })
}

pub fn renewed_once_expired(lab: &Lab) -> Result<()> {
    let kubelet = "/var/lib/kubelet/pki/kubelet-client-current.pem";
    lab.daemon.stop()?;
    let expired = machine("control-1").sh(
        "cd /etc/kubernetes/pki
         openssl req -new -newkey rsa:2048 -nodes -keyout /tmp/key -subj /O=system:nodes/CN=system:node:web-1 2>/dev/null |
           openssl x509 -req -CA ca.crt -CAkey ca.key -set_serial 1 -days 0 2>/dev/null
         cat /tmp/key",
    )?;
    machine("web-1").sh(&format!("echo '{expired}' >{kubelet}; systemctl restart kubelet"))?;
    CONTROL_PLANES.iter().try_for_each(|name| reissue(name, 1))?;
    sleep(Duration::from_secs(2));
    for name in CONTROL_PLANES {
        machine(name).sh("kill -9 $(pidof kube-apiserver)")?;
    }
    sleep(Duration::from_secs(10));
    ensure!(probes()[0].ask().is_err(), "the API is still up");

    lab.daemon.start()?;
    lab.until("the kubelet has a new certificate", || lasts_for_months("web-1", kubelet))?;
    until_renewed(lab, &CONTROL_PLANES)?;
    expect_whole(lab, &CONTROL_PLANES, &WORKERS)
}
