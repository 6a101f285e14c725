//! What the agent costs beside node_exporter, and on nodes with many pods and mounts.
//!
//! It needs `prometheus-node-exporter` or `node_exporter`, and exits with 1 if a target is missed.
//! `EVICTCAST` names another build to measure, such as the static one.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]
#![allow(dead_code, reason = "the tests use the rest of their support")]

#[path = "../tests/support/kubelet.rs"]
mod kubelet;
#[path = "../tests/support/run.rs"]
mod run;
#[path = "../tests/support/tree.rs"]
mod tree;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use kubelet::{list, pod, stats, summary};
use run::{Served, program, status_kib};
use serde_json::json;
use tree::Tree;

const SCRAPE_PERIOD: u32 = 15;
/// The first scrapes are left out, while the heaps settle.
const WARM_UP: u32 = 4;
const SCRAPES: u32 = 12;
/// Twelve scrapes have no 99th percentile, so this many more follow in a row.
const BURST: usize = 200;

/// The seconds for which the threads that fit have run.
fn cpu(pid: u32, fits: impl Fn(&str) -> bool) -> f64 {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(|task| task.unwrap().path());
    let read =
        |task: &std::path::Path, name| fs::read_to_string(task.join(name)).unwrap_or_default();
    let tasks = tasks.filter(|task| fits(read(task, "comm").trim()));
    tasks
        .filter_map(|task| read(&task, "schedstat").split(' ').next()?.parse::<f64>().ok())
        .sum::<f64>()
        / 1e9
}

/// Milliseconds for a scrape with gzip, as Prometheus asks for it.
fn scrape(server: &Served) -> f64 {
    let (began, mut answer) = (Instant::now(), Vec::new());
    let mut stream = TcpStream::connect(&server.address).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n").unwrap();
    stream.read_to_end(&mut answer).unwrap();
    assert!(answer[9..].starts_with(b"200") && answer.len() > 1000);
    began.elapsed().as_secs_f64() * 1e3
}

fn quantile(values: &mut [f64], percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) * percent / 100]
}

/// The least that one sample of this host takes.
fn bare_sample() {
    let memory = [
        "/sys/fs/cgroup/memory.stat",
        "/sys/fs/cgroup/memory/memory.stat",
        "/sys/fs/cgroup/memory/memory.usage_in_bytes",
    ];
    static FILES: std::sync::OnceLock<Vec<&str>> = std::sync::OnceLock::new();
    let files = FILES.get_or_init(|| {
        let always = [
            "/proc/meminfo",
            "/proc/loadavg",
            "/proc/sys/kernel/pid_max",
            "/proc/sys/kernel/threads-max",
        ];
        memory.into_iter().filter(|path| fs::exists(path).unwrap()).chain(always).collect()
    });
    for path in files {
        assert!(fs::File::open(path).unwrap().read(&mut [0; 8192]).unwrap() > 0);
    }
    nix::sys::statvfs::statvfs("/").unwrap();
}

/// A host tree with ten mounts for each pod, and a kubelet whose pods are as wordy as real ones.
fn crowded(pods: usize) -> (Tree, String) {
    let mount = |n: usize| {
        let point = format!(
            "/var/lib/kubelet/pods/uid-p{}/volumes/kubernetes.io~projected/kube-api-access-{n}",
            n / 10
        );
        format!(
            "{} 1 0:{} / {point} rw,relatime shared:{n} - tmpfs tmpfs rw,size=65536k\n",
            n + 100,
            n + 100
        )
    };
    let table = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n".to_owned()
        + &(0..pods * 10).map(mount).collect::<String>();
    let tree = Tree::with_kubelet("").file("/proc/1/mountinfo", table);
    let names: Vec<String> = (0..pods).map(|n| format!("p{n}")).collect();
    let tree = names.iter().fold(tree, |tree, name| {
        tree.file(format!("/var/lib/kubelet/pods/uid-{name}/etc-hosts"), "")
    });
    let padding = |kib: usize| {
        (0..kib * 16)
            .map(|n| (format!("example.com/key-{n:05}"), json!("v".repeat(36))))
            .collect::<serde_json::Map<_, _>>()
    };
    let listed = list(names.iter().map(|name| {
        pod(
            name,
            json!({"requests": {"memory": "100Mi"}}),
            json!({"metadata": {"annotations": padding(10)}}),
        )
    }));
    let used = names.iter().zip(1..).map(|(name, n)| stats(name, n, json!({"cpu": padding(3)})));
    let answers =
        [listed, summary(jiff::Timestamp::now(), 6000, used)].map(|body| body.to_string());
    let url = kubelet::kubelet(None, move |head| match head.split(' ').nth(1) {
        Some("/pods") => (200, answers[0].clone()),
        Some("/stats/summary") => (200, answers[1].clone()),
        _ => (404, String::new()),
    });
    (tree, url)
}

