//! The metrics of what was discovered: kubelet, settings, filesystems, findings and readers.

use evictcast_node::discover::kubelet::KubeletState;
use evictcast_node::host::stall::DAEMONS;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_signals::{Filesystem, Key, Origin};

use super::Scrape;

pub(crate) fn add(scrape: &mut Scrape, snapshot: &Snapshot) {
    let node = &snapshot.node;
    let labels = [("version", env!("CARGO_PKG_VERSION"))];
    scrape.add("build_info", "The version of evictcast.", &labels, 1.0);
    let labels = [
        (
            "runtime",
            node.runtime.map_or("unknown", |kind| kind.name()),
        ),
        ("state", node.kubelet_state_name()),
        ("version", &node.release.version.to_string()),
        ("version_assumed", &node.release.is_assumed().to_string()),
    ];
    scrape.add(
        "kubelet_info",
        "The kubelet whose settings are used.",
        &labels,
        1.0,
    );

    if let Some(pool) = node.pool() {
        let help = "The node's pool, if the kubelet's --node-labels name one.";
        scrape.add("pool_info", help, &[("pool", pool)], 1.0);
    }

    let period = node.policy().setting(Key::TransitionPeriod);
    let seconds = (*period.origin() != Origin::Unknown)
        .then(|| period.duration().unwrap_or_default().as_secs_f64());
    let help = "How long a condition stays true after its last met threshold.";
    scrape.add("pressure_transition_period_seconds", help, &[], seconds);
    let help = "How many of the settings on disk the kubelet would refuse.";
    scrape.add("settings_refused", help, &[], node.refusals.len() as f64);

    for (role, disk) in Filesystem::ALL
        .into_iter()
        .filter_map(|role| Some((role, node.disk(role).ok()?)))
    {
        let labels = [
            ("device", disk.mount.source.as_str()),
            ("directory", &disk.directory.to_string_lossy()),
            ("filesystem", role.name()),
            ("fstype", &disk.mount.fstype),
            ("mountpoint", &disk.mount.point.to_string_lossy()),
        ];
        scrape.add(
            "filesystem_info",
            "Where each of the kubelet's filesystems is.",
            &labels,
            1.0,
        );
    }
    for finding in &snapshot.checked.findings {
        let labels = [
            ("id", finding.id.name()),
            ("severity", finding.severity.name()),
        ];
        scrape.add(
            "finding",
            "A fault in how the node is set up.",
            &labels,
            1.0,
        );
    }

    for (daemon, stall) in DAEMONS.into_iter().zip(&snapshot.thrashing.stalls) {
        let help = "The share of the last 10 s in which the daemon's cgroup did nothing but wait \
                    for memory.";
        scrape.add(
            "memory_stall_ratio",
            help,
            &[("daemon", daemon)],
            stall.clone().ok(),
        );
    }
    let help =
        "Whether the kubelet or the runtime stalls for memory. Without PSI there is no series.";
    scrape.add(
        "thrashing",
        help,
        &[],
        snapshot.thrashing.is_warning.map(f64::from),
    );

    let is_hidden = matches!(node.kubelet_state(), Some(KubeletState::Hidden(_)));
    let settings = (
        "settings",
        node.policy().doubt().is_none() && !is_hidden,
        None,
    );
    let readers = snapshot
        .health
        .iter()
        .map(|health| (health.reader, health.is_up, health.took));
    let api = node
        .answers
        .as_ref()
        .filter(|answers| !answers.is_configz_behind_proxy())
        .map(|answers| ("configz", answers.configz.is_ok(), None));
    for (reader, is_up, took) in readers.chain([settings]).chain(api) {
        let labels = [("reader", reader)];
        scrape.add_reader(reader, is_up);
        let took = took.map(|took| took.as_secs_f64());
        let help = "How long the reader's last attempt took.";
        scrape.add("reader_duration_seconds", help, &labels, took);
    }
}
