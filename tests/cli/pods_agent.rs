//! The agent's pod metrics, against a scripted kubelet.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use evictcast_testkit::kubelet::{kubelet, list, pod, stats, summary};
use evictcast_testkit::run::eventually;
use evictcast_testkit::tree::Tree;
use jiff::Timestamp;
use serde_json::json;

use crate::pods_stuck::{StuckPods, deleted, node};

#[test]
fn victims_agreement_and_stuck_pods_are_exported_and_a_departed_pod_leaves_nothing() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    let url = kubelet(None, move |request| {
        let path = request.target.as_str().to_owned();
        let mut log = log.lock().unwrap();
        let is_first = log.iter().all(|(earlier, _)| *earlier != path);
        log.push((path.clone(), Instant::now()));
        let names = &["first", "second", "third", "well"][usize::from(!is_first)..];
        let pods = names.iter().map(|name| pod(name, json!({}), json!({})));
        let used = names
            .iter()
            .zip([40, 30, 20, 10])
            .map(|(name, used)| stats(name, used, json!({})));
        match path.as_str() {
            "/pods" => (
                200,
                list(pods.chain([deleted("pg", json!({"status": {"phase": "Failed"}}))]))
                    .to_string(),
            ),
            "/stats/summary" => (200, summary(Timestamp::now(), 6143, used).to_string()),
            _ => (404, String::new()),
        }
    });
    let tree = node(Tree::with_kubelet(""))
        .mounted(
            "/var/lib/kubelet/pods/uid-pg/volumes/kubernetes.io~nfs/data",
            "nfs filer:/pg",
        )
        .file("/var/lib/kubelet/pods/uid-lost/etc-hosts", "");
    let agent = tree.agent(&[&url]);
    let rank = |pod, rank| {
        format!(
            r#"pod_eviction_rank{{namespace="shop",pod="{pod}",signal="memory.available"}} {rank}"#
        )
    };
    let scrape = agent.wait_for(&rank("first", 1));
    for line in [
        &rank("third", 3),
        r#"pods_blocked{blocker="volume-mounted",state="found"} 1"#,
        r#"pods_blocked{blocker="finalizer",state="found"} 0"#,
        r#"kubelet_difference_bytes{signal="memory.available"} 1048576"#,
        r#"kubelet_difference_pids{signal="pid.available"} 0"#,
        "pod_directories_orphaned 0",
    ] {
        assert!(
            scrape.contains(&format!("evictcast_{line}\n")),
            "{line}: {scrape}"
        );
    }
    assert!(scrape.contains("kubelet_figure_age_seconds{") && !scrape.contains("pod=\"well\""));

    let scrape = agent.wait_for(&rank("second", 1));
    assert!(!scrape.contains("pod=\"first\"") && scrape.contains("pod_directories_orphaned 1\n"));
    for wanted in ["/pods", "/stats/summary"] {
        let asked = asked.lock().unwrap();
        let times: Vec<_> = asked
            .iter()
            .filter(|(path, _)| path == wanted)
            .map(|(_, at)| *at)
            .collect();
        assert!(
            times.len() > 1
                && times
                    .windows(2)
                    .all(|pair| (pair[1] - pair[0]).as_secs() >= 10)
        );
    }
}

#[test]
fn a_malformed_huge_slow_or_empty_reply_costs_only_the_pod_data() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let always = |body: String| {
        kubelet(None, move |request| match request.path.as_str() {
            "/pods" | "/stats/summary" => (200, body.clone()),
            _ => (404, String::new()),
        })
    };
    let bomb = format!("[{}]", vec!["{}"; 3_000_000].join(","));
    let cases = [
        (always(String::new()), "it is empty"),
        (always("{}".to_owned()), "it has no list of pods"),
        (
            always("{\"items\": [{\"metadata\": 7".to_owned()),
            "not valid JSON",
        ),
        (
            always(format!(
                "{{\"node\": {{}}, \"items\": {bomb}, \"pods\": {bomb}}}"
            )),
            "over the limit of 20000 pods",
        ),
        (always(" ".repeat(65 << 20)), "over the limit of 64MiB"),
        (
            format!("--kubelet-url=http://{}", silent.local_addr().unwrap()),
            "no whole answer within 5s",
        ),
    ];
    let tree = Tree::with_kubelet("");
    for (url, said) in cases {
        let agent = tree.agent(&[&url]);
        let is_down = |scrape: &String| scrape.contains("reader_up{reader=\"summary\"} 0");
        let scrape = eventually(said, || Some(agent.get("/metrics").1).filter(is_down));
        assert!(scrape.contains("reader_up{reader=\"pods\"} 0"));
        assert!(scrape.contains("signal_available_bytes{signal=\"memory.available\"} 6442450944"));
        assert!(scrape.contains("node_condition{condition=\"MemoryPressure\",status=\"false\"} 1"));
        assert!(!scrape.contains("evictcast_pod") && !scrape.contains("kubelet_difference"));
        assert_eq!(agent.get("/healthz").0, 200);
        let (code, log) = agent.stop();
        assert!(code == Some(0) && log.contains(said), "{said}: {log}");
    }
}

#[test]
fn the_victims_name_outlasts_a_kubelet_that_stops_answering() {
    let asked = Mutex::new(0);
    let url = kubelet(None, move |request| {
        if *asked.lock().unwrap() > 0 {
            (503, String::new())
        } else {
            match request.path.as_str() {
                "/pods" => (200, list([pod("cart", json!({}), json!({}))]).to_string()),
                "/stats/summary" => {
                    *asked.lock().unwrap() += 1;
                    (
                        200,
                        summary(Timestamp::now(), 6143, [stats("cart", 10, json!({}))]).to_string(),
                    )
                }
                _ => (404, String::new()),
            }
        }
    });
    let tree = Tree::with_kubelet("");
    let scrape = tree
        .agent(&[&url])
        .wait_for("reader_up{reader=\"summary\"} 0");
    let age = scrape
        .lines()
        .find_map(|line| line.strip_prefix("evictcast_pod_ranking_age_seconds "));
    assert!(
        age.unwrap().parse::<f64>().unwrap() >= 10.0
            && scrape.contains("pod_eviction_rank{namespace=\"shop\",pod=\"cart\""),
        "{scrape}"
    );
}
