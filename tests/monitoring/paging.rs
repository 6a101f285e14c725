//! How often a person is notified: simulated nodes, through real Prometheus and Alertmanager.

use std::process::Command;

use evictcast_formats::base::duration::parse_within;
use evictcast_testkit::run::{Outcome, program};
use serde_json::Value;

use crate::alertmanager::{Alertmanager, ROUTES};
use crate::fleet::Fleet;
use crate::shipped::{RULES, items, parsed, rules, rules_of, word};

const MINUTE: i64 = 60;

/// A node of 16Gi with the kubelet's default thresholds and two steady workloads. `ledger` has a
/// disruption budget, and both use more than they request, so they are early in line.
fn node(duration: &str, system: &str, more_pods: &str) -> String {
    format!(
        "
version: 1
duration: {duration}
node:
  memory: 16Gi
  system: {{memory: {system}}}
kubelet:
  version: '1.34'
  config:
    evictionHard: {{memory.available: 500Mi, nodefs.available: 10%, nodefs.inodesFree: 5%, \
         imagefs.available: 15%, imagefs.inodesFree: 5%}}
    systemReserved: {{memory: 1Gi}}
pods:
  - name: thumbs
    controller: deployment
    use: {{memory: {{0s: 900Mi, sawtooth: {{by: 400Mi, every: 100s}}}}}}
  - name: ledger
    controller: statefulset
    budget: {{min-available: 1}}
    use: {{memory: {{0s: 600Mi, noise: 30Mi}}}}
{more_pods}"
    )
}

/// It has priority over the other two, and leaks by this much a minute until it is deleted.
fn checkout(start: u32, leak: &str, deleted: &str) -> String {
    format!(
        "
  - name: checkout
    controller: deployment
    priority: 1000
    start: {start}m
    delete-at: {deleted}
    use: {{memory: {{0s: 500Mi, grows: {{by: {leak}, every: 1m}}}}}}"
    )
}

fn summaries(sent: &[Value]) -> Vec<&str> {
    let alerts = sent.iter().flat_map(|message| items(&message["alerts"]));
    alerts
        .map(|alert| word(&alert["annotations"]["summary"]))
        .collect()
}

/// The one notification that tells of a firing alert. Only the news of its end may follow.
#[track_caller]
fn only_page(sent: &[Value]) -> &Value {
    let statuses: Vec<_> = sent
        .iter()
        .map(|it| [word(&it["receiver"]), word(&it["status"])])
        .collect();
    assert_eq!(
        statuses,
        [["pager", "firing"], ["pager", "resolved"]],
        "{:#?}",
        summaries(sent)
    );
    &sent[0]
}

#[test]
fn a_week_of_a_healthy_fleet_notifies_nobody() {
    let busy_nodes = [
        // A heap that is collected near its limit, and a daily cycle.
        "
  - {name: heap, limits: {memory: 4Gi}, use: {memory: {0s: 2Gi, sawtooth: {by: 1Gi, every: 3m}}}}
  - {name: shop, use: {memory: {0s: 2Gi, sawtooth: {by: 4Gi, every: 24h}, noise: 200Mi}}}",
        // A job that takes half of the node every six hours, and logs that are rotated each day.
        "
  - {name: etl, use: {memory: {0s: 100Mi, sawtooth: {by: 8Gi, every: 6h}}}}
  - {name: logger, use: {empty-dir: {0s: 1Gi, sawtooth: {by: 40Gi, every: 24h}}}}",
        // A cache that warms up quickly, and then sits with an eighth of the node spare.
        "
  - {name: cache, start: 2h, use: {memory: {0s: 100Mi, 20m: 9Gi, noise: 300Mi}}}",
    ];
    let scenarios = busy_nodes.map(|pods| node("7d", "800Mi", pods));
    let fleet = Fleet::simulate(&scenarios, 120 * MINUTE);
    if let Some(sent) = fleet.play(rules_of(&[RULES])) {
        assert!(sent.is_empty(), "{:#?}", summaries(&sent));
    }
}

