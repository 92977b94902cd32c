//! Reads a cluster over SSH, with commands that change nothing.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::StreamExt;
use serde_json::Value;

use crate::adapters::ssh::{Output, SshHosts};
use crate::model::{HostTarget, SshEndpoint};

const DEADLINE: Duration = Duration::from_secs(90);
const LONGEST_ANSWER: usize = 256 << 20;
const AT_A_TIME: usize = 16;
const MARKER: &str = "orbkeeper-answers\n";
const KUBECTL: &str =
    "kubectl --kubeconfig /etc/kubernetes/admin.conf --cache-dir= --request-timeout 60s";
/// Each line is `KEY=VALUE`.
const HOST_SCRIPT: &str = r#"
echo "hostname=$(cat /proc/sys/kernel/hostname)"
echo "kubelet=$(readlink /proc/"$(systemctl show --value --property MainPID kubelet)"/exe)"
echo "swap=$(tail -n +2 /proc/swaps | wc -l)"
echo "pods=$(ls /etc/kubernetes/manifests 2>/dev/null | tr '\n' ' ')"
echo "balancers=$(for unit in haproxy keepalived; do systemctl -q is-active $unit && printf '%s ' $unit; done)"
echo "settings=$(sha256sum </var/lib/kubelet/config.yaml)"
if [ -e /etc/kubernetes/manifests/kube-apiserver.yaml ]; then
  echo "keys=$(test -e /etc/kubernetes/pki/ca.key && test -e /etc/kubernetes/pki/etcd/ca.key && echo there)"
  diff=$(kubeadm upgrade diff "$1" --context-lines 0 2>/dev/null) || echo "undiffed=yes"
  echo "edits=$(echo "$diff" | sed -n 's/^-  *\(- \)\{0,1\}//p' | tr -s ' \n' ' ')"
  etcd=/etc/kubernetes/manifests/etcd.yaml
  echo "etcd=$(sed -n 's/^ *- --//p' $etcd | tr '\n' ' ')"
  echo "data=$(grep -cE '^ *(path: |- --data-dir=)/var/lib/etcd$' $etcd)"
fi
"#;

pub struct Found {
    pub ssh: SshEndpoint,
    /// In PEM.
    pub authority: String,
    pub cluster: Value,
    pub kubelet: Value,
    /// `None` if the cluster has no kube-proxy.
    pub kube_proxy: Option<Value>,
    pub nodes: Vec<Value>,
    /// Where each control plane's API server listens, by its Node's name.
    pub servers: BTreeMap<String, (IpAddr, u16)>,
    /// By its Node's name: what the script says of each host, or why it could not.
    pub hosts: BTreeMap<String, Result<BTreeMap<String, String>, String>>,
}

impl Found {
    /// A control plane is known to etcd by the address that it advertises.
    pub fn address_of(&self, node: &Value) -> Option<IpAddr> {
        let addresses = node["status"]["addresses"].as_array().into_iter().flatten();
        let mut internal = addresses.filter(|it| it["type"] == "InternalIP");
        let advertised = self.servers.get(name_of(node)).map(|(address, _)| *address);
        advertised.or_else(|| internal.find_map(|it| it["address"].as_str()?.parse().ok()))
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub async fn cluster(hosts: &SshHosts, ssh: SshEndpoint) -> Result<Found> {
    let ask = async |script: &str| read(hosts, &ssh, script, "").await;
    ask("test -e /etc/kubernetes/admin.conf || { echo it is no control plane >&2; false; }")
        .await?;
    let list = async |what: &str| -> Result<Vec<Value>> {
        let list: Value =
            serde_json::from_str(&ask(&format!("{KUBECTL} get {what} -o json")).await?)?;
        Ok(list["items"].as_array().cloned().unwrap_or_default())
    };
    let maps = list("configmaps -n kube-system").await?;
    let document = |name: &str, key: &str| -> Result<Option<Value>> {
        let text =
            maps.iter().find(|it| name_of(it) == name).and_then(|it| it["data"][key].as_str());
        text.map(serde_yaml::from_str).transpose().with_context(|| format!("cannot read {name}"))
    };
    let needed = |name, key| {
        document(name, key)?
            .with_context(|| format!("kubeadm did not make this cluster: it has no {name}"))
    };
    let server = |pod: &Value| {
        let annotations = &pod["metadata"]["annotations"];
        let place = annotations["kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"]
            .as_str()?;
        let place: std::net::SocketAddr = place.parse().ok()?;
        Some((pod["spec"]["nodeName"].as_str()?.to_owned(), (place.ip(), place.port())))
    };
    let mut found = Found {
        authority: ask("cat /etc/kubernetes/pki/ca.crt").await?,
        cluster: needed("kubeadm-config", "ClusterConfiguration")?,
        kubelet: needed("kubelet-config", "kubelet")?,
        kube_proxy: document("kube-proxy", "config.conf")?,
        nodes: list("nodes").await?,
        servers: list("pods -n kube-system -l component=kube-apiserver")
            .await?
            .iter()
            .filter_map(server)
            .collect(),
        hosts: BTreeMap::new(),
        ssh: ssh.clone(),
    };
    let version = found.cluster["kubernetesVersion"].as_str().unwrap_or_default();
    let visit = async |node: &Value| {
        let answer = match found.address_of(node) {
            Some(address) => {
                read(
                    hosts,
                    &SshEndpoint { address: address.to_string(), ..ssh.clone() },
                    HOST_SCRIPT,
                    version,
                )
                .await
            }
            None => Err(anyhow!("it has no address")),
        };
        let pairs = |text: String| {
            text.lines()
                .filter_map(|it| it.split_once('='))
                .map(|(key, value)| (key.into(), value.trim().into()))
                .collect()
        };
        (name_of(node).to_owned(), answer.map(pairs).map_err(|error| format!("{error:#}")))
    };
    let visited =
        futures::stream::iter(&found.nodes).map(visit).buffered(AT_A_TIME).collect().await;
    found.hosts = visited;
    Ok(found)
}

async fn read(hosts: &SshHosts, ssh: &SshEndpoint, script: &str, argument: &str) -> Result<String> {
    let host = HostTarget {
        name: "node".parse().map_err(|why| anyhow!("{why}"))?,
        ssh: ssh.clone(),
        key: None,
    };
    // The marker ends whatever login scripts print.
    let words = ["sh", "-c", &format!("echo {MARKER}{script}"), "sh", argument].map(String::from);
    let (mut output, mut complaint) = (Vec::new(), Vec::new());
    let gather = |stream, bytes: &[u8]| {
        let gathered =
            if matches!(stream, Output::Standard) { &mut output } else { &mut complaint };
        gathered.extend_from_slice(bytes);
        ensure!(gathered.len() <= LONGEST_ANSWER, "its answer has no end");
        Ok(())
    };
    let ran =
        tokio::time::timeout(DEADLINE, hosts.exec(&host, &words, tokio::io::empty(), gather)).await;
    ran.unwrap_or_else(|_| Err(anyhow!("no answer within {} s", DEADLINE.as_secs()))).map_err(
        |error| {
            let said = String::from_utf8_lossy(&complaint).lines().last().map(String::from);
            anyhow!("{}: {}", ssh.address, said.unwrap_or(format!("{error:#}")))
        },
    )?;
    let output = String::from_utf8_lossy(&output);
    Ok(output.split_once(MARKER).map_or("", |(_, answer)| answer).to_owned())
}
