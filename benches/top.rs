//! `top` in tmux on 1,000 stand-in nodes of 100 pods, through a real API server: the time to the
//! first rows, the time to answer a key, and its memory over several rounds of the fleet.
//!
//! usage: cargo bench --bench top -- [MINUTES]
//!
//! It needs kube-apiserver, etcd, kubectl, tmux, unshare and ip on `PATH`, and fails if a target is
//! missed.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::time::{Duration, Instant};

use evictcast_testkit::api_server::{Cluster, isolated};
use evictcast_testkit::fleet::{API_FLAGS, add_busy_nodes, is_in_own_network};
use evictcast_testkit::run::{measured, status_kib};
use evictcast_testkit::tmux::Tmux;

const NODES: usize = 1000;
const MOST_FIRST_ROWS: Duration = Duration::from_secs(2);
const MOST_KEY: Duration = Duration::from_millis(50);
const MOST_MIB: f64 = 100.0;
/// Of the memory at half time.
const MOST_GROWTH: f64 = 0.1;

/// It includes the two or more runs of tmux that send the key and read the screen.
fn time_key(top: &Tmux, key: &str, shown: &str) -> Duration {
    let began = Instant::now();
    top.press(&[key]);
    top.wait_for(shown);
    began.elapsed()
}

fn main() {
    let words: Vec<String> = std::env::args()
        .skip(1)
        .filter(|it| !it.starts_with('-'))
        .collect();
    if !is_in_own_network(&words.iter().map(String::as_str).collect::<Vec<_>>()) {
        return;
    }
    let minutes: u64 = words.first().map_or(20, |it| it.parse().unwrap());
    let cluster = Cluster::start(API_FLAGS).unwrap();
    let reader = cluster.reader();
    add_busy_nodes(&cluster, NODES);

    let mut command = isolated(measured().get_program(), &reader);
    let began = Instant::now();
    let top = Tmux::start(command.arg("top"), 120, 40).unwrap();
    top.wait_for("next victim: ");
    let first_rows = began.elapsed();
    println!("the first row has its figures after {first_rows:.2?}");

    let mut keys = Vec::new();
    let mut mebibytes = Vec::new();
    for minute in 1..=minutes {
        while began.elapsed() < Duration::from_mins(minute) {
            keys.push(time_key(&top, "?", "Ctrl-C"));
            keys.push(time_key(&top, "?", "HEADROOM  "));
            keys.push(time_key(&top, "Enter", "Esc fleet"));
            keys.push(time_key(&top, "/", "Esc clears"));
            keys.push(time_key(&top, "Enter", "Enter open"));
            std::thread::sleep(Duration::from_secs(2));
        }
        mebibytes.push(status_kib(top.pid(), "VmRSS").unwrap() as f64 / 1024.0);
    }
    let screen = top.screen();
    assert!(
        !screen.contains("not asked") && !screen.contains("not be checked"),
        "{screen}"
    );

    keys.sort();
    let [median, slow, slowest] = [50, 99, 100].map(|it| keys[(keys.len() - 1) * it / 100]);
    println!(
        "{} keys: the median takes {median:.0?}, 99% take {slow:.0?} or less, and the slowest \
         {slowest:.0?}",
        keys.len()
    );
    let peak = status_kib(top.pid(), "VmHWM").unwrap() as f64 / 1024.0;
    let growth = mebibytes[mebibytes.len() - 1] / mebibytes[mebibytes.len() / 2] - 1.0;
    println!("MiB at each minute: {mebibytes:.0?}; the peak is {peak:.0}");
    println!("it grew by {:.1}% in the second half", growth * 100.0);
    assert!(
        first_rows <= MOST_FIRST_ROWS
            && slow <= MOST_KEY
            && peak < MOST_MIB
            && growth < MOST_GROWTH,
        "a target was missed"
    );
}