#[test]
fn a_leak_notifies_once_although_it_comes_back_and_says_enough_to_act_on() {
    let scenarios = [
        node("2h", "800Mi", &checkout(5, "500Mi", "75m")),
        node("2h", "800Mi", ""),
    ];
    let Some(sent) = Fleet::simulate(&scenarios, 2 * MINUTE).play(rules_of(&[RULES])) else {
        return;
    };
    let page = only_page(&sent);
    assert_eq!(page["commonLabels"]["node"], "node-0");
    let summary = word(&page["commonAnnotations"]["summary"]);
    for part in [
        "node-0 will start to evict pods in about ",
        " The cause is Deployment default/checkout.",
        " The kubelet would first evict default/thumbs, default/ledger-0.",
        " The kubelet would ignore the disruption budget of default/ledger-0.",
    ] {
        assert!(summary.contains(part), "{summary}");
    }
}

#[test]
fn another_workloads_leak_under_a_page_that_is_still_held_is_news() {
    let second = "
  - {name: second, controller: deployment, start: 45m, delete-at: 80m, use: {memory: {0s: 500Mi, \
                  grows: {by: 500Mi, every: 1m}}}}";
    let pods = checkout(5, "500Mi", "36m") + second;
    let fleet = Fleet::simulate(&[node("75m", "800Mi", &pods)], MINUTE);
    let Some(sent) = fleet.play(rules_of(&[RULES])) else {
        return;
    };
    let firing = |message: &Value| {
        let mut alerts = items(&message["alerts"]).iter();
        alerts.find(|alert| alert["status"] == "firing").unwrap()["labels"]["workload"].clone()
    };
    let workloads: Vec<_> = sent.iter().map(firing).collect();
    assert_eq!(
        workloads,
        ["Deployment default/checkout", "Deployment default/second"]
    );
}

#[test]
fn a_filling_disk_notifies_once() {
    let writer = "
  - {name: writer, controller: deployment, delete-at: 80m, use: {empty-dir: {0s: 0, grows: {by: \
                  2Gi, every: 1m}}}}";
    let fleet = Fleet::simulate(&[node("2h", "800Mi", writer)], 2 * MINUTE);
    let Some(sent) = fleet.play(rules_of(&[RULES])) else {
        return;
    };
    let page = only_page(&sent);
    assert_eq!(page["commonLabels"]["condition"], "DiskPressure");
    let summary = word(&page["commonAnnotations"]["summary"]);
    assert!(
        summary.contains("The cause is Deployment default/writer."),
        "{summary}"
    );
}

/// It reaches a node every six minutes, so that the first has long paged when the last does.
fn rollout() -> Fleet {
    let scenarios: Vec<_> = (0..8)
        .map(|index| node("130m", "800Mi", &checkout(5 + 6 * index, "500Mi", "85m")))
        .collect();
    Fleet::simulate(&scenarios, 2 * MINUTE)
}

#[test]
fn a_bad_rollout_notifies_once() {
    if let Some(sent) = rollout().play(rules_of(&[RULES])) {
        assert_eq!(only_page(&sent)["commonLabels"]["node"], "node-0");
    }
}

#[test]
fn with_the_extra_alerts_a_bad_rollout_still_notifies_once() {
    let mut rules = rules();
    // These are about what lasts for hours, or about the settings, so they cannot be hurried.
    rules.retain(|rule| {
        ![
            "EvictionForecast",
            "EvictionFinding",
            "EvictionPressureFlapping",
        ]
        .contains(&word(&rule["alert"]))
    });
    if let Some(sent) = rollout().play(rules) {
        only_page(&sent);
    }
}

#[test]
fn many_nodes_with_no_culprit_in_common_are_one_wave() {
    let daemon_leaks = node("40m", "{0s: 800Mi, 30m: 13Gi}", "");
    let fleet = Fleet::simulate(&vec![daemon_leaks; 5], 2 * MINUTE);
    let Some(sent) = fleet.play(rules_of(&[RULES])) else {
        return;
    };
    assert_eq!(sent.len(), 1, "{:#?}", summaries(&sent));
    assert_eq!(sent[0]["receiver"], "pager");
    assert_eq!(sent[0]["commonLabels"]["alertname"], "EvictionWave");
}

