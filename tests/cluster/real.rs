//! Through a real API server's proxy, under the shipped role.

use evictcast_testkit::api_server::{Cluster, evicted, isolated, with};
use evictcast_testkit::fleet::{ADDRESS, API_FLAGS, StandInNode, at_port, cart, is_in_own_network};
use evictcast_testkit::run::{Outcome, binary, eventually};
use evictcast_testkit::server::StandIn;
use serde_json::json;

use crate::nodes::{agent_pod, column, paging};

#[test]
fn the_readers_role_is_enough_for_every_command() {
    if !is_in_own_network(&[
        "--exact",
        "real::the_readers_role_is_enough_for_every_command",
    ]) {
        return;
    }
    let cluster = Cluster::start(API_FLAGS).unwrap();
    let reader = cluster.reader();
    let run = |words: &str| Outcome::of(isolated(binary(), &reader).args(words.split(' ')));
    let served = [
        StandInNode::new("web-1", 4000),
        StandInNode::new("web-2", 467),
        StandInNode::new("build-3", 4000).with_unwatched_disk(0),
    ];
    cluster.add(
        "nodes",
        served
            .map(StandInNode::serve)
            .into_iter()
            .chain([at_port(StandInNode::new("web-down", 0).object, 1)]),
    );
    cluster.add_namespace("shop");
    let mut pod = with(
        cart("web-2"),
        "spec.containers",
        json!([{"name": "app", "image": "cart"}]),
    );
    pod["metadata"].as_object_mut().unwrap().remove("uid");
    let status = paging(run("status --node=web-1 -o json").json()).to_string();
    let agent = agent_pod(
        "web-1",
        StandIn::start_on(ADDRESS, None, move |_| (200, status.clone()))
            .address
            .port(),
    );
    cluster.add_pods([
        pod,
        with(agent, "status.podIP", ADDRESS),
        with(evicted("shop", "web-a"), "spec.nodeName", "web-down"),
    ]);

    let report = run("nodes -o json").json();
    assert_eq!(
        column(&report, "name"),
        json!(["build-3", "web-2", "web-1", "web-down"])
    );
    assert_eq!(
        column(&report, "verdict"),
        json!(["exhausted", "pressure", "imminent", "unknown"])
    );
    assert_eq!(column(&report, "evicted_pods"), json!([0, 0, 0, 1]));
    assert!(
        report["nodes"][3]["error"]
            .as_str()
            .unwrap()
            .contains("connection refused"),
        "{report}"
    );
    assert_eq!(
        column(
            &run("nodes -l karpenter.sh/nodepool=build -o json").json(),
            "name"
        ),
        json!(["build-3"])
    );
    assert_eq!(
        column(&run("nodes node/web-1 web-2 -o json").json(), "name"),
        json!(["web-2", "web-1"])
    );
    for (words, code, said) in [
        (
            "status --node web-1",
            0,
            "IMMINENT: memory.available leads to eviction in 14m",
        ),
        ("config --node web-1", 0, "/configz"),
        ("doctor --node build-3", 1, "critical imagefs-unwatched"),
        (
            "pods shop/cart-web-2 --growth-window=0",
            0,
            "shop/cart-web-2 is 1st of 2 in line",
        ),
        ("simulate --from-node web-2", 0, "shop/db-web-2"),
        ("nodes web-down", 3, "No node could be read"),
        ("nodes -l a=b=c", 2, ""),
    ] {
        let outcome = run(words);
        assert!(
            outcome.code == code && outcome.stdout.contains(said),
            "{words}: {outcome:?}"
        );
    }

    cluster.must(
        r#"patch clusterrole evictcast-reader --type=json -p [{"op":"remove","path":"/rules/2"}]"#,
    );
    let refused = eventually("the refusal", || {
        Some(run("nodes")).filter(|outcome| outcome.code == 3)
    });
    assert_eq!(
        refused.stdout.matches("nodes/proxy").count(),
        1,
        "{refused:?}"
    );
    assert!(
        refused.stdout.contains("Deployment shop/web"),
        "{refused:?}"
    );
}
