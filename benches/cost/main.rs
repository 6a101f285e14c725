//! What the agent costs beside node_exporter: with no kubelet, as the chart runs it with no values,
//! and with all that the chart can turn on.
//!
//! It needs `prometheus-node-exporter` or `node_exporter`, and exits with 1 if a target is missed.
//! `EVICTCAST` names another build to measure, such as the image's `evictcast-agent`.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod crowd;
mod host_tree;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use crowd::Crowd;
use evictcast_testkit::run::{Served, program, status_kib};

/// The image and the Debian service start the agent with this variable.
const ALLOCATOR: &str = include_str!("../../deploy/image/allocator.env");
const SCRAPE_PERIOD: u32 = 15;
/// The first scrapes are left out, while the heaps settle.
const WARM_UP: u32 = 4;
/// They take five minutes, so that all which the agent does that seldom is in the figures.
const SCRAPES: u32 = 20;

/// The seconds for which a process's threads have run. The agent's threads never end, and nor do
/// Go's.
fn cpu_seconds(pid: u32) -> f64 {
    let mut nanoseconds = 0.0;
    for task in fs::read_dir(format!("/proc/{pid}/task")).unwrap() {
        let figures = fs::read_to_string(task.unwrap().path().join("schedstat")).unwrap();
        nanoseconds += figures.split(' ').next().unwrap().parse::<f64>().unwrap();
    }
    nanoseconds / 1e9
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

/// One program, and what has been measured of it.
struct Subject {
    name: &'static str,
    server: Served,
    crowd: Option<Crowd>,
    /// The most that it may take, as shares of node_exporter's.
    targets: Option<Figures>,
    cpu_at_start: f64,
    scrape_times: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Figures {
    memory: f64,
    cpu: f64,
    scrape: f64,
}

const WITHOUT_PODS: Figures = Figures {
    memory: 0.33,
    cpu: 0.5,
    scrape: 0.1,
};
const WITH_PODS: Figures = Figures {
    memory: 0.6,
    cpu: 1.0,
    scrape: 0.1,
};

impl Subject {
    fn new(name: &'static str, server: Served, targets: Option<Figures>) -> Self {
        server.discard_log();
        Self {
            name,
            server,
            crowd: None,
            targets,
            cpu_at_start: 0.0,
            scrape_times: Vec::new(),
        }
    }

    fn agent(name: &'static str, flags: &[String], targets: Option<Figures>) -> Self {
        let mut command = evictcast_testkit::run::measured();
        command.envs(ALLOCATOR.trim().split_once('='));
        Self::new(
            name,
            Served::start(command.arg("agent").args(flags), "listening on"),
            targets,
        )
    }

    fn with_pods(
        name: &'static str,
        pods: usize,
        flags: fn(&Crowd) -> Vec<String>,
        targets: Option<Figures>,
    ) -> Self {
        let crowd = Crowd::start(pods);
        let agent = Self::agent(name, &flags(&crowd), targets);
        Self {
            crowd: Some(crowd),
            ..agent
        }
    }

    fn begin(&mut self) {
        self.cpu_at_start = cpu_seconds(self.server.pid());
        self.scrape_times.clear();
        self.crowd.as_ref().map(Crowd::take_requests);
    }

    /// Resident MiB, milliseconds of CPU in each second, and milliseconds for the median scrape.
    fn figures(&mut self) -> Figures {
        let spent = cpu_seconds(self.server.pid()) - self.cpu_at_start;
        self.scrape_times.sort_by(f64::total_cmp);
        Figures {
            memory: status_kib(self.server.pid(), "VmRSS").unwrap() as f64 / 1024.0,
            cpu: spent * 1e3 / f64::from(SCRAPES * SCRAPE_PERIOD),
            scrape: self.scrape_times[self.scrape_times.len() / 2],
        }
    }

    /// An agent that failed to read something would be cheap for the wrong reason.
    fn check_its_work(&self) {
        let Some(crowd) = &self.crowd else { return };
        let scrape = self.server.get("/metrics").1;
        assert!(
            scrape.contains("pod_eviction_rank"),
            "{}: no ranking",
            self.name
        );
        for line in scrape.lines() {
            assert!(
                !(line.contains("_up") && line.ends_with(" 0")),
                "{}: {line}",
                self.name
            );
        }
        let requests = crowd.take_requests();
        let number_of = |path| requests.iter().filter(|asked| *asked == path).count();
        println!(
            "{}: the kubelet gave {} summaries and {} metrics, in {} requests",
            self.name,
            number_of("/stats/summary"),
            number_of("/metrics"),
            requests.len()
        );
    }
}

fn main() -> ExitCode {
    let Some(exporter) = program("prometheus-node-exporter").or_else(|| program("node_exporter"))
    else {
        return ExitCode::FAILURE;
    };
    let exporter = Served::start(&mut Command::new(exporter), "Listening on");
    let mut subjects = [
        Subject::new("node_exporter", exporter, None),
        Subject::agent("no kubelet", &[], Some(WITHOUT_PODS)),
        Subject::with_pods(
            "110 pods, no values",
            110,
            Crowd::default_flags,
            Some(WITH_PODS),
        ),
        Subject::with_pods(
            "110 pods, everything",
            110,
            Crowd::all_flags,
            Some(WITH_PODS),
        ),
        Subject::with_pods("1,000 pods, everything", 1000, Crowd::all_flags, None),
    ];

    let turn = Duration::from_secs(SCRAPE_PERIOD.into()).div_f64(subjects.len() as f64);
    let mut next_turn = Instant::now();
    let mut figures = Vec::new();
    for round in 0..=WARM_UP + SCRAPES {
        for subject in &mut subjects {
            next_turn += turn;
            std::thread::sleep(next_turn.saturating_duration_since(Instant::now()));
            if round == WARM_UP {
                subject.begin();
            }
            if round == WARM_UP + SCRAPES {
                figures.push(subject.figures());
                subject.check_its_work();
            } else {
                subject.scrape_times.push(scrape(&subject.server));
            }
        }
    }

    println!(
        "\n{:24} {:>8} {:>9} {:>10}",
        "", "RSS MiB", "CPU ms/s", "median ms"
    );
    for (
        subject,
        Figures {
            memory,
            cpu,
            scrape,
        },
    ) in subjects.iter().zip(&figures)
    {
        println!("{:24} {memory:8.1} {cpu:9.2} {scrape:10.2}", subject.name);
    }
    println!();
    let mut code = ExitCode::SUCCESS;
    let exporters = figures[0];
    for (subject, own) in subjects.iter().zip(&figures) {
        let Some(most) = subject.targets else {
            continue;
        };
        for (name, ratio, target) in [
            ("memory", own.memory / exporters.memory, most.memory),
            ("CPU", own.cpu / exporters.cpu, most.cpu),
            ("median scrape", own.scrape / exporters.scrape, most.scrape),
        ] {
            let mut outcome = "met";
            if ratio > target {
                outcome = "MISSED";
                code = ExitCode::FAILURE;
            }
            println!(
                "{}: {name} is {ratio:.3} of node_exporter's. At most {target}: {outcome}",
                subject.name
            );
        }
    }
    code
}
