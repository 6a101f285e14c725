//! Invented series with the labels of kube-prometheus-stack, and real servers that hold them.

use std::fmt::Write as _;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::RangeInclusive;
use std::process::{Child, Command, Stdio};

use crate::run::{Outcome, Served, eventually, program};
use crate::tree::Tree;

/// 2026-01-01T00:00:00Z.
pub const START: i64 = 1_767_225_600;

#[derive(Default)]
pub struct Backfill(String);

impl Backfill {
    /// From the lines of a file for `promtool`.
    pub fn of_samples<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut data = Self::default();
        for line in lines.filter(|line| !line.starts_with('#')) {
            writeln!(data.0, "{line}").unwrap();
        }
        data
    }
    /// A sample for each of these minutes since [`START`] that has a value.
    pub fn curve(
        &mut self,
        name: &str,
        labels: &str,
        minutes: RangeInclusive<i64>,
        value: impl Fn(i64) -> Option<i64>,
    ) {
        for (minute, value) in minutes.filter_map(|minute| Some((minute, value(minute)?))) {
            self.sample(name, labels, value, START + minute * 60);
        }
    }

    /// The samples of one series must come in the order of their times.
    pub fn sample(&mut self, name: &str, labels: &str, value: impl std::fmt::Display, second: i64) {
        writeln!(self.0, "{name}{{{labels}}} {value} {second}").unwrap();
    }

    /// `name` is the server's program. `None` if that is missing.
    pub fn prometheus(&self, name: &str) -> Option<Tsdb> {
        self.prometheus_with(name, &[])
    }

    pub fn prometheus_with(&self, name: &str, flags: &[&str]) -> Option<Tsdb> {
        let (binary, promtool) = program(name).zip(program("promtool"))?;
        let home = Tree::new()
            .file("/prometheus.yml", "")
            .file("/backfill", format!("{}# EOF\n", self.0));
        let arguments =
            "tsdb create-blocks-from openmetrics --max-block-duration=24h backfill data";
        let made = Outcome::of(
            Command::new(promtool)
                .current_dir(home.path())
                .args(arguments.split(' ')),
        );
        assert_eq!(made.code, 0, "{made:?}");
        let server = Served::prometheus(&binary, &home, flags);
        eventually("Prometheus to be ready", || {
            (server.get("/-/ready").0 == 200).then_some(())
        });
        server.discard_log();
        Some(Tsdb {
            url: format!("http://{}", server.address),
            _served: Some(server),
            child: None,
            _home: home,
        })
    }

    pub fn victoria_metrics(&self) -> Option<Tsdb> {
        let binary = program("victoria-metrics")?;
        let home = Tree::new();
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let flags = format!(
            "-httpListenAddr={address} -retentionPeriod=100y -storageDataPath=data \
             -search.disableCache"
        );
        let mut command = Command::new(binary);
        let child = command
            .current_dir(home.path())
            .args(flags.split(' '))
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Tsdb {
            url: format!("http://{address}"),
            _served: None,
            child: Some(child),
            _home: home,
        };
        let post = |path: &str, body: &str| {
            let mut stream = TcpStream::connect(address).ok()?;
            write!(
                stream,
                "POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
            .ok()?;
            let mut answer = String::new();
            stream.read_to_string(&mut answer).ok().map(|_| answer)
        };
        eventually("VictoriaMetrics to be ready", || {
            post("/health", "").filter(|answer| answer.ends_with("OK"))
        });
        post("/api/v1/import/prometheus", &self.0).unwrap();
        let inserted = format!(
            "vm_rows_added_to_storage_total {}\n",
            self.0.lines().count()
        );
        eventually("the import", || {
            post("/metrics", "").filter(|metrics| metrics.contains(&inserted))
        });
        post("/internal/force_flush", "").unwrap();
        Some(server)
    }
}

/// A server, which is killed when dropped.
pub struct Tsdb {
    pub url: String,
    _served: Option<Served>,
    child: Option<Child>,
    _home: Tree,
}

impl Drop for Tsdb {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
