//! `replay --prometheus` on the series and labels that kube-prometheus-stack keeps by default.

use std::ops::RangeInclusive;

use evictcast_testkit::backfill::{Backfill, START, Tsdb};
use evictcast_testkit::kubelet::MI;
use evictcast_testkit::run::{Outcome, evictcast};
use evictcast_testkit::tree::{read_json, recordings};
use serde_json::{Value, json};

const GI: i64 = 1 << 30;
const WHOLE: RangeInclusive<i64> = 0..=60;
const WORKING_SET: &str = "container_memory_working_set_bytes";

/// One machine. Its series have a label `case`, so that each case can be replayed alone.
struct Machine<'a> {
    data: &'a mut Backfill,
    case: &'a str,
    address: &'a str,
    minutes: RangeInclusive<i64>,
}

impl Machine<'_> {
    fn put(&mut self, name: &str, labels: &str, value: i64) -> &mut Self {
        self.data.curve(
            name,
            &format!("case=\"{}\",{labels}", self.case),
            self.minutes.clone(),
            |_| Some(value),
        );
        self
    }

    /// node_exporter's series have no `node` label.
    fn exporter(
        &mut self,
        pod: &str,
        hostname: &str,
        meminfo: &[(&str, i64)],
        free_disk: i64,
    ) -> &mut Self {
        let labels = format!(
            r#"job="node-exporter",instance="{}:9100",pod="{pod}""#,
            self.address
        );
        self.put(
            "node_uname_info",
            &format!("{labels},nodename=\"{hostname}\""),
            1,
        );
        for (name, value) in meminfo {
            self.put(&format!("node_memory_{name}_bytes"), &labels, *value);
        }
        for (name, value) in [
            ("size_bytes", 100 * GI),
            ("avail_bytes", free_disk),
            ("files", 1000),
            ("files_free", 900),
        ] {
            self.put(
                &format!("node_filesystem_{name}"),
                &format!("{labels},mountpoint=\"/\""),
                value,
            );
        }
        self
    }

    fn kubelet(&mut self, node: &str, name: &str, labels: &str, value: i64) -> &mut Self {
        self.put(
            name,
            &format!(
                r#"job="kubelet",instance="{}:10250",node="{node}"{labels}"#,
                self.address
            ),
            value,
        )
    }

    fn node(&mut self, node: &str, version: &str, memory: i64) -> &mut Self {
        let info = format!(
            r#"node="{node}",internal_ip="{}",kubelet_version="v{version}""#,
            self.address
        );
        self.put("kube_node_info", &info, 1)
            .kubelet(node, "machine_memory_bytes", "", memory)
    }
}

