//! `why` claims only what Prometheus covered.

use std::io::{Read, Write};
use std::net::TcpStream;

use evictcast_testkit::backfill::{Backfill, START, Tsdb};
use evictcast_testkit::kubelet::MI;
use evictcast_testkit::run::{Outcome, evictcast};
use evictcast_testkit::server::{Request, StandIn};
use evictcast_testkit::stack::{StackNode, during};
use evictcast_testkit::tree::fixture;
use serde_json::{Value, json};

use crate::why::why;

const NO_OWNER: [&str; 2] = ["", ""];

fn etl(minute: i64) -> i64 {
    1024 + 125 * (minute.clamp(20, 60) - 20)
}

/// `etl` grows until `cart` is evicted at minute 60. cAdvisor has `etl` only when `is_scraped`.
fn incident(data: &mut Backfill, node: &StackNode, is_scraped: impl Fn(i64) -> bool) {
    let cart = |minute| (minute < 60).then_some(1024);
    node.add(data, &|minute| {
        Some(9216 + etl(minute) + cart(minute).unwrap_or(0))
    });
    node.add_pod(data, "db", NO_OWNER, 0..=90, &|_| Some(8192));
    node.add_pod(data, "etl", NO_OWNER, 0..=90, &|minute| {
        is_scraped(minute).then(|| etl(minute))
    });
    node.add_pod(data, "cart", NO_OWNER, 0..=90, &cart);
    node.evict(data, "cart", 60);
}

fn counted_incident() -> Backfill {
    let mut data = Backfill::default();
    let node = StackNode::new("n1", 0..=90);
    incident(&mut data, &node, |_| true);
    node.count_eviction(&mut data, 60);
    data
}

fn ask(url: &str, args: &[&str]) -> Outcome {
    let [since, until] = during(0..=90);
    why(&[
        args,
        &["--prometheus", url, &since, &until, "--output=json"],
    ]
    .concat())
}

fn brief(death: &Value) -> Value {
    json!([
        death["cause"],
        death["culprit"]["name"],
        death["outside_pods"]
    ])
}

/// Passes each request on to the server, and lets `change` see it with its answer.
fn proxy(server: &Tsdb, change: impl Fn(&Request, &mut Value) + Send + Sync + 'static) -> StandIn {
    let address = server.url.trim_start_matches("http://").to_owned();
    StandIn::start(move |request| {
        let mut stream = TcpStream::connect(&address).unwrap();
        write!(
            stream,
            "{} {} HTTP/1.0\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: \
             {}\r\n\r\n{}",
            request.method,
            request.target,
            request.body.len(),
            request.body
        )
        .unwrap();
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let mut answer = serde_json::from_str(text.split_once("\r\n\r\n").unwrap().1).unwrap();
        change(request, &mut answer);
        (200, answer.to_string())
    })
}

fn url_of(proxy: &StandIn) -> String {
    format!("http://{}", proxy.address)
}

#[test]
fn a_partial_answer_gives_no_culprit_and_no_all_clear() {
    let Some(server) = counted_incident().prometheus("prometheus") else {
        return;
    };
    let whole = ask(&server.url, &["shop/cart"]).json();
    assert_eq!(
        brief(&whole["deaths"][0]),
        json!(["node-pressure", "etl", false])
    );

    let loses_etl = proxy(&server, |_, answer| {
        if let Some(rows) = answer["data"]
            .get_mut("result")
            .and_then(Value::as_array_mut)
            && let Some(index) = rows.iter().position(|row| row["metric"]["pod"] == "etl")
        {
            rows.remove(index);
            answer["warnings"] = json!(["store-1: connection refused"]);
        }
    });
    let partial = ask(&url_of(&loses_etl), &["shop/cart"]).json();
    assert_eq!(
        brief(&partial["deaths"][0]),
        json!(["node-pressure", null, null])
    );
    let unknown = partial["deaths"][0]["unknown"].to_string();
    assert!(
        unknown.contains("partial") && !unknown.contains("--prometheus"),
        "{unknown}"
    );
    assert_eq!(ask(&server.url, &["shop/etl"]).code, 0);
    assert_eq!(ask(&url_of(&loses_etl), &["shop/etl"]).code, 3);
}

#[test]
fn the_managed_services_get_requests_that_they_take() {
    let Some(server) = counted_incident().prometheus("prometheus") else {
        return;
    };
    let managed = proxy(&server, |request, answer| {
        let has_pattern = request.target.contains("%7E") || request.target.contains('~');
        if request.target.contains("/series") && (request.method != "GET" || has_pattern) {
            *answer = json!({"error": "not supported"});
        }
        for row in answer["data"]
            .get_mut("result")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            for value in row["metric"].as_object_mut().unwrap().values_mut() {
                *value = value.as_str().unwrap().to_lowercase().into();
            }
        }
    });
    let answer = ask(&url_of(&managed), &["-A"]).json();
    assert_eq!(
        brief(&answer["deaths"][0]),
        json!(["node-pressure", "etl", false]),
        "{answer}"
    );
}

