//! What the agent costs beside node_exporter: with no kubelet, and with all that the chart can turn
//! on.
//!
//! It needs `prometheus-node-exporter` or `node_exporter`, and exits with 1 if a target is missed.
//! `EVICTCAST` names another build to measure, such as the image's `evictcast-agent`.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod crowd;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use evictcast_testkit::run::{Served, program, status_kib};

const SCRAPE_PERIOD: u32 = 15;
/// The first scrapes are left out, while the heaps settle.
const WARM_UP: u32 = 4;
const SCRAPES: u32 = 12;
/// Twelve scrapes have no 99th percentile, so this many more follow in a row.
const BURST: usize = 200;

/// The seconds for which the threads that fit have run.
fn cpu(pid: u32, fits: impl Fn(&str) -> bool) -> f64 {
    let tasks = fs::read_dir(format!("/proc/{pid}/task"))
        .unwrap()
        .map(|task| task.unwrap().path());
    let read =
        |task: &std::path::Path, name| fs::read_to_string(task.join(name)).unwrap_or_default();
    let tasks = tasks.filter(|task| fits(read(task, "comm").trim()));
    tasks
        .filter_map(|task| {
            read(&task, "schedstat")
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        })
        .sum::<f64>()
        / 1e9
}

/// Milliseconds for a scrape with gzip, as Prometheus asks for it.
fn scrape(server: &Served) -> f64 {
    let began = Instant::now();
    let mut answer = Vec::new();
    let mut stream = TcpStream::connect(&server.address).unwrap();
    stream
        .write_all(b"GET /metrics HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n")
        .unwrap();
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
    static FILES: std::sync::OnceLock<Vec<&str>> = std::sync::OnceLock::new();
    let memory = [
        "/sys/fs/cgroup/memory.stat",
        "/sys/fs/cgroup/memory/memory.stat",
        "/sys/fs/cgroup/memory/memory.usage_in_bytes",
    ];

    let files = FILES.get_or_init(|| {
        let always = [
            "/proc/meminfo",
            "/proc/loadavg",
            "/proc/sys/kernel/pid_max",
            "/proc/sys/kernel/threads-max",
        ];
        memory
            .into_iter()
            .filter(|path| fs::exists(path).unwrap())
            .chain(always)
            .collect()
    });
    for path in files {
        assert!(fs::File::open(path).unwrap().read(&mut [0; 8192]).unwrap() > 0);
    }
    nix::sys::statvfs::statvfs("/").unwrap();
}

fn main() -> ExitCode {
    let Some(exporter) = program("prometheus-node-exporter").or_else(|| program("node_exporter"))
    else {
        return ExitCode::FAILURE;
    };
    let agent = |args: &[String]| {
        Served::start(
            evictcast_testkit::run::measured().arg("agent").args(args),
            "listening on",
        )
    };
    let crowds = [110, 1000].map(crowd::node);
    let servers = [
        Served::start(&mut Command::new(exporter), "Listening on"),
        agent(&[]),
        agent(&crowds[0].1),
        agent(&crowds[1].1),
    ];
    for server in &servers {
        server.discard_log();
    }
    let bare = std::thread::Builder::new().name("bare".into());
    bare.spawn(|| {
        loop {
            std::thread::sleep(Duration::from_secs(1));
            bare_sample();
        }
    })
    .unwrap();

    let spent = || {
        let sampling = cpu(servers[1].pid(), |name| {
            matches!(name, "sampling" | "reader")
        });
        (
            servers.each_ref().map(|server| cpu(server.pid(), |_| true)),
            sampling,
            cpu(std::process::id(), |name| name == "bare"),
        )
    };
    let mut before = spent();
    let mut times = [const { Vec::new() }; 4];
    for round in 0..WARM_UP + SCRAPES {
        if round == WARM_UP {
            before = spent();
            times = Default::default();
        }
        for (server, times) in servers.iter().zip(&mut times) {
            std::thread::sleep(Duration::from_secs(SCRAPE_PERIOD.into()) / 4);
            times.push(scrape(server));
        }
    }
    let after = spent();
    let seconds = f64::from(SCRAPES * SCRAPE_PERIOD);
    for server in &servers[2..] {
        let scrape = server.get("/metrics").1;
        for wanted in [
            "pod_eviction_rank",
            "publish_up 1",
            r#"reader_up{reader="recorder"} 1"#,
            r#"reader_up{reader="oom"} 1"#,
        ] {
            assert!(scrape.contains(wanted), "the agent lacks {wanted}");
        }
    }
    let memory = servers.each_ref().map(|server| {
        ["VmRSS", "VmHWM"].map(|name| status_kib(server.pid(), name).unwrap() as f64 / 1024.0)
    });

    println!(
        "{:30} {:>8} {:>9} {:>9} {:>10} {:>7}",
        "", "RSS MiB", "peak MiB", "CPU ms/s", "median ms", "p99 ms"
    );
    let names = ["node_exporter", "no kubelet", "110 pods", "1,000 pods"];
    let rows = [0, 1, 2, 3].map(|n| {
        let [resident, peak] = memory[n];
        let cpu = (after.0[n] - before.0[n]) * 1e3 / seconds;
        let median = quantile(&mut times[n], 50);
        times[n].extend((0..BURST).map(|_| scrape(&servers[n])));
        println!(
            "{:30} {resident:8.1} {peak:9.1} {cpu:9.2} {median:10.2} {:7.2}",
            names[n],
            quantile(&mut times[n], 99)
        );
        [resident, cpu, median]
    });
    let sample = (after.1 - before.1) * 1e6 / seconds;
    let bare = (after.2 - before.2) * 1e6 / seconds;
    println!(
        "a sample takes {sample:.0} µs, {:.1} times its bare system calls ({bare:.0} µs)",
        sample / bare
    );
    let targets = [
        (1, "memory", 0, 0.33),
        (1, "CPU", 1, 0.5),
        (1, "median scrape", 2, 0.1),
        (2, "memory", 0, 0.6),
        (2, "CPU", 1, 1.0),
        (2, "median scrape", 2, 0.1),
    ];
    let met = targets.map(|(row, name, column, most)| {
        let ratio = rows[row][column] / rows[0][column];
        println!(
            "{}: {name} is {ratio:.3} of node_exporter's (target: at most {most})",
            names[row]
        );
        ratio <= most
    });
    if met.contains(&false) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}
