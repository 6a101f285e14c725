//! A run in a real browser and a real Prometheus.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use evictcast_testkit::run::{Outcome, Served, binary, eventually, evictcast, program};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::simulate::LEAK;

/// Runs in a copy of the page, and leaves what the browser laid out as the text of the page.
const PROBE: &str = r#"<script>
const all = selector => [...document.querySelectorAll(selector)];
const chart = document.querySelector("svg.chart");
const box = selector => chart.querySelector(selector).getBBox();
const line = [...chart.querySelector(".signal").points];
const lowest = line.reduce((a, b) => b.y > a.y ? b : a);
const mark = box(".mark"), band = box(".band");
const isInside = text => {
  const [own, svg] = [text, text.closest("svg")].map(element => element.getBoundingClientRect());
  return own.left >= svg.left && own.right <= svg.right;
};
document.body.textContent = "RESULT" + JSON.stringify({
  charts: all("svg.chart").length,
  lanes: all(".lane").length,
  injected: all("img, script").length - 1,
  fetched: performance.getEntriesByType("resource").length,
  overflows: document.documentElement.scrollWidth > innerWidth,
  labelsFit: all("svg text").every(isInside),
  dipsBelowThreshold: lowest.y > box("path.hard").y,
  markIsAtTheDip: Math.abs(mark.x + mark.width / 2 - lowest.x) < 2,
  bandStartsAtTheDip: Math.abs(band.x - lowest.x) < 2 && band.width > 10,
  isStyled: getComputedStyle(chart.querySelector(".signal")).fill == "none",
}) + "RESULT";
</script>"#;

#[test]
fn chromium_draws_the_report_and_takes_names_for_text() {
    let Some(chromium) = program("chromium") else {
        return;
    };
    let hostile = "'<img src=x onerror=alert(1)></title></svg><script>'";
    let scenario = format!("{LEAK}  - name: {hostile}\nstory: {hostile}\n");
    let home = Tree::new().file("/case.yaml", scenario);
    let file = home.at("/case.yaml").to_str().unwrap().to_owned();
    let report = home.at("/report.html").to_str().unwrap().to_owned();
    assert_eq!(evictcast(&["simulate", &file, "--report", &report]).code, 0);

    // The page's own policy forbids every script, ours too.
    let page = fs::read_to_string(&report).unwrap();
    assert!(page.contains("default-src 'none'"));
    let home = home.file(
        "/probe.html",
        page.replace("Content-Security-Policy", "Unused") + PROBE,
    );
    let mut command = Command::new(chromium);
    command.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    command.args([
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--dump-dom",
    ]);
    command.arg(format!("--user-data-dir={}", home.at("/profile").display()));
    command.args((home.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    let outcome = Outcome::of(command.arg(home.at("/probe.html")));
    let seen: Value =
        serde_json::from_str(outcome.stdout.rsplit("RESULT").nth(1).unwrap()).unwrap();
    let expected = json!({
        "charts": 2,
        "lanes": 2,
        "injected": 0,
        "fetched": 0,
        "overflows": false,
        "labelsFit": true,
        "dipsBelowThreshold": true,
        "markIsAtTheDip": true,
        "bandStartsAtTheDip": true,
        "isStyled": true,
    });
    assert_eq!(seen, expected);
}

#[test]
fn prometheus_answers_queries_on_a_backfilled_run() {
    let Some((promtool, prometheus)) = program("promtool").zip(program("prometheus")) else {
        return;
    };
    let home = Tree::new()
        .file("/le\"ak.yaml", LEAK)
        .file("/prometheus.yml", "{}");
    let run = |program: &std::path::Path, args: &[&str]| {
        let outcome = Outcome::of(Command::new(program).current_dir(home.path()).args(args));
        assert_eq!(outcome.code, 0, "{outcome:?}");
    };
    run(
        binary().as_ref(),
        &[
            "simulate",
            "le\"ak.yaml",
            "--openmetrics=run.txt",
            "--start-time=2026-01-01T00:00:00Z",
        ],
    );
    run(
        &promtool,
        &[
            "tsdb",
            "create-blocks-from",
            "openmetrics",
            "run.txt",
            "data",
        ],
    );
    let server = Served::prometheus(&prometheus, &home, &[]);

    let true_at = |seconds: u32| {
        let query = format!(
            "/api/v1/query?query=sum(evictcast_node_condition%7Bstatus=%22true%22%7D)&time={}",
            1_767_225_600 + seconds
        );
        let answer: Value = eventually("Prometheus", || {
            serde_json::from_str(&server.get(&query).1).ok()
        });
        answer["data"]["result"][0]["value"][1].clone()
    };
    assert_eq!([1119, 1120, 1182].map(true_at), ["0", "1", "0"]);
}

#[test]
fn a_served_run_has_the_agents_metric_names() {
    let mut command = Command::new(binary());
    let served = Served::start(
        command.args([
            "simulate",
            "flapping-with-transition-period",
            "--serve",
            "--speed=100000",
        ]),
        "listening on",
    );
    let scrape = served.wait_for("simulated_seconds 1800");
    assert!(
        scrape
            .contains("evictcast_node_condition{condition=\"MemoryPressure\",status=\"true\"} 1\n")
    );
    assert!(scrape.contains(
        "evictcast_threshold_bytes{kind=\"soft\",signal=\"memory.available\"} 1073741824\n"
    ));
    assert_eq!(served.stop().0, Some(0));
}