#[test]
fn a_pod_that_was_not_scraped_leaves_the_culprit_unknown() {
    let mut data = Backfill::default();
    let scrapes: [(_, &dyn Fn(i64) -> bool); 3] = [
        ("never", &|_| false),
        ("early", &|minute| minute < 25),
        ("late", &|minute| minute > 55),
    ];
    for (name, is_scraped) in scrapes {
        let node = StackNode::new(name, 0..=90);
        incident(&mut data, &node, is_scraped);
        node.count_eviction(&mut data, 60);
    }
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };
    for (name, _) in scrapes {
        let answer = ask(&server.url, &[&format!("node/{name}")]).json();
        assert_eq!(
            brief(&answer["deaths"][0]),
            json!(["node-pressure", null, null]),
            "{name}"
        );
    }
}

#[test]
fn only_a_rise_that_was_seen_settles_a_bare_eviction() {
    let mut data = Backfill::default();
    let signal = r#"eviction_signal="memory.available""#;
    for name in ["uncounted", "flat", "hostname"] {
        incident(&mut data, &StackNode::new(name, 0..=90), |_| true);
    }
    let pressure = r#"node="uncounted",condition="MemoryPressure",status="true""#;
    data.curve("kube_node_status_condition", pressure, 58..=65, |_| Some(1));
    data.curve(
        "kubelet_evictions",
        &format!(r#"node="flat",{signal}"#),
        0..=90,
        |minute| (!(45..60).contains(&minute)).then_some(7),
    );
    let by_hostname = format!(r#"kubernetes_io_hostname="hostname",{signal}"#);
    data.curve("kubelet_evictions", &by_hostname, 60..=90, |_| Some(1));
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };
    let cause = |node| ask(&server.url, &[node]).json()["deaths"][0]["cause"].clone();
    assert_eq!(
        ["node/uncounted", "node/flat", "node/hostname"].map(cause),
        ["other", "other", "node-pressure"]
    );
}

#[test]
fn a_time_without_data_is_unknown() {
    let mut data = Backfill::default();
    let node = StackNode::new("n1", 0..=90);
    node.add(&mut data, &|minute| {
        (!(30..60).contains(&minute)).then_some(4096)
    });
    for pod in ["web", "cart"] {
        node.add_pod(&mut data, pod, NO_OWNER, 0..=90, &|_| Some(100));
    }
    node.evict(&mut data, "cart", 60);
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };
    let text = |pod, minutes| {
        let [since, until] = during(minutes);
        let outcome = why(&[pod, "--prometheus", &server.url, &since, &until]);
        (outcome.code, outcome.stdout)
    };
    let (code, calm) = text("web", 0..=29);
    assert!(
        code == 0 && calm.starts_with("No death was found"),
        "{calm}"
    );
    let (code, holed) = text("web", 0..=90);
    assert!(
        code == 0 && holed.starts_with("UNKNOWN") && holed.contains("to 2026-01-01 00:59"),
        "{holed}"
    );
    for (pod, minutes) in [("web", 200..=300), ("wbe", 0..=29)] {
        let (code, uncovered) = text(pod, minutes);
        assert!(code == 3 && uncovered.starts_with("UNKNOWN"), "{uncovered}");
    }
    assert!(text("cart", 0..=90).1.contains("at an unknown time"));
}

#[test]
fn a_recording_that_saw_no_pods_covers_nothing() {
    let outcome = why(&[
        "-A",
        "--recording",
        fixture("without-pods").to_str().unwrap(),
    ]);
    assert!(
        outcome.code == 3 && outcome.stdout.contains("never saw any pod"),
        "{outcome:?}"
    );
}