#[test]
fn each_workload_of_a_namespace_gets_its_own_warning_of_a_limit() {
    let pods = "
  - {name: first, limits: {memory: 1Gi}, use: {memory: {0s: 100Mi, 20m: 1Gi}}}
  - {name: second, start: 6m, limits: {memory: 1Gi}, use: {memory: {0s: 100Mi, 20m: 1Gi}}}";
    let fleet = Fleet::simulate(&[node("19m", "800Mi", pods)], MINUTE / 2);
    let Some(sent) = fleet.play(rules_of(&[RULES])) else {
        return;
    };
    let groups: Vec<_> = sent
        .iter()
        .map(|it| word(&it["groupLabels"]["owner_name"]))
        .collect();
    assert_eq!(groups, ["first", "second"]);
}

#[test]
fn the_route_of_a_limits_warning_spends_little_of_its_five_minutes() {
    let config = parsed(ROUTES);
    let routes = items(&config["route"]["routes"]);
    let route = routes
        .iter()
        .find(|route| route["matchers"].to_string().contains("PodLimitImminent"))
        .unwrap();
    for wait in ["group_wait", "group_interval"] {
        let most = std::time::Duration::from_mins(1);
        assert!(
            parse_within(word(&route[wait]), std::time::Duration::ZERO..=most).is_ok(),
            "{wait}"
        );
    }
}
#[test]
fn an_alert_holds_back_only_its_own_cluster_node_and_condition() {
    let Some(amtool) = program("amtool") else {
        return;
    };
    let Some(alertmanager) = Alertmanager::start() else {
        return;
    };
    let cases = [
        (false, "EvictionWave cluster=eu condition=PIDPressure"),
        (
            true,
            "EvictionImminent cluster=eu node=a condition=PIDPressure",
        ),
        (
            true,
            "EvictionPressure cluster=eu node=a condition=PIDPressure",
        ),
        (true, "EvictionIncident cluster=eu condition=PIDPressure"),
        (false, "EvictcastAgentDown node=d"),
        (true, "EvictcastBlind node=d"),
        (false, "EvictcastBlind node=e"),
        (
            false,
            "EvictionImminent cluster=us node=a condition=PIDPressure",
        ),
        (
            false,
            "EvictionImminent cluster=eu node=a condition=DiskPressure",
        ),
        (
            true,
            "UnwatchedDiskFilling cluster=eu node=a condition=DiskPressure",
        ),
        (
            false,
            "UnwatchedDiskFilling cluster=us node=a condition=DiskPressure",
        ),
        (
            false,
            "EvictionFinding cluster=eu node=a id=pressure-flapping",
        ),
        (
            false,
            "EvictionPressure cluster=eu node=b condition=DiskPressure",
        ),
        (
            true,
            "EvictionHeadroomLow cluster=eu node=b condition=DiskPressure",
        ),
        (
            false,
            "EvictionHeadroomLow cluster=eu node=b condition=MemoryPressure",
        ),
        (
            false,
            "EvictionPressureFlapping node=c condition=MemoryPressure",
        ),
        (
            true,
            "EvictionGracePeriodRunning node=c condition=MemoryPressure",
        ),
        (true, "EvictionFinding node=c id=pressure-flapping"),
        (false, "EvictionFinding node=c id=imagefs-unwatched"),
    ];
    for (index, (_, labels)) in cases.iter().enumerate() {
        let mut command = Command::new(&amtool);
        command
            .arg(format!(
                "--alertmanager.url=http://{}",
                alertmanager.served.address
            ))
            .args(["alert", "add"]);
        let outcome = Outcome::of(command.args(labels.split(' ')).arg(format!("case={index}")));
        assert_eq!(outcome.code, 0, "{outcome:?}");
    }
    for (index, (is_inhibited, labels)) in cases.iter().enumerate() {
        let alerts = alertmanager.alerts(&format!("filter=case%3D{index}"));
        assert_eq!(
            alerts[0]["status"]["state"] == "suppressed",
            *is_inhibited,
            "{labels}"
        );
    }
}
