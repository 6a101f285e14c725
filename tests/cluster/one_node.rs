//! `status`, `config`, `doctor` and `pods` on a node that is another machine.

use evictcast_testkit::fleet::StandInNode;
use evictcast_testkit::kubelet::{MI, kubelet};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::scripted::Scripted;

fn node() -> StandInNode {
    StandInNode::new("build-3", 200).with_unwatched_disk(0)
}

#[test]
fn every_source_gives_the_same_node_and_nothing_of_this_machine() {
    let cluster = Scripted::of([node()]);
    let served = node();
    let url = kubelet(None, move |request| served.answer(request.target.as_str()));
    let laptop = Tree::bare()
        .file("/s", node().summary.to_string())
        .file("/c", node().configz.to_string())
        .file("/p", node().pods.to_string());
    let saved = [("summary", "/s"), ("configz", "/c"), ("pods", "/p")]
        .map(|(kind, file)| format!("--{kind}-file={}", laptop.at(file).display()));
    let root = format!("--host-root={}", laptop.path().display());

    let facts = |source: &[&str]| {
        let json = |command: &[&str]| {
            cluster.json(&[command, source, &[&root, "--kubelet-version=1.34"]].concat())
        };
        let status = json(&["status"][..]);
        let config = json(&["config"]);
        let doctor = json(&["doctor"]);
        let pods = json(&["pods", "--growth-window=0"]);
        let ids: Value = doctor["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| finding["id"].clone())
            .collect();
        json!({
            "verdict": status["verdict"],
            "signals": status["signals"],
            "host": status["host"]["name"],
            "mount": status["filesystems"]["nodefs"]["mount_point"],
            "hard": config["hard"],
            "dedicated": config["dedicated_imagefs"],
            "root_dir": config["root_dir"],
            "findings": ids,
            "disks": doctor["disks"],
            "victim": pods["pods"][0]["name"],
        })
    };
    let proxied = facts(&["--node=build-3"]);
    let picked = [
        "verdict",
        "host",
        "mount",
        "dedicated",
        "root_dir",
        "victim",
    ]
    .map(|key| proxied[key].clone());
    assert_eq!(
        json!(picked),
        json!(["evicting", "build-3", null, true, null, "cart-build-3"])
    );
    assert_eq!(
        proxied["signals"]["memory.available"]["available"],
        200 * MI
    );
    assert_eq!(
        json!([proxied["findings"][0], proxied["disks"][1]["thresholds"]]),
        json!(["imagefs-unwatched", []])
    );
    assert_eq!(facts(&[&url]), proxied);
    assert_eq!(facts(&saved.each_ref().map(String::as_str)), proxied);
}

#[test]
fn the_doctor_says_what_only_the_node_could_show() {
    let outcome = Scripted::of([node()]).run(&["doctor", "--node=build-3"]);
    assert_eq!(outcome.code, 1);
    insta::assert_snapshot!(outcome.stdout);
}

#[test]
fn a_pods_name_leads_to_its_node() {
    let cluster = Scripted::of([StandInNode::new("web-1", 4000), node()]);
    for name in [&["shop/db-build-3"][..], &["-n", "shop", "pod/db-build-3"]] {
        let report = cluster.json(&[&["pods", "--growth-window=0"], name].concat());
        assert_eq!(
            json!([report["node"], report["advice"]["name"]]),
            json!(["build-3", "db-build-3"])
        );
    }
    let stuck = cluster.json(&["pods", "--terminating", "--node=web-1"]);
    assert!(
        stuck["orphans"].is_null()
            && stuck["orphans_reason"]
                .as_str()
                .unwrap()
                .contains("on the node"),
        "{stuck}"
    );
}

#[test]
fn a_fault_names_its_cause() {
    let nodes = [StandInNode::new("locked", 4000).with_condition(2, "True")];
    let cluster = Scripted::new(nodes, |path| {
        path.contains("/proxy/").then(|| (403, "{}".to_owned()))
    });
    for (args, code, said) in [
        (
            &["status", "--node=locked"][..],
            3,
            "the permission to get nodes/proxy is missing. Its Node reports DiskPressure",
        ),
        (&["status", "--node=other"], 2, "has no node \"other\""),
        (&["nodes", "../secrets"], 2, "is not a valid name"),
        (&["pods", "shop/other"], 2, "has no pod shop/other"),
        (&["doctor", "--pods-file=config"], 2, "--summary-file"),
        (&["status", "--context=test"], 2, "name one with --node"),
        (&["simulate", "--from-node=locked"], 3, "nodes/proxy"),
    ] {
        let outcome = cluster.run(args);
        assert!(
            outcome.code == code && outcome.stderr.contains(said) && outcome.stdout.is_empty(),
            "{args:?}: {outcome:?}"
        );
    }
}

#[test]
fn a_machine_with_no_kubelet_points_to_nodes() {
    let text = Tree::bare().run(&["status"]).stdout;
    assert!(
        text.starts_with("NO KUBELET")
            && text.lines().next().unwrap().contains("`evictcast nodes`"),
        "{text}"
    );
}

#[test]
fn an_agents_node_is_shown_whole_from_any_machine() {
    let node = Tree::with_kubelet("evictionHard: {memory.available: 7Gi, nodefs.available: 1Ki}")
        .disk(1, "/var/lib/containerd", "xfs");
    let agent = node.agent(&[]);
    let url = format!("--agent-url=http://{}", agent.address);
    let laptop = Tree::with_kubelet("evictionHard: {memory.available: 1Mi}");
    // The disks are this machine's own, so their figures move.
    let steady = |text: String| {
        text.lines()
            .filter(|line| !line.contains("fs.") && !line.contains("AVAILABLE") && !line.is_empty())
            .map(|line| line.replace("On that node, ", ""))
            // The agent's timer has been running since its last pass.
            .map(|line| line.split("; clears").next().unwrap().to_owned())
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
    };
    let there = steady(node.run(&["status"]).stdout);
    let mut here = steady(laptop.run(&["status", &url]).stdout);
    here.retain(|line| !line.starts_with("The agent sees"));
    assert_eq!(here, there);
    assert!(
        here[0].starts_with("EVICTING")
            && here
                .iter()
                .any(|line| line.starts_with("critical imagefs-unwatched")),
        "{here:?}"
    );
    let report = laptop.json(&["status", &url]);
    assert_eq!(
        report["filesystems"]["imagefs"]["mount_point"],
        "/var/lib/containerd"
    );
}
