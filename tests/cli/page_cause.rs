//! What a real agent says of a page's cause, and what `pods` makes of that.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};

use evictcast_testkit::api_server::kubeconfig;
use evictcast_testkit::kubelet::{MI, kubelet, list, patched, pod, stats, summary};
use evictcast_testkit::run::{Served, evictcast};
use evictcast_testkit::server::{Reply, StandIn, reply};
use evictcast_testkit::tree::Tree;
use jiff::Timestamp;
use serde_json::{Value, json};

/// `checkout` has priority, so the two others go before it. `scratch` is near a limit of its own.
fn pods() -> Value {
    let owner = json!([{
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "name": "checkout",
        "controller": true,
    }]);
    let volume = json!({"name": "tmp", "emptyDir": {"sizeLimit": "100Mi"}});
    let pods = list([
        pod(
            "checkout-0",
            json!({}),
            json!({"metadata": {"ownerReferences": owner}, "spec": {"priority": 1000}}),
        ),
        pod(
            "ledger",
            json!({}),
            json!({"metadata": {"labels": {"app": "ledger"}}}),
        ),
        pod("scratch", json!({}), json!({"spec": {"volumes": [volume]}})),
    ]);
    patched(pods, json!({"metadata": {"resourceVersion": "1"}}))
}

fn figures(has_leaked: bool) -> Value {
    let (leak, available) = if has_leaked { (4050, 50) } else { (100, 4000) };
    let volume = json!({"volume": [{"name": "tmp", "usedBytes": 95 * MI}]});
    let used = [
        stats("checkout-0", leak, json!({})),
        stats("ledger", 600, json!({})),
        stats("scratch", 300, volume),
    ];
    summary(Timestamp::now(), available, used)
}

struct Incident {
    agent: Served,
    kubelet_flag: String,
    tree: Tree,
}

/// Runs an agent until it has seen the leak. The API server answers for budgets with this code.
fn incident(budgets_code: u16) -> Incident {
    let watches = Mutex::new(Vec::new());
    let server = StandIn::start(move |request| {
        if request.path == "/apis/policy/v1/namespaces/shop/poddisruptionbudgets" {
            let budget = json!({"spec": {"selector": {"matchLabels": {"app": "ledger"}}}});
            reply(budgets_code, json!({"items": [budget]}))
        } else if request.query.contains_key("watch") {
            let (sender, events) = mpsc::channel();
            watches.lock().unwrap().push(sender);
            Reply::Stream(events)
        } else {
            reply(200, pods())
        }
    });
    let has_leaked = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&has_leaked);
    let kubelet_flag = kubelet(None, move |request| match request.path.as_str() {
        "/pods" => reply(200, pods()),
        "/stats/summary" => reply(200, figures(flag.load(Relaxed))),
        _ => reply(404, ""),
    });
    // The disks are those of this machine, so they get no threshold that could page first.
    let tree = Tree::with_kubelet("evictionHard: {memory.available: 100Mi}")
        .memory_available(4000 * MI)
        .file(
            "/config",
            kubeconfig(json!({"server": server.url}), json!({})),
        );
    let login = format!("--kubeconfig={}", tree.at("/config").display());
    let agent = tree.agent(&[&kubelet_flag, &login, "--watch-pods", "--node-name=node-1"]);
    agent.wait_for("pod_limit_warnings 0");
    has_leaked.store(true, Relaxed);
    let tree = tree.memory_available(50 * MI);
    agent.wait_for(r#"eviction_imminent{outcome="eviction",signal="memory.available"} 1"#);
    agent.wait_for("pods_before_culprit{signal=\"memory.available\"} 2");
    Incident {
        agent,
        kubelet_flag,
        tree,
    }
}

impl Incident {
    /// The lines of `pods` that come before its first blank one.
    fn lead(&self, more_flags: &[&str]) -> Vec<String> {
        let agent = format!("--agent-url=http://{}", self.agent.address);
        let root = format!("--host-root={}", self.tree.path().display());
        let outcome =
            evictcast(&[&["pods", &self.kubelet_flag, &agent, &root], more_flags].concat());
        assert!(!outcome.stderr.contains("Watching"), "{outcome:?}");
        let lines = outcome.stdout.lines().take_while(|line| !line.is_empty());
        lines.map(|line| line.trim().to_owned()).collect()
    }
}

#[test]
fn the_pages_command_answers_at_once_with_its_signal_its_culprit_and_the_budget() {
    let incident = incident(200);
    let scrape = incident.agent.get("/metrics").1;
    for labels in [
        r#"culprit="shop/checkout-0",workload="StatefulSet shop/checkout"}"#,
        r#"namespace="shop",pod="ledger",budget="covered"} 1"#,
        r#"namespace="shop",pod="scratch",budget="none"} 2"#,
    ] {
        assert!(scrape.contains(labels), "{labels}");
    }
    for flags in [&["--signal=memory.available"][..], &[]] {
        let lead = incident.lead(flags);
        assert!(
            lead[0].contains("memory.available is 50Mi below"),
            "{lead:#?}"
        );
        assert!(
            lead[1].starts_with("The cause is StatefulSet shop/checkout, which grew by 3.9Gi in "),
            "{lead:#?}"
        );
        assert_eq!(
            lead[2..4],
            [
                "The kubelet would first evict shop/ledger, shop/scratch.",
                "The kubelet would ignore the disruption budget of shop/ledger.",
            ]
        );
    }
}

#[test]
fn budgets_that_may_not_be_listed_are_unknown_and_not_absent() {
    let incident = incident(403);
    let scrape = incident.agent.get("/metrics").1;
    assert!(
        scrape.contains("budget=\"unknown\"") && !scrape.contains("budget=\"none\""),
        "a budget is called absent"
    );
    assert_eq!(
        incident.lead(&[])[3],
        "Their disruption budgets could not all be read."
    );
}