#[test]
fn clusters_with_the_same_names_stay_apart_and_a_node_can_be_matched() {
    let mut data = Backfill::default();
    let in_cluster = |name| StackNode {
        labels: format!(r#",cluster="{name}""#),
        ..StackNode::new("n1", 0..=90)
    };
    incident(&mut data, &in_cluster("staging"), |_| true);
    in_cluster("staging").count_eviction(&mut data, 60);
    let prod = in_cluster("prod");
    prod.add(&mut data, &|_| Some(4096));
    prod.add_pod(&mut data, "cart", NO_OWNER, 0..=90, &|_| Some(3072));
    prod.evict(&mut data, "cart", 60);
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };

    for args in [&["shop/cart"][..], &["shop/cart", r#"--match=node="n1""#]] {
        let answer = ask(&server.url, args).json();
        let deaths = answer["deaths"].as_array().unwrap();
        let of = |cluster| {
            deaths
                .iter()
                .find(|death| death["cluster"] == cluster)
                .unwrap()
        };
        assert_eq!(brief(of("prod")), json!(["other", null, null]));
        assert_eq!(brief(of("staging")), json!(["node-pressure", "etl", false]));
        assert!(
            of("staging")["explanation"]
                .to_string()
                .contains("It used 1Gi"),
            "{answer}"
        );
    }
    assert_eq!(
        ask(&server.url, &["shop/cart", r#"--match=node="n2""#]).code,
        3
    );
}

#[test]
fn each_oom_kill_counts_and_a_missing_limit_blames_no_node() {
    let mut data = Backfill::default();
    let node = StackNode::new("n1", 0..=90);
    node.add(&mut data, &|_| Some(4096));
    for (pod, family) in [("app", "container"), ("sidecar", "init_container")] {
        node.add_pod(&mut data, pod, NO_OWNER, 0..=90, &|_| Some(500));
        let container = format!(r#"{},container="{pod}""#, node.of_pod(pod));
        let status = format!("kube_pod_{family}_status");
        data.curve(
            &format!("{status}_restarts_total"),
            &container,
            0..=90,
            |minute| Some(minute / 20),
        );
        let reason = format!(r#"{container},reason="OOMKilled""#);
        data.curve(
            &format!("{status}_last_terminated_reason"),
            &reason,
            20..=90,
            |_| Some(1),
        );
        let memory = format!(r#"{container},node="n1",resource="memory""#);
        if pod == "sidecar" {
            data.curve(
                "kube_pod_init_container_resource_limits",
                &memory,
                0..=90,
                |_| Some(512 * MI),
            );
        } else {
            data.curve(
                "kube_pod_container_resource_requests",
                &memory,
                0..=90,
                |_| Some(64 * MI),
            );
            data.curve(
                &format!("{status}_last_terminated_timestamp"),
                &container,
                20..=90,
                |minute| Some(START + minute / 20 * 1200 - 5),
            );
        }
    }
    for server in [data.prometheus("prometheus"), data.victoria_metrics()]
        .into_iter()
        .flatten()
    {
        let causes = |pod| {
            let answer = ask(&server.url, &[pod]).json();
            let deaths = answer["deaths"].as_array().unwrap();
            deaths
                .iter()
                .map(|death| death["cause"].clone())
                .collect::<Vec<_>>()
        };
        assert_eq!(causes("shop/app"), ["oom"; 4]);
        assert_eq!(causes("shop/sidecar"), ["oom-limit"; 4]);
    }
}

/// The default limit is 50 million samples, so this has as many for each pod as 50,000 pods get.
#[test]
fn a_search_stays_under_the_sample_limit_with_many_pods() {
    const PODS: usize = 500;

    let mut data = counted_incident();
    let other = StackNode::new("n2", 0..=90);
    for number in 0..PODS {
        let labels = other.of_pod(&format!("web-{number}"));
        let zeros = [
            "Evicted",
            "NodeAffinity",
            "NodeLost",
            "Shutdown",
            "UnexpectedAdmissionError",
        ]
        .map(|reason| ("kube_pod_status_reason", format!(r#"reason="{reason}""#), 0));
        let others = [
            (
                "kube_pod_status_phase",
                r#"phase="Succeeded""#.to_owned(),
                0,
            ),
            (
                "kube_pod_info",
                r#"node="n2",created_by_kind="ReplicaSet""#.to_owned(),
                1,
            ),
        ];
        for (name, more, value) in zeros.into_iter().chain(others) {
            data.curve(name, &format!("{labels},{more}"), 0..=90, |_| Some(value));
        }
    }
    let limit = format!("--query.max-samples={}", PODS * 1000);
    let Some(server) = data.prometheus_with("prometheus", &[&limit]) else {
        return;
    };
    for subject in ["-A", "node/n1"] {
        let answer = ask(&server.url, &[subject]).json();
        assert_eq!(
            json!([answer["deaths"][0]["name"], answer["failures"]]),
            json!(["cart", []])
        );
    }
}

#[test]
fn a_server_that_hangs_is_given_the_request_timeout() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let outcome = ask(&url, &["cart", "--request-timeout=100ms"]);
    assert!(
        outcome.code == 3 && outcome.stdout.contains("Prometheus could not be read"),
        "{outcome:?}"
    );
}

#[test]
fn old_restarts_are_no_kills_although_the_data_begins_inside_a_long_window() {
    let mut data = Backfill::default();
    let node = StackNode::new("web-1", 0..=60);
    node.add(&mut data, &|_| Some(4000));
    node.add_pod(&mut data, "old-0", ["StatefulSet", "old"], 0..=60, &|_| {
        Some(100)
    });
    let container = format!(r#"{},container="app""#, node.of_pod("old-0"));
    data.curve(
        "kube_pod_container_status_restarts_total",
        &container,
        0..=60,
        |_| Some(3),
    );
    let reason = format!(r#"{container},reason="OOMKilled""#);
    data.curve(
        "kube_pod_container_status_last_terminated_reason",
        &reason,
        0..=60,
        |_| Some(1),
    );
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };
    for offset in [0, 10, 20, 30, 40, 50] {
        let until = START + 3000 + offset;
        let window = [
            format!("--since={}", until - 14 * 86_400),
            format!("--until={until}"),
        ];
        let answer = evictcast(&[
            "why",
            "-A",
            "--prometheus",
            &server.url,
            &window[0],
            &window[1],
            "--output=json",
        ]);
        assert_eq!(answer.json()["deaths"], json!([]), "{offset}");
    }
}
