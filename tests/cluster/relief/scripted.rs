//! What a real API server cannot be made to do: lose an answer, or serve a stand-in agent.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use evictcast_testkit::fleet::{StandInNode, cart};
use evictcast_testkit::kubelet::{MI, patched};
use serde_json::{Value, json};

use crate::nodes::{agent_pod, paging};
use crate::scripted::{Scripted, items};

/// The node `hot` has the pod `cart-hot`, and `cool` has room. `more` answers first.
fn cluster(
    available: i64,
    more: impl Fn(&str) -> Option<(u16, String)> + Send + Sync + 'static,
) -> Scripted {
    let node = |name| StandInNode {
        object: super::node(name),
        ..StandInNode::new(name, available)
    };
    Scripted::new([node("hot"), node("cool")], move |path| {
        let is_of_node = path.contains("nodeName%3Dhot") && !path.contains("labelSelector");
        more(path).or_else(|| is_of_node.then(|| items([cart("hot")])))
    })
}

fn relieve(cluster: &Scripted, flags: &[&str]) -> Value {
    cluster.json(&[&["relieve", "hot", "--growth-window=0s"], flags].concat())
}

#[test]
fn with_an_agent_the_plan_is_the_agents_and_no_kubelet_is_asked() {
    let status = paging(cluster(2000, |_| None).json(&["status", "--node=hot"]));
    let source = json!({
        "kind": "workload",
        "pod": {"namespace": "shop", "name": "cart-hot"},
        "pod_growth": 900 * MI,
        "growth": 900 * MI,
        "owner": ["Deployment", "cart"],
    });
    let usage = json!({"memory": 3000 * MI, "processes": 1, "containers": [], "volumes": []});
    let knowledge = json!({
        "causes": {"memory.available": {"fall": 1000 * MI, "seconds": 600, "source": source}},
        "pod_usage": {"uid-cart-hot": usage},
    });
    let status = patched(status, knowledge).to_string();
    let cluster = cluster(2000, move |path| {
        if path.contains("labelSelector") {
            return Some(items([agent_pod("hot", 10147)]));
        }
        path.contains("agent-hot").then(|| (200, status.clone()))
    });
    let plan = &relieve(&cluster, &[])["plan"];
    assert_eq!(
        plan["headline"],
        "hot will start to evict for memory.available in 14m. Deployment shop/cart has grown by \
         900Mi in 10m."
    );
    assert_eq!(plan["moves"][0]["frees"], 3000 * MI);
    assert_eq!(plan["moves"][0]["budget"], "unknown");
    assert_eq!(cluster.count("/nodes/hot/proxy"), 0);
}

#[test]
fn an_eviction_whose_answer_was_lost_counts_as_ours_and_a_broken_server_is_no_refusal() {
    for (answers, result) in [([504, 404], "not-awaited"), ([500, 500], "failed")] {
        let tries = AtomicUsize::new(0);
        let cluster = cluster(467, move |path| {
            let status = || answers[tries.fetch_add(1, SeqCst).min(1)];
            path.ends_with("/eviction")
                .then(|| (status(), "{}".to_owned()))
        });
        let outcome = cluster.run(&[
            "relieve",
            "hot",
            "-y",
            "--wait=0s",
            "--growth-window=0s",
            "-ojson",
        ]);
        let answer: Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!(answer["result"], result, "{answer}");
        assert_eq!(answer["tainted"], true);
    }
}

#[test]
fn a_level_node_is_left_alone_and_one_that_cannot_be_read_is_not_called_well() {
    let level = cluster(600, |_| None);
    assert_eq!(relieve(&level, &["--yes"])["result"], "not-short");
    assert_eq!(level.count("PATCH") + level.count("POST"), 0);

    let unread = cluster(467, |path| {
        path.ends_with("/configz").then(|| (403, "{}".to_owned()))
    });
    let outcome = unread.run(&["relieve", "hot", "--yes"]);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (3, ""));
    assert!(outcome.stderr.contains("nodes/proxy"), "{outcome:?}");
}
