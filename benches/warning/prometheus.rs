//! A real Prometheus that holds the corpus, and says when each rule would have fired.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::sync::Mutex;

use evictcast_testkit::run::{Outcome, Served, eventually, program};
use evictcast_testkit::tree::Tree;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::corpus::{DAY, HOUR};
use crate::play::Played;
use crate::rules::Rule;
use crate::score::{self, Episode, STEP};

/// promtool reads its whole input again for each block, so every run lies within one.
const BLOCK: i64 = 486 * HOUR;
/// The Unix time at which every run starts.
pub(crate) const START: i64 = 1000 * BLOCK;
/// The range of one query, which may have up to 11,000 steps.
const RANGE: i64 = 7 * DAY;

/// By node, in seconds from the start.
pub(crate) type Alarms = BTreeMap<String, Vec<Episode>>;

pub(crate) struct Prometheus {
    server: Served,
    _home: Tree,
    end: i64,
    /// By expression, each series that it gave: its node, and when.
    answers: BTreeMap<String, Vec<(String, Vec<i64>)>>,
}

#[derive(Deserialize)]
struct Answer {
    data: Matrix,
}

#[derive(Deserialize)]
struct Matrix {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    values: Vec<(i64, IgnoredAny)>,
}

pub(crate) type Job<'a> = Box<dyn FnOnce() -> Option<(Played, String)> + Send + 'a>;

impl Prometheus {
    /// Plays the jobs on every core, and backfills their series.
    pub(crate) fn load(jobs: Vec<Job>) -> (Self, Vec<Played>) {
        let [promtool, prometheus] = ["promtool", "prometheus"]
            .map(|name| program(name).unwrap_or_else(|| panic!("put {name} on PATH")));
        let home = Tree::new().file("/prometheus.yml", "{}");
        let jobs = Mutex::new(jobs.into_iter());
        let done = Mutex::new((File::create(home.at("/corpus.txt")).unwrap(), Vec::new()));
        let next = || jobs.lock().unwrap().next();
        let work = || {
            for (played, series) in std::iter::from_fn(next).filter_map(|job| job()) {
                let (file, all) = &mut *done.lock().unwrap();
                file.write_all(series.as_bytes()).unwrap();
                all.push(played);
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..std::thread::available_parallelism().unwrap().get() {
                scope.spawn(work);
            }
        });
        let (mut file, played) = done.into_inner().unwrap();
        file.write_all(b"# EOF\n").unwrap();

        let mut backfill = Command::new(promtool);
        backfill
            .current_dir(home.path())
            .args(["tsdb", "create-blocks-from"]);
        backfill.arg(format!("--max-block-duration={BLOCK}s"));
        let outcome = Outcome::of(backfill.args(["openmetrics", "corpus.txt", "data"]));
        assert_eq!(outcome.code, 0, "{outcome:?}");
        let server = Served::prometheus(&prometheus, &home, &[]);
        eventually("Prometheus", || {
            (server.get("/-/ready").0 == 200).then_some(())
        });
        let end = played.iter().map(|run| run.duration).max().unwrap();
        (
            Self {
                server,
                _home: home,
                end,
                answers: BTreeMap::new(),
            },
            played,
        )
    }

    /// When any of these rules fired. Prometheus runs no alerts over the past, so each expression
    /// is a range query, and its `for` is applied to the answer.
    pub(crate) fn alarms<'a>(&mut self, rules: impl IntoIterator<Item = &'a Rule>) -> Alarms {
        let mut firing = Alarms::new();
        for rule in rules {
            if !self.answers.contains_key(&rule.expr) {
                self.answers
                    .insert(rule.expr.clone(), self.query(&rule.expr));
            }
            for (node, times) in &self.answers[&rule.expr] {
                firing
                    .entry(node.clone())
                    .or_default()
                    .extend(score::firing(times, rule.wait()));
            }
        }
        firing
            .into_iter()
            .map(|(node, seconds)| (node, score::alarms(seconds)))
            .collect()
    }

    /// Panics if a rule names a metric that no node has, which would pass for a quiet rule.
    pub(crate) fn check_metrics(&self, rule: &Rule) {
        let known = self.server.get("/api/v1/label/__name__/values").1;
        let words = rule.expr.split(|c: char| !c.is_alphanumeric() && c != '_');
        for name in words.filter(|word| {
            ["evictcast_", "node_", "kube"]
                .iter()
                .any(|prefix| word.starts_with(prefix))
        }) {
            assert!(
                known.contains(&format!("\"{name}\"")),
                "{} needs {name}",
                rule.alert
            );
        }
    }

    fn query(&self, expr: &str) -> Vec<(String, Vec<i64>)> {
        let encoded: String = expr.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let mut all = BTreeMap::<_, Vec<i64>>::new();
        for from in (0..=self.end / RANGE).map(|n| START + n * RANGE) {
            let to = (from + RANGE - STEP).min(START + self.end);
            let path =
                format!("/api/v1/query_range?query={encoded}&start={from}&end={to}&step={STEP}");
            let (status, body) = self.server.get(&path);
            assert_eq!(status, 200, "{expr}: {body}");
            for Series { metric, values } in
                serde_json::from_str::<Answer>(&body).unwrap().data.result
            {
                all.entry(metric)
                    .or_default()
                    .extend(values.iter().map(|(at, _)| at - START));
            }
        }
        all.into_iter()
            .map(|(labels, times)| (labels["instance"].clone(), times))
            .collect()
    }
}
