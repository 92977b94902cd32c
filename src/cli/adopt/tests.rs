use serde_json::{Value, json};

use super::describe::orb;
use super::survey::Found;

fn node(name: &str, number: u8, kubelet: &str) -> Value {
    json!({
        "metadata": {"name": name},
        "status": {
            "addresses": [{"type": "InternalIP", "address": format!("192.0.2.{number}")}],
            "nodeInfo": {"kubeletVersion": kubelet, "containerRuntimeVersion": "containerd://1.7.24"},
        },
    })
}

fn found() -> Found {
    let answers = |pairs: &[(&str, &str)]| {
        Ok(pairs.iter().map(|&(key, it)| (key.into(), it.into())).collect())
    };
    let control = [
        ("keys", "there"),
        ("data", "2"),
        ("etcd", "name=cp quota-backend-bytes=8"),
        ("edits", "--audit-log-maxage=9"),
        ("pods", "etcd.yaml kube-vip.yaml"),
    ];
    Found {
        ssh: super::endpoint("ops@192.0.2.1").unwrap(),
        authority: include_str!("../../../tests/fixtures/ca.crt").into(),
        cluster: json!({
            "clusterName": "kubernetes",
            "kubernetesVersion": "v1.32.3",
            "controlPlaneEndpoint": "k8s.example.com",
            "imageRepository": "registry.k8s.io",
            "networking": {"podSubnet": "10.244.0.0/16", "serviceSubnet": "10.96.0.0/12", "dnsDomain": "cluster.local"},
            "certificatesDir": "/etc/kubernetes/pki",
            "etcd": {"local": {"dataDir": "/var/lib/etcd"}},
            "apiServer": {"extraArgs": [{"name": "profiling", "value": "false"}]},
            "scheduler": {},
        }),
        kubelet: json!({"kind": "KubeletConfiguration", "syncFrequency": "0s", "resolvConf": "", "healthzPort": 10248}),
        kube_proxy: Some(
            json!({"mode": "", "conntrack": {"maxPerCore": 0, "min": null}, "ipvs": {"strictARP": false}}),
        ),
        nodes: vec![node("cp", 1, "v1.32.3"), node("new", 2, "v1.32.3"), node("old", 3, "v1.31.7")],
        servers: [("cp".into(), ([192, 0, 2, 1].into(), 6443))].into(),
        hosts: [
            ("cp".into(), answers(&control)),
            (
                "new".into(),
                answers(&[("kubelet", "/usr/bin/kubelet"), ("swap", "1"), ("hostname", "NEW")]),
            ),
            ("old".into(), Err("192.0.2.3 port 22 does not answer".into())),
        ]
        .into(),
    }
}

#[test]
fn the_orb_holds_what_differs_from_the_defaults_and_the_notes_name_the_rest() {
    let (text, notes) = orb(&found()).unwrap();
    insta::assert_snapshot!(format!(
        "{text}---\n{}\n---\n{}",
        notes.changes.join("\n"),
        notes.losses.join("\n")
    ));
}

#[test]
fn a_cluster_that_cannot_be_run_is_refused_with_the_reason() {
    type Edit = fn(&mut Found);
    let edits: [(Edit, &str); 7] = [
        (
            |it| it.cluster["certificatesDir"] = json!("/etc/kubernetes/ssl"),
            "are in /etc/kubernetes/ssl",
        ),
        (
            |it| drop(it.hosts.insert("cp".into(), Ok([("data".into(), "1".into())].into()))),
            "not in /var/lib/etcd on cp",
        ),
        (|it| it.cluster["etcd"] = json!({"external": {"endpoints": []}}), "external etcd"),
        (|it| it.cluster["etcd"]["local"]["dataDir"] = json!("/srv"), "stays in /var/lib/etcd"),
        (
            |it| it.nodes[1]["status"]["nodeInfo"]["containerRuntimeVersion"] = json!("cri-o://1"),
            "new runs cri-o",
        ),
        (|it| it.nodes[0] = node("cp", 1, "v1.31.7"), "finish that upgrade first"),
        (
            |it| drop(it.hosts.insert("cp".into(), Ok([("keys".into(), String::new())].into()))),
            "missing on cp",
        ),
    ];
    for (edit, reason) in edits {
        let mut found = found();
        edit(&mut found);
        let refusal = orb(&found).err().unwrap().to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
}