fn meminfo(total: i64, used: i64) -> [(&'static str, i64); 5] {
    [
        ("MemTotal", total),
        ("MemFree", total - used),
        ("Inactive_file", 0),
        ("AnonPages", used),
        ("Cached", 0),
    ]
}

fn fleet() -> Backfill {
    let mut data = Backfill::default();
    let mut add = |case, address, minutes, fill: &dyn Fn(&mut Machine)| {
        fill(&mut Machine {
            data: &mut data,
            case,
            address,
            minutes,
        });
    };

    // Its pods use 12Gi: 8Gi in one with every kind of series, and 4Gi in one with containers only.
    add("pods", "10.0.0.1", WHOLE, &|machine| {
        machine.node("web-1", "1.34.1", 16 * GI).exporter(
            "a",
            "web-1",
            &meminfo(16 * GI, 13 * GI),
            60 * GI,
        );
        for (labels, used) in [
            (r#"pod="big",id="/kubepods/big""#, 8 * GI),
            (r#"pod="big",id="/kubepods/big/pause",image="pause""#, MI),
            (r#"pod="big",id="/kubepods/big/a",container="a""#, 5 * GI),
            (r#"pod="big",id="/kubepods/big/b",container="b""#, 2 * GI),
            (
                r#"pod="small",id="/kubepods/small/a",container="a""#,
                4 * GI,
            ),
            (
                r#"pod="small",container="a",metrics_path="/metrics/resource""#,
                4 * GI,
            ),
        ] {
            machine.kubelet(
                "web-1",
                WORKING_SET,
                &format!(",namespace=\"shop\",{labels}"),
                used,
            );
        }
    });
    add("no-pods", "10.0.0.2", WHOLE, &|machine| {
        machine.node("web-2", "1.34.1", 16 * GI).exporter(
            "a",
            "web-2",
            &meminfo(16 * GI, 9 * GI),
            60 * GI,
        );
    });
    // It reserves 2Gi now, and its pods have 1Gi of their 14Gi left.
    add("reserved", "10.0.0.3", WHOLE, &|machine| {
        machine.node("web-3", "1.34.1", 16 * GI).exporter(
            "a",
            "web-3",
            &meminfo(16 * GI, 13 * GI),
            60 * GI,
        );
        machine.kubelet(
            "web-3",
            WORKING_SET,
            r#",pod="big",id="/kubepods/big""#,
            13 * GI,
        );
        machine.put(
            "kube_node_status_capacity",
            r#"node="web-3",resource="memory""#,
            16 * GI,
        );
        machine.put(
            "kube_node_status_capacity",
            r#"node="web-3",resource="cpu""#,
            8,
        );
        machine.put(
            "kube_node_status_allocatable",
            r#"node="web-3",resource="memory""#,
            14 * GI - 100 * MI,
        );
    });
    add("root", "10.0.0.4", WHOLE, &|machine| {
        machine.node("web-4", "1.34.1", 8 * GI).kubelet(
            "web-4",
            WORKING_SET,
            r#",id="/""#,
            8 * GI - 200 * MI,
        );
        machine.kubelet(
            "web-4",
            WORKING_SET,
            r#",pod="dns",container="dns",metrics_path="/metrics/resource""#,
            20 * MI,
        );
    });
    add("renamed", "10.0.0.5", WHOLE, &|machine| {
        machine.node("i-0abc", "1.34.1", 8 * GI).exporter(
            "a",
            "ip-10-0-0-5",
            &meminfo(8 * GI, GI),
            12 * GI,
        );
    });
    add("silent", "10.0.0.6", WHOLE, &|machine| {
        _ = machine.node("windows", "1.34.1", 8 * GI);
    });
    add("silent", "10.0.0.7", WHOLE, &|machine| {
        machine.node("linux", "1.34.1", 8 * GI).exporter(
            "a",
            "linux",
            &meminfo(8 * GI, GI),
            60 * GI,
        );
    });
    add("stale", "10.0.0.8", WHOLE, &|machine| {
        _ = machine.node("web-8", "1.34.1", 8 * GI);
    });
    add("stale", "10.0.0.8", 0..=20, &|machine| {
        _ = machine.exporter("a", "web-8", &meminfo(8 * GI, GI), 60 * GI);
    });
    // A node with a full disk goes, and another gets its address.
    for (name, minutes, free_disk) in [("old", 0..=20, 2 * GI), ("new", 30..=60, 60 * GI)] {
        add("reused", "10.0.1.1", minutes.clone(), &|machine| {
            _ = machine.exporter(name, name, &meminfo(8 * GI, GI), free_disk);
        });
        add("reused-static", "10.0.1.2", minutes.clone(), &|machine| {
            _ = machine.exporter("", name, &meminfo(8 * GI, GI), free_disk);
        });
        add("reused-hostname", "10.0.1.3", minutes, &|machine| {
            machine.node(name, "1.34.1", 8 * GI).exporter(
                "",
                "ip-10-0-1-3",
                &meminfo(8 * GI, GI),
                free_disk,
            );
        });
    }

    for (index, recording) in recordings().iter().enumerate() {
        let text = std::fs::read_to_string(recording.join("snapshot/root/proc/meminfo")).unwrap();
        let text = text.replace('(', "_").replace([')', ':'], "");
        let lines = text
            .lines()
            .filter_map(|line| line.strip_suffix(" kB")?.split_once(' '));
        let meminfo: Vec<_> = lines
            .map(|(name, kib)| (name, kib.trim().parse::<i64>().unwrap() * 1024))
            .collect();
        let name = recording.file_name().unwrap().to_str().unwrap();
        let run = read_json(recording.join("run.json"));
        let mut machine = Machine {
            data: &mut data,
            case: "lab",
            address: &format!("10.0.2.{index}"),
            minutes: 58..=60,
        };
        machine
            .node(name, run["kubelet"].as_str().unwrap(), meminfo[0].1)
            .exporter("a", name, &meminfo, 60 * GI);
    }
    data
}

fn column(report: &Value, key: &str) -> Value {
    report["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|node| node[key].clone())
        .collect()
}

fn check(server: &Tsdb) {
    let replay = |matchers: &str, args: &[&str]| -> Outcome {
        let fixed = format!(
            "replay --prometheus={} --since={START} --until={} --match={matchers}",
            server.url,
            START + 3600
        );
        evictcast(&[&fixed.split(' ').collect::<Vec<_>>(), args].concat())
    };
    let run = |case: &str, flag: &str| {
        let outcome = replay(
            &format!("case='{case}'"),
            &[flag, "--fail-on=none", "--output=json"],
        );
        (outcome.code, outcome.json())
    };

    // Reservations.
    assert_eq!(run("pods", "--kube-reserved=memory=3Gi").0, 0);
    let (code, report) = run("pods", "--kube-reserved=memory=4050Mi");
    let breach = &report["nodes"][0]["over_at_end"];
    assert_eq!(
        json!([code, breach["signal"], breach["available"]]),
        json!([1, "allocatableMemory.available", 46 * MI])
    );
    let unguarded = replay(
        "case='pods'",
        &[
            "--kube-reserved=memory=6Gi",
            "--eviction-hard=nodefs.available<1%",
        ],
    );
    assert!(
        unguarded.code == 1
            && unguarded
                .stdout
                .contains("use 12Gi of memory, and would be limited to 10Gi"),
        "{unguarded:?}"
    );
    for flag in [
        "--kube-reserved=memory=20Gi",
        "--system-reserved=ephemeral-storage=95Gi",
    ] {
        let (code, report) = run("no-pods", flag);
        assert!(
            code == 1
                && report["nodes"][0]["refusal"]
                    .as_str()
                    .unwrap()
                    .contains("would not start"),
            "{report}"
        );
        assert_eq!(replay("case='no-pods'", &[flag, "--node=web-2"]).code, 1);
    }
    let (_, reserved) = run("reserved", "--eviction-hard=memory.available<2Gi");
    assert_eq!(reserved["nodes"][0]["over_at_end"]["available"], GI);
    assert_eq!(
        run("reserved", "--kube-reserved=memory=2500Mi").1["nodes"][0]["allocatable_memory_change"],
        -452 * MI
    );

    assert_eq!(
        replay(
            "case='pods'",
            &["--kube-reserved=memory=6Gi", "--node=web-1"]
        )
        .code,
        1
    );
    assert_eq!(
        ["cpu=4", "cpu=100"].map(|cpu| run("reserved", &format!("--system-reserved={cpu}")).0),
        [0, 1]
    );

    // A change that could not be checked.
    assert_eq!(
        replay(
            "case='no-pods'",
            &["--kube-reserved=memory=8Gi", "--node=web-2"]
        )
        .code,
        3
    );
    assert_eq!(
        run("no-pods", "--eviction-hard=memory.available<500Mi").0,
        0
    );
    for (case, flag, said) in [
        (
            "no-pods",
            "--kube-reserved=memory=8Gi",
            "web-2 has no figures for allocatableMemory.available; scrape cAdvisor's",
        ),
        (
            "pods",
            "--eviction-hard=pid.available<10%",
            "--collector.processes",
        ),
        (
            "silent",
            "--eviction-hard=memory.available<500Mi",
            "windows has no figures",
        ),
        (
            "stale",
            "--eviction-hard=memory.available<500Mi",
            "The figures of web-8 stop at",
        ),
        (
            "pods",
            "--kube-reserved=cpu=100",
            "The cores of web-1 are unknown",
        ),
    ] {
        let outcome = replay(&format!("case='{case}'"), &[flag, "--fail-on=none"]);
        let first = outcome.stdout.lines().next().unwrap();
        assert!(
            outcome.code == 3 && first.starts_with("UNKNOWN") && first.contains(said),
            "{outcome:?}"
        );
    }
    assert!(
        replay("case='silent'", &[])
            .stdout
            .starts_with("PARTLY CHECKED")
    );

    // A series with no id is not the root cgroup.
    let (code, report) = run("root", "--eviction-hard=memory.available<500Mi");
    assert_eq!(
        json!([code, report["nodes"][0]["over_at_end"]["available"]]),
        json!([1, 200 * MI])
    );

    // One machine is one node.
    let (code, report) = run("renamed", "--step=1m");
    assert_eq!(
        json!([code, column(&report, "node")]),
        json!([1, ["i-0abc"]])
    );
    for case in ["reused", "reused-static", "reused-hostname"] {
        let (code, report) = run(case, "--step=1m");
        let episodes: Vec<_> = column(&report, "now")
            .as_array()
            .unwrap()
            .iter()
            .map(|now| now["episodes"].clone())
            .collect();
        assert_eq!(
            json!([code, column(&report, "node"), episodes]),
            json!([0, ["old", "new"], [1, 0]]),
            "{case}"
        );
    }
    for matchers in [
        r#"node=~"i-0.*""#,
        r#"nodename="ip-10-0-0-5""#,
        r#"case=~"ren.*",node!="web-1""#,
    ] {
        let report = replay(matchers, &["--output=json"]).json();
        let breach = &report["nodes"][0]["over_at_end"]["available"];
        assert_eq!(
            json!([column(&report, "node"), breach]),
            json!([["i-0abc"], 12 * GI]),
            "{matchers}"
        );
    }

    // Each kubelet's own formula, against what real kubelets reported.
    let (_, report) = run("lab", "--eviction-hard=memory.available<99%");
    for recording in recordings() {
        let name = recording.file_name().unwrap().to_str().unwrap();
        let node = report["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|node| node["node"] == name)
            .unwrap();
        let theirs =
            read_json(recording.join("snapshot/summary.json"))["node"]["memory"]["availableBytes"]
                .clone();
        let ours = &node["over_at_end"]["available"];
        assert!(
            (ours.as_i64().unwrap() - theirs.as_i64().unwrap()).abs() <= 2 * MI,
            "{name}: {ours} against {theirs}"
        );
    }
}

#[test]
fn on_prometheus_2() {
    if let Some(server) = fleet().prometheus("prometheus") {
        check(&server);
    }
}

#[test]
fn on_prometheus_3() {
    if let Some(server) = fleet().prometheus("prometheus3") {
        check(&server);
    }
}

#[test]
fn on_victoria_metrics() {
    if let Some(server) = fleet().victoria_metrics() {
        check(&server);
    }
}
