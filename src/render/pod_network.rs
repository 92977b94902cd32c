//! The `routed` pod network: a bridge on each node, and a route to every other node's pods.

use ipnet::IpNet;
use serde_json::json;

use super::{file, fill, joined, lines, reloaded_unit, unit_file};
use crate::model::Orb;
use crate::wire::{Applied, Checker, File, HostSpec, ROUTE_PROTOCOL, Route, Table};

const UNIT: &str = "orbkeeper-routes.service";
const ROUTES_FILE: &str = "/etc/orbkeeper-node/routes";
const MASQUERADE_FILE: &str = "/etc/orbkeeper-node/masquerade.nft";
const GAP: &str = "@own@";

/// What is the same on every node, so that a plan renders the list of all routes only once.
pub struct PodNetwork {
    shared: HostSpec,
    unit: Form,
    /// By the number of ranges that the node has.
    cni: [Form; 3],
}

impl PodNetwork {
    pub fn new(orb: &Orb, routes: &[Route]) -> Self {
        let at_boot = routes.iter().map(|route| {
            format!("route replace {} via {} proto {ROUTE_PROTOCOL}", route.to, route.via)
        });
        let ranges = &orb.cluster.network.pod_cidrs;
        let family = |range: &IpNet| if range.addr().is_ipv4() { "ip" } else { "ip6" };
        let masquerade = ranges.iter().map(|range| {
            let template = include_str!("templates/masquerade.nft");
            fill(template, &[("family", &family(range)), ("pods", range)])
        });
        let names = ranges.iter().map(|range| format!("{} orbkeeper_routed", family(range)));
        let tables: Vec<_> = names.map(|name| Table { name, unit: UNIT.into() }).collect();
        let unload = lines("ExecStop=-nft delete table ", tables.iter().map(|table| &table.name));
        let shared = HostSpec {
            routes: routes.into(),
            files: vec![
                file(ROUTES_FILE, lines("", at_boot)),
                File {
                    check: Some(Checker::Nftables),
                    ..file(MASQUERADE_FILE, joined(masquerade, ""))
                },
            ],
            units: vec![reloaded_unit(UNIT, &[MASQUERADE_FILE])],
            tables,
            ..HostSpec::default()
        };
        let unit = fill(include_str!("templates/routes.service"), &[("unload", &unload)]);
        Self { shared, unit: Form::of(&unit), cni: std::array::from_fn(|it| Form::of(&cni(it))) }
    }

    /// `own` has the host's route for each address family, IPv4 first.
    pub fn on(&self, own: &[Route]) -> HostSpec {
        let mut spec = self.shared.clone();
        spec.files.extend(self.own_files(own));
        spec
    }

    /// The files determine the rest of the spec, whose digest would cover every route once more.
    pub fn is_on(&self, own: &[Route], applied: &Applied) -> bool {
        let own = self.own_files(own);
        applied.is_intact() && self.shared.files.iter().chain(&own).all(|it| applied.has_file(it))
    }

    fn own_files(&self, own: &[Route]) -> [File; 2] {
        let subnets: Vec<_> = own.iter().map(|route| route.to.to_string()).collect();
        let patterns = subnets.iter().map(|subnet| ["-e \" ", subnet, " \""].concat());
        let patterns = Vec::from_iter(patterns).join(" ");
        [
            unit_file(UNIT, &self.unit.with(&[patterns])),
            file("/etc/cni/net.d/10-orbkeeper.conflist", self.cni[own.len().min(2)].with(&subnets)),
        ]
    }
}

/// A text that is cut at its gaps once, and filled for every node.
struct Form(Vec<String>);

impl Form {
    fn of(text: &str) -> Self {
        Self(text.split(GAP).map(Into::into).collect())
    }

    fn with(&self, values: &[String]) -> String {
        let values = values.iter().map(String::as_str).chain([""]);
        Vec::from_iter(self.0.iter().zip(values).flat_map(|(part, value)| [part, value])).concat()
    }
}

/// The bridge's own masquerading stays off: it would hide pods' addresses from other nodes.
fn cni(ranges: usize) -> String {
    let ranges = vec![json!([{"subnet": GAP}]); ranges];
    let config = json!({
        "cniVersion": "0.4.0",
        "name": "orbkeeper",
        "plugins": [
            {
                "type": "bridge",
                "bridge": "cni0",
                "isDefaultGateway": true,
                "hairpinMode": true,
                "ipam": {"type": "host-local", "ranges": ranges},
            },
            {"type": "portmap", "capabilities": {"portMappings": true}},
        ],
    });
    format!("{config:#}\n")
}
