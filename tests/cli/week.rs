//! A made-up week of one pool, whose every death is known.
//!
//! A CronJob fills another node each night, which evicts a pod of `cart`. `ranker` is OOM-killed
//! until its limit is raised, and one node is consolidated away.

use evictcast_testkit::backfill::Backfill;
use evictcast_testkit::stack::{StackNode, during};
use evictcast_testkit::tree::Tree;
use serde_json::json;

use crate::recommend::{recommend, run};

const DAY: i64 = 24 * 60;
const WEEK: i64 = 7 * DAY;
const NODES: i64 = 5;
const OOM_KILLS: i64 = 37;

/// The minute at which a night's Job has filled its node.
fn eviction(night: i64) -> i64 {
    night * DAY + 150
}

/// What a night's Job uses, in MiB. It grows for half an hour, and ends ten minutes later.
fn job_use(night: i64, minute: i64) -> Option<i64> {
    let age = minute - (eviction(night) - 30);
    (0..=40).contains(&age).then_some(age.min(30) * 245)
}

fn add_node(data: &mut Backfill, number: i64) -> StackNode {
    // The third node goes after its own night.
    let end = if number == 2 { 3 * DAY } else { WEEK };
    let node = StackNode {
        reserved: 1000,
        ..StackNode::new(&format!("web-{number}"), 0..=end)
    };
    let nights: Vec<_> = (0..7).filter(|night| night % NODES == number).collect();
    let has_cart = |minute| {
        !nights
            .iter()
            .any(|night| (1..60).contains(&(minute - eviction(*night))))
    };
    node.add(data, &|minute| {
        let job = nights.iter().find_map(|night| job_use(*night, minute));
        Some(7000 + job.unwrap_or(0) + if has_cart(minute) { 2000 } else { 0 })
    });
    node.add_pod(
        data,
        &format!("db-{number}"),
        ["StatefulSet", "db"],
        0..=end,
        &|_| Some(6200),
    );
    for &night in &nights {
        let died = eviction(night);
        let job = format!("etl-{}", 29_453_880 + night * DAY);
        node.add_pod(
            data,
            &format!("{job}-x7k2p"),
            ["Job", &job],
            died - 30..=died + 10,
            &|minute| job_use(night, minute),
        );
        let cart = format!("cart-7d9f5c6b8d-b{night}xkz");
        node.add_pod(
            data,
            &cart,
            ["ReplicaSet", "cart-7d9f5c6b8d"],
            died - 140..=end,
            &|minute| (minute <= died).then_some(2000),
        );
        node.evict(data, &cart, died + 1);
    }
    let signal = format!(r#"{},eviction_signal="memory.available""#, node.on());
    data.curve("kubelet_evictions", &signal, 0..=end, |minute| {
        Some(
            nights
                .iter()
                .map(|night| i64::from(eviction(*night) < minute))
                .sum(),
        )
    });
    node
}

fn week() -> Backfill {
    let mut data = Backfill::default();
    let nodes: Vec<_> = (0..NODES)
        .map(|number| add_node(&mut data, number))
        .collect();

    let ranker = "ranker-5f8d7c9b6d-q2w4z";
    nodes[0].add_pod(
        &mut data,
        ranker,
        ["ReplicaSet", "ranker-5f8d7c9b6d"],
        0..=WEEK,
        &|_| Some(700),
    );
    let container = format!(r#"{},container="app""#, nodes[0].of_pod(ranker));
    let kills = |minute: i64| (minute / 140).min(OOM_KILLS);
    data.curve(
        "kube_pod_container_status_restarts_total",
        &container,
        0..=WEEK,
        |minute| Some(kills(minute)),
    );
    data.curve(
        "kube_pod_container_status_last_terminated_reason",
        &format!(r#"{container},reason="OOMKilled""#),
        0..=WEEK,
        |minute| (kills(minute) > 0).then_some(1),
    );
    data
}

#[test]
fn every_death_is_counted_and_the_cron_job_is_named_in_place_of_larger_nodes() {
    let Some(server) = week().prometheus("prometheus") else {
        return;
    };
    let tree = Tree::new();
    let from = format!("--prometheus={} {}", server.url, during(0..=WEEK).join(" "));

    let why = run(&tree, &format!("why -A {from} --output=json")).json();
    let deaths = why["deaths"].as_array().unwrap();
    let count = |cause: &str| {
        deaths
            .iter()
            .filter(|death| death["cause"].as_str().unwrap().starts_with(cause))
            .count()
    };
    assert_eq!(
        (deaths.len(), count("node-pressure"), count("oom")),
        (44, 7, 37)
    );

    let result = recommend(&tree, &format!("{from} --write=new.yaml"));
    let culprit = &result["culprits"][0];
    assert_eq!(
        json!([
            result["verdict"],
            culprit["kind"],
            culprit["name"],
            culprit["episodes"]
        ]),
        json!(["workload", "CronJob", "etl", 7]),
        "{result:#}"
    );
    assert_eq!(result["groups"].as_array().unwrap().len(), 1);
    assert_eq!(result["nodes"].as_array().unwrap().len(), 5);
    assert_eq!(result["cost"]["allocatable_memory"], 0);

    let earlier = during(-2 * WEEK..=-WEEK).join(" ");
    let outcome = run(
        &tree,
        &format!("why -A --prometheus={} {earlier}", server.url),
    );
    assert!(
        outcome.code == 3 && outcome.stdout.starts_with("UNKNOWN"),
        "{outcome:?}"
    );
}
