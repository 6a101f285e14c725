//! What a real cluster left behind, against what really happened there.

use evictcast_testkit::backfill::{Backfill, Tsdb};
use evictcast_testkit::run::evictcast;
use evictcast_testkit::tree::{Tree, fixture, read_json, unpacked};
use jiff::Timestamp;
use serde_json::{Value, json};

const TIME: [&str; 2] = ["--since=2026-12-31T21:00Z", "--until=2026-12-31T22:10Z"];

fn recording() -> String {
    fixture("real-incident/recording").display().to_string()
}

fn prometheus(has_agent: bool) -> Option<Tsdb> {
    let samples = unpacked("real-incident/prometheus.openmetrics");
    let kept = samples
        .lines()
        .filter(|line| has_agent || !line.starts_with("evictcast_"));
    Backfill::of_samples(kept).prometheus("prometheus")
}

fn json(args: &[&str]) -> Value {
    let outcome = evictcast(&[args, &TIME, &["--output=json"]].concat());
    assert_eq!(outcome.code, 0, "{outcome:?}");
    outcome.json()
}

/// The deaths that a source shows. Each must be a real one, with no wrong cause or culprit.
fn true_deaths(source: &[&str]) -> Vec<Value> {
    let second = |death: &Value| {
        let time = death["time"].as_str().unwrap();
        time.parse::<Timestamp>().unwrap().as_second()
    };
    let truth = read_json(fixture("real-incident/truth.json"));
    let mut real = truth["deaths"].as_array().unwrap().clone();
    let found = json(&[&["why", "-A"], source].concat())["deaths"]
        .as_array()
        .unwrap()
        .clone();
    for death in &found {
        let name = death["name"].as_str().unwrap();
        let cause = death["cause"].as_str().unwrap();
        let fits = |index: &usize| {
            let real_cause = real[*index]["cause"].as_str().unwrap();
            real[*index]["pod"].as_str().unwrap().ends_with(name)
                && (real_cause == cause || (cause == "oom" && real_cause.starts_with(cause)))
        };
        let nearest = (0..real.len())
            .filter(fits)
            .min_by_key(|index| second(&real[*index]).abs_diff(second(death)));
        let meant =
            real.remove(nearest.unwrap_or_else(|| panic!("this did not happen: {death:#}")));
        if let Some(culprit) = death["culprit"]["name"].as_str() {
            let (_, workload) = meant["culprit"].as_str().unwrap().split_once('/').unwrap();
            assert!(culprit.starts_with(workload), "{death:#}");
        }
        let explanation = death["explanation"].to_string();
        assert!(
            !explanation.contains("in line") || explanation.contains("It was 1st"),
            "{death:#}"
        );
        if let Some(pods) = meant["in_line"].as_u64()
            && explanation.contains("1st of")
        {
            assert!(
                explanation.contains(&format!("1st of {pods} in line")),
                "{death:#}"
            );
        }
    }
    found
}

fn count(deaths: &[Value], name: &str, cause: &str) -> usize {
    let starts = |value: &Value, start| value.as_str().unwrap().starts_with(start);
    let is_it = |death: &&Value| starts(&death["name"], name) && starts(&death["cause"], cause);
    deaths.iter().filter(is_it).count()
}

fn told_of(deaths: &[Value], name: &str, cause: &str) -> String {
    let is_it = |death: &&Value| death["name"] == name && death["cause"] == cause;
    deaths.iter().find(is_it).unwrap().to_string()
}

#[test]
fn prometheus_counts_each_oom_kill_and_tells_rejections_from_evictions() {
    for has_agent in [false, true] {
        let Some(server) = prometheus(has_agent) else {
            return;
        };
        let deaths = true_deaths(&["--prometheus", &server.url]);
        assert_eq!(count(&deaths, "resizer", "oom"), 7);
        assert_eq!(count(&deaths, "", "node-pressure"), 5);
        assert_eq!(count(&deaths, "sweeper", "rejected"), 14);
        if has_agent {
            let burst = told_of(&deaths, "backfill-9ptzf", "oom-node");
            assert!(
                burst.contains("too fast") && !burst.contains("It used"),
                "{burst}"
            );
        }
    }
}

#[test]
fn the_leak_gets_one_piece_of_advice_and_its_incident_leads_with_the_first_eviction() {
    let Some(server) = prometheus(true) else {
        return;
    };
    for source in [["--recording", &recording()], ["--prometheus", &server.url]] {
        let answer = json(&[&["why", "-A"], &source[..]].concat());
        let changes = answer["summary"]["changes"].as_array().unwrap().iter();
        let of_checkout: Vec<_> = changes.filter(|it| it["name"] == "checkout").collect();
        let [change] = of_checkout[..] else {
            panic!("{answer:#}")
        };
        assert_eq!(change["advice"].as_array().unwrap().len(), 1);
        assert!(
            change["advice"][0].as_str().unwrap().contains("leak"),
            "{change:#}"
        );

        let text = evictcast(&[&["why", "-A"], &source[..], &TIME].concat()).stdout;
        assert!(
            text.contains("shop/thumbs-69c49d85-fzdp4 was evicted"),
            "{text}"
        );
        assert!(
            text.contains("The kubelet also evicted shop/resizer"),
            "{text}"
        );
    }
}

#[test]
fn a_pod_that_was_restarting_went_first_for_lack_of_figures() {
    let deaths = true_deaths(&["--recording", &recording()]);
    let resizer = told_of(&deaths, "resizer-56596dc4cc-njhcq", "node-pressure");
    assert!(
        resizer.contains("The kubelet had no figures for it"),
        "{resizer}"
    );
    assert_eq!(count(&deaths, "resizer", "oom-limit"), 7);
}

#[test]
fn our_own_events_name_the_culprit_to_whoever_has_only_events() {
    let tree = Tree::new().file("/events", unpacked("real-incident/events.json"));
    let deaths = true_deaths(&["--events-file", tree.at("/events").to_str().unwrap()]);
    let thumbs = told_of(&deaths, "thumbs-69c49d85-fzdp4", "node-pressure");
    assert!(
        thumbs.contains("shop/checkout-6687f59d7b-k8lkj grew"),
        "{thumbs}"
    );
    assert_eq!(count(&deaths, "", "node-pressure"), 6);
    assert_eq!(count(&deaths, "", "rejected"), 23);
}

#[test]
fn recommend_names_the_deployment_that_leaked_and_not_the_size_of_the_node() {
    let Some(server) = prometheus(true) else {
        return;
    };
    for source in [recording(), format!("--prometheus={}", server.url)] {
        let time: &[&str] = if source.starts_with("--") { &TIME } else { &[] };
        let result = evictcast(&[&["recommend", &source, "--output=json"], time].concat()).json();
        let culprit = &result["culprits"][0];
        assert_eq!(
            json!([result["verdict"], culprit["kind"], culprit["name"]]),
            json!(["workload", "Deployment", "checkout"]),
            "{result:#}"
        );
    }
}

#[test]
fn the_agents_first_seconds_do_not_fail_the_gate() {
    let outcome = evictcast(&["replay", &recording(), "--image-gc-high-threshold=82"]);
    assert_eq!(outcome.code, 0, "{outcome:?}");
}