fn main() -> ExitCode {
    let Some(exporter) = program("prometheus-node-exporter").or_else(|| program("node_exporter"))
    else {
        return ExitCode::FAILURE;
    };
    let agent =
        |args: &[&str]| Served::start(run::measured().arg("agent").args(args), "listening on");
    let crowds = [250, 2500].map(crowded);
    let crowd =
        |(tree, url): &(Tree, String)| agent(&["--host-root", tree.path().to_str().unwrap(), url]);
    let servers = [
        Served::start(&mut Command::new(exporter), "Listening on"),
        agent(&[]),
        crowd(&crowds[0]),
        crowd(&crowds[1]),
    ];
    servers.iter().for_each(Served::discard_log);
    let bare = std::thread::Builder::new().name("bare".into());
    bare.spawn(|| {
        loop {
            std::thread::sleep(Duration::from_secs(1));
            bare_sample()
        }
    })
    .unwrap();

    let spent = || {
        let sampling = cpu(servers[1].pid(), |name| matches!(name, "sampling" | "reader"));
        (
            servers.each_ref().map(|server| cpu(server.pid(), |_| true)),
            sampling,
            cpu(std::process::id(), |name| name == "bare"),
        )
    };
    let (mut before, mut times) = (spent(), [const { Vec::new() }; 4]);
    for round in 0..WARM_UP + SCRAPES {
        if round == WARM_UP {
            (before, times) = (spent(), Default::default());
        }
        for (server, times) in servers.iter().zip(&mut times) {
            std::thread::sleep(Duration::from_secs(SCRAPE_PERIOD.into()) / 4);
            times.push(scrape(server));
        }
    }
    let (after, seconds) = (spent(), f64::from(SCRAPES * SCRAPE_PERIOD));
    assert!(
        servers[2..].iter().all(|server| server.get("/metrics").1.contains("pod_eviction_rank"))
    );
    let memory = servers.each_ref().map(|server| {
        ["VmRSS", "VmHWM"].map(|name| status_kib(server.pid(), name).unwrap() as f64 / 1024.0)
    });

    println!(
        "{:30} {:>8} {:>9} {:>9} {:>10} {:>7}",
        "", "RSS MiB", "peak MiB", "CPU ms/s", "median ms", "p99 ms"
    );
    let names =
        ["node_exporter", "evictcast", "250 pods, 2,500 mounts", "2,500 pods, 25,000 mounts"];
    let rows = [0, 1, 2, 3].map(|n| {
        let ([resident, peak], cpu, median) =
            (memory[n], (after.0[n] - before.0[n]) * 1e3 / seconds, quantile(&mut times[n], 50));
        times[n].extend((0..BURST).map(|_| scrape(&servers[n])));
        println!(
            "{:30} {resident:8.1} {peak:9.1} {cpu:9.2} {median:10.2} {:7.2}",
            names[n],
            quantile(&mut times[n], 99)
        );
        [resident, cpu, median]
    });
    let (sample, bare) =
        ((after.1 - before.1) * 1e6 / seconds, (after.2 - before.2) * 1e6 / seconds);
    println!(
        "a sample takes {sample:.0} µs, {:.1} times its bare system calls ({bare:.0} µs)",
        sample / bare
    );
    let verdicts = [("resident memory", 3.0), ("CPU time", 2.0), ("median scrape", 10.0)]
        .into_iter()
        .enumerate()
        .map(|(n, (name, part))| {
            let ratio = rows[1][n] / rows[0][n];
            println!("{name} is {ratio:.3} of node_exporter's (target: at most {:.3})", 1.0 / part);
            ratio <= 1.0 / part
        });
    if verdicts.filter(|is_met| !is_met).count() == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
