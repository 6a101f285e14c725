//! `nodes` on 1,000 nodes of 100 pods, through a real API server, beside the same requests with
//! their answers thrown away and beside a loop of `kubectl get --raw`.
//!
//! It needs kube-apiserver, etcd, kubectl, unshare and ip on `PATH`, and fails if a target is
//! missed.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::path::Path;
use std::time::{Duration, Instant};

use evictcast_testkit::api_server::{Cluster, isolated, peak_memory};
use evictcast_testkit::fleet::{API_FLAGS, add_busy_nodes, is_in_own_network};
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use kube_client::config::Kubeconfig;
use serde_json::json;

const NODES: usize = 1000;

const PATHS: [&str; 3] = ["/stats/summary", "/configz", "/pods"];
/// As many as `nodes` has under way.
const IN_FLIGHT: usize = 12;
const KUBECTL_NODES: usize = 50;
const MOST_TIME: f64 = 1.3;
const MOST_MIB: f64 = 100.0;

/// The seconds that the requests take, at this many a second. 0 is no limit.
fn throw_away(kubeconfig: &Path, rate: u32) -> f64 {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        let client =
            kube_client::Client::try_from(Kubeconfig::read_from(kubeconfig).unwrap()).unwrap();
        let began = Instant::now();
        let gap = Duration::from_secs(1).checked_div(rate).unwrap_or_default();
        let proxied = (0..NODES)
            .flat_map(|node| PATHS.map(|path| format!("/api/v1/nodes/web-{node}/proxy{path}")));
        let get = async |(path, index): (String, u32)| {
            tokio::time::sleep_until((began + gap * index).into()).await;
            let response = client
                .send(hyper::Request::get(path).body(Vec::new().into()).unwrap())
                .await
                .unwrap();
            assert!(response.status().is_success());
            let mut body = response.into_body();
            while body.frame().await.is_some() {}
        };
        stream::iter(
            ["/api/v1/nodes".to_owned()]
                .into_iter()
                .chain(proxied)
                .zip(0..),
        )
        .for_each_concurrent(IN_FLIGHT, get)
        .await;
        began.elapsed().as_secs_f64()
    })
}

fn main() {
    if !is_in_own_network(&[]) {
        return;
    }
    let cluster = Cluster::start(API_FLAGS).unwrap();
    let reader = cluster.reader();
    add_busy_nodes(&cluster, NODES);
    let program = evictcast_testkit::run::measured().get_program().to_owned();
    let report = evictcast_testkit::run::Outcome::of(isolated(&program, &reader).args([
        "nodes",
        "--rate=0",
        "--output=json",
    ]))
    .json();
    assert_eq!(
        json!([report["nodes"].as_array().unwrap().len(), report["unread"]]),
        json!([NODES, 0])
    );

    let mut is_met = true;
    for rate in [100, 0] {
        let mut ours = 0.0;
        let mut bare = 0.0;
        let mut peak = 0;
        // This order cancels a steady drift.
        for is_ours in [true, false, false, true] {
            let began = Instant::now();
            if is_ours {
                peak = peak.max(peak_memory(isolated(&program, &reader).args([
                    "nodes",
                    &format!("--rate={rate}"),
                    "--output=json",
                ])));
                ours += began.elapsed().as_secs_f64() / 2.0;
            } else {
                bare += throw_away(&reader, rate) / 2.0;
            }
        }
        let ratio = ours / bare;
        let mib = peak as f64 / 1024.0;
        let holds = ratio <= MOST_TIME && mib < MOST_MIB;
        println!(
            "--rate={rate}: {ours:.1} s against {bare:.1} s, {ratio:.2} times, {mib:.0} MiB: {}",
            if holds { "met" } else { "MISSED" }
        );
        is_met &= holds;
    }
    let began = Instant::now();
    for (node, path) in (0..KUBECTL_NODES).flat_map(|node| PATHS.map(|path| (node, path))) {
        assert_eq!(
            cluster
                .kubectl(
                    &reader,
                    &format!("get --raw /api/v1/nodes/web-{node}/proxy{path}")
                )
                .code,
            0
        );
    }
    let seconds = began.elapsed().as_secs_f64();
    println!(
        "a loop of kubectl: {seconds:.1} s for {KUBECTL_NODES} nodes, so {:.0} s for all",
        seconds * (NODES / KUBECTL_NODES) as f64
    );
    assert!(is_met, "a target was missed");
}
