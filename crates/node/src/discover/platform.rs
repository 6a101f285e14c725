//! Which platform this host runs, and so which of its files are generated.

use evictcast_formats::platform::{self, Clues, Platform};

use super::kubelet::{Distribution, Launch};
use crate::host::Host;

pub(super) fn find(host: &Host, launch: &Launch) -> Option<&'static Platform> {
    let build = match launch.distribution {
        Some(Distribution::K3s) => "+k3s",
        Some(Distribution::Rke2) => "+rke2",
        Some(Distribution::K0s) => "+k0s",
        Some(Distribution::MicroK8s) => return None,
        None => "",
    };
    let release = host.read_text("/etc/os-release").unwrap_or_default();
    let field = |name| {
        release
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap_or_default()
            .trim()
            .trim_matches(['"', '\''])
    };
    let given = launch
        .args
        .all(&["node-labels"])
        .filter_map(|flag| flag.value.as_deref());
    let labels = given
        .flat_map(|labels| labels.split(','))
        .filter_map(|label| label.split_once('='));
    platform::detect(&Clues {
        labels: &labels
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect(),
        system: &format!("{} {}", field("ID="), field("VERSION_ID=")),
        build,
        has_file: &|path| host.exists(path) == Ok(true),
    })
}
