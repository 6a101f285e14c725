//! Finds one node's series by its name, without listing the others.

use std::collections::BTreeMap;

use super::Fleet;
use super::nodes::FleetNode;
use super::nodes::Source;
use super::targets::Exporter;
use super::targets::NAME_LABELS;
use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::matcher::any_of;
use evictcast_net::prometheus::matcher::quoted;

impl Fleet {
    /// The user's matchers, each after a comma.
    pub fn narrowing(&self) -> String {
        self.matchers.iter().map(|matcher| format!(",{matcher}")).collect()
    }

    pub fn node_named(&self, session: &QuerySession, name: &str) -> Result<FleetNode, String> {
        let narrowing = self.narrowing();
        let by_name = format!("{}{narrowing}", any_of("node", [name]));
        let info = session
            .series(&format!("kube_node_info{{{by_name}}}"), self.grid)?
            .pop()
            .unwrap_or_default();
        let hostnames = any_of("nodename", [name, name.split('.').next().unwrap_or(name)]);
        let unames =
            session.series(&format!("node_uname_info{{{hostnames}{narrowing}}}"), self.grid)?;
        let hosts = Vec::from_iter(
            info.get("internal_ip")
                .map(String::as_str)
                .into_iter()
                .chain([name])
                .filter(|host| !host.is_empty())
                .map(regex::escape),
        );
        let at_address =
            format!("instance=~{}", quoted(&format!(r"\[?({})\]?(:\d+)?", hosts.join("|"))));
        let by_uname = unames
            .iter()
            .filter_map(|labels| Some(any_of("instance", [labels.get("instance")?.as_str()])));
        let ways = Vec::from_iter(
            NAME_LABELS
                .map(|label| any_of(label, [name]))
                .into_iter()
                .chain(by_uname)
                .chain([at_address]),
        );
        let mut sources = BTreeMap::new();
        for (exporter, marker) in [
            (Exporter::Evictcast, "evictcast_signal_available_bytes"),
            (Exporter::Cadvisor, "container_memory_working_set_bytes"),
            (Exporter::Node, "node_memory_MemTotal_bytes"),
        ] {
            for matchers in ways.iter().map(|way| format!("{way}{narrowing}")) {
                if !session.series(&format!("{marker}{{{matchers}}}"), self.grid)?.is_empty() {
                    sources.insert(exporter, [Source { matchers, only_while: None }].into());
                    break;
                }
            }
        }
        let kubelet_version = info.get("kubelet_version").and_then(|version| version.parse().ok());
        Ok(FleetNode {
            name: name.to_owned(),
            sources,
            by_name,
            kubelet_version,
            is_present: false,
            policy: None,
        })
    }
}
