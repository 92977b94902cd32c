//! What the clusters that are built without Orbkeeper have in common.

use serde_json::{Value, json};

use crate::harness::address;

/// A host's whole preparation. It takes the mirror's address and the last number of the host's own.
pub fn preparation(of_the_kubelet: &str) -> String {
    [include_str!("by_hand/containerd"), of_the_kubelet, include_str!("by_hand/balancer")].concat()
}

pub fn endpoint() -> String {
    format!("{}:8443", address(100))
}

/// The orb's own settings for `kubeadm init`, with none that Orbkeeper would add.
pub fn init_config(orb: &Value, certificate_key: &str) -> String {
    let (settings, api) = (&orb["cluster"]["kubeadm"], "kubeadm.k8s.io/v1beta4");
    let document = |api: &str, kind: &str, mut body: Value| {
        (body["apiVersion"], body["kind"]) = (json!(api), json!(kind));
        format!("---\n{body}\n")
    };
    let mut cluster = settings["clusterConfiguration"].clone();
    cluster["kubernetesVersion"] = json!("v1.32.3");
    cluster["imageRepository"] = orb["artifacts"]["imageRepository"].clone();
    cluster["networking"] = json!({"podSubnet": orb["cluster"]["network"]["podCidrs"][0]});
    cluster["controlPlaneEndpoint"] = json!(endpoint());
    // The first control plane has this address in every such cluster.
    let first = json!({"advertiseAddress": address(11)});
    let init = json!({"localAPIEndpoint": first, "certificateKey": certificate_key});
    let (kubelet, proxy) = (&settings["kubeletConfiguration"], &settings["kubeProxyConfiguration"]);
    [
        document(api, "InitConfiguration", init),
        document(api, "ClusterConfiguration", cluster),
        document("kubelet.config.k8s.io/v1beta1", "KubeletConfiguration", kubelet.clone()),
        document("kubeproxy.config.k8s.io/v1alpha1", "KubeProxyConfiguration", proxy.clone()),
    ]
    .concat()
}
