//! `cleanup`, with its archive and no rate limit, beside `kubectl delete` on one real API server.
//!
//! It needs kube-apiserver, etcd and kubectl on `PATH`, and exits with 1 if a target is missed.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::process::ExitCode;
use std::time::Instant;

use evictcast_testkit::api_server::{Cluster, cleanup, evicted, peak_memory, running};

const FAILED: usize = 3000;
const RUNNING: usize = 300;
const TARGET: f64 = 2.0;
const OURS: &[&str] = &[
    "--namespace=shop",
    "--delete",
    "--rate=0",
    "--archive=pods.jsonl",
];
const THEIRS: &str =
    "delete pods --namespace=shop --field-selector=status.phase=Failed --wait=false";

fn main() -> ExitCode {
    let Some(cluster) = Cluster::start(&[]) else {
        return ExitCode::FAILURE;
    };
    let account = cluster.service_account();
    let fail = |count| cluster.add_pods((0..count).map(|n| evicted("shop", &format!("web-{n}"))));
    cluster.add_namespace("shop");
    cluster.add_pods((0..RUNNING).map(|n| running("shop", &format!("web-{}-up", n * 10))));

    let clean = || peak_memory(&mut cleanup(&account, OURS)) as f64 / 1024.0;
    fail(FAILED / 10);
    println!("evictcast, on a tenth of the pods, {:.1} MiB", clean());

    let mut ours = 0.0;
    let mut theirs = 0.0;
    // This order cancels a steady drift, as from etcd's growing history.
    for is_ours in [true, false, false, true] {
        fail(FAILED);
        let began = Instant::now();
        if is_ours {
            let peak = clean();
            let seconds = began.elapsed().as_secs_f64();
            println!("evictcast {seconds:5.1} s {peak:5.1} MiB");
            ours += seconds;
        } else {
            let outcome = cluster.kubectl(&account, THEIRS);
            let seconds = began.elapsed().as_secs_f64();
            assert_eq!(outcome.code, 0, "{}", outcome.stderr);
            println!("kubectl   {seconds:5.1} s");
            theirs += seconds;
        }
        assert_eq!(cluster.pods("").len(), RUNNING);
    }
    let archived = evictcast_testkit::tree::read_json_lines(cluster.home.at("/pods.jsonl")).len();
    assert_eq!(archived, 2 * FAILED + FAILED / 10);

    let ratio = theirs / ours;
    let is_met = theirs / ours >= TARGET;
    println!(
        "{ratio:.2} times as fast as kubectl: {}",
        if is_met { "met" } else { "MISSED" }
    );
    if is_met {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
