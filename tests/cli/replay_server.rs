//! `replay --prometheus` against scripted servers: faults, refusals, proxies and logins.

use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};

use evictcast_testkit::certificates::{self_signed, server_config};
use evictcast_testkit::kubelet::{MI, kubelet};
use evictcast_testkit::run::{Outcome, binary, evictcast};
use evictcast_testkit::server::{Reply, Request, StandIn, reply};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::replay_fleet::{WINDOW, replay};

const NO_SERIES: &str = "the server has no series";

fn url_of(flag: &str) -> String {
    flag.replace("--kubelet-url=", "")
}

fn nothing(request: &Request) -> (u16, String) {
    let data = if request.path.ends_with("/series") {
        json!([])
    } else {
        json!({"result": []})
    };
    (200, json!({"status": "success", "data": data}).to_string())
}

#[test]
fn a_server_that_falters_is_asked_again_and_what_it_left_out_is_told() {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&requests);
    let url = kubelet(None, move |request| {
        let mut seen = seen.lock().unwrap();
        seen.push(format!("{}\n{}", request.head, request.body));
        let mut form = request.query.clone();
        form.extend(form_urlencoded::parse(request.body.as_bytes()).into_owned());
        let number = |name: &str| form[name].parse::<i64>().unwrap();
        let success = |data: Value| {
            (
                200,
                json!({"status": "success", "data": data, "warnings": ["store 2 is down"]})
                    .to_string(),
            )
        };
        if seen.len() == 1 {
            (503, String::new())
        } else if !request.head.contains("authorization: Bearer sesame")
            || !request.head.contains("x-scope-orgid: team-a")
        {
            (401, "no org id".to_owned())
        } else {
            match request.path.as_str() {
                "/prom/api/v1/series"
                    if form["match[]"] == "evictcast_signal_available_bytes{}" =>
                {
                    success(json!([{"node": "good"}, {"node": "bad"}]))
                }
                // What Google's and Azure's services refuse.
                _ if form.values().any(|text| text.contains("__name__")) => {
                    (400, "no exact name".to_owned())
                }
                "/prom/api/v1/series" if form["match[]"].contains('~') => {
                    (400, "a regex".to_owned())
                }
                "/prom/api/v1/series" | "/prom/api/v1/query" => nothing(request),
                _ if form["query"].contains("bad") => (200, "<html>".to_owned()),
                _ if !form["query"].contains("_bytes") => nothing(request),
                _ if number("end") - number("start") > 200 * 60 => (
                    422,
                    json!({"error": "query processing would load too many samples"}).to_string(),
                ),
                _ => {
                    let series = |value: i64| {
                        let values: Vec<_> = (number("start")..=number("end"))
                            .step_by(60)
                            .map(|time| json!([time, value.to_string()]))
                            .collect();
                        json!({"metric": {"signal": "memory.available"}, "values": values})
                    };
                    let is_capacity = form["query"].contains("capacity");
                    success(json!({"result": [series(if is_capacity { 8192 } else { 4000 } * MI)]}))
                }
            }
        }
    });
    let url = url.replace("--kubelet-url=", "") + "/prom";
    let tree = Tree::new().file("/token", "sesame\r\n");
    let token = format!("--bearer-token-file={}", tree.at("/token").display());
    let outcome = replay(
        &url,
        &[
            WINDOW[0],
            WINDOW[1],
            &token,
            "--header",
            "X-Scope-OrgID: team-a",
            "--match=zone=~'.*'",
            "--output=json",
        ],
    );
    let report = outcome.json();
    assert_eq!(
        (
            outcome.code,
            outcome.stderr.contains("2 nodes could not be checked")
        ),
        (3, true),
        "{outcome:?}"
    );
    let good = &report["nodes"][0];
    let bad = &report["nodes"][1];
    assert_eq!(
        json!([good["gaps"], good["last_sample"], good["warnings"]]),
        json!([0, "2026-01-01T10:00:00Z", ["store 2 is down"]])
    );
    assert!(
        bad["error"]
            .as_str()
            .unwrap()
            .contains("no answer of Prometheus")
            && bad["proposed"].is_null()
    );

    let refused = replay(&url, &[]);
    assert!(
        refused.code == 3
            && refused
                .stderr
                .contains("401: no org id; pass --bearer-token-file"),
        "{refused:?}"
    );
    for args in [
        &["http://me:hunter2@127.0.0.1:1"][..],
        &[&url, "--header=A: hunter2\r\nB: c"],
    ] {
        let outcome = replay(args[0], &args[1..]);
        assert!(
            outcome.code == 2 && !outcome.stderr.contains("hunter2"),
            "{outcome:?}"
        );
    }
}

#[test]
fn an_empty_answer_with_a_warning_is_a_failed_query() {
    for answer in [
        json!({"data": [], "warnings": ["store 2 is down"]}),
        json!({"data": [], "isPartial": true}),
    ] {
        let outcome = replay(
            &url_of(&kubelet(None, move |_| (200, answer.to_string()))),
            &[],
        );
        assert!(
            outcome.code == 3 && outcome.stderr.contains("gave nothing, and warned"),
            "{outcome:?}"
        );
    }
}

#[test]
fn bad_usage_is_refused_before_any_request() {
    let url = url_of(&kubelet(None, |_| (500, String::new())));
    for flag in [
        "--match=node=web-1",
        "--match=node=~'*'",
        "--since=99999y",
        "--client-cert=/none",
    ] {
        let outcome = replay(&url, &[flag]);
        assert!(
            outcome.code == 2 && outcome.stderr.contains(flag.split('=').next().unwrap()),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_redirect_is_reported_without_its_query() {
    let server = StandIn::start(|_| reply(302, "").with_header("Location", "/login?state=hunter2"));
    let outcome = replay(&server.url, &[]);
    assert!(
        outcome.code == 3 && outcome.stderr.contains("302, a redirect to /login, which"),
        "{outcome:?}"
    );
}

#[test]
fn a_self_signed_server_is_accepted_as_its_own_authority_or_with_the_insecure_switch() {
    let server = self_signed("127.0.0.1", true, 2999);
    let client = self_signed("me", false, 2999);
    let home = Tree::new().file("/server", server.cert.pem()).file(
        "/me",
        client.cert.pem() + &client.signing_key.serialize_pem(),
    );
    let [ca, me] = [("ca-file", "/server"), ("client-cert", "/me")]
        .map(|(flag, file)| format!("--{flag}={}", home.at(file).display()));
    let open = url_of(&kubelet(Some(server_config(&server, None)), nothing));
    let guarded = url_of(&kubelet(
        Some(server_config(&server, Some(&client))),
        nothing,
    ));
    for (url, flags, said) in [
        (&open, &[ca.as_str()][..], NO_SERIES),
        (&open, &["--insecure-tls"], NO_SERIES),
        (&open, &[], "name its signer with --ca-file"),
        (&guarded, &[&ca, &me], NO_SERIES),
    ] {
        let outcome = replay(url, flags);
        assert!(outcome.stderr.contains(said), "{flags:?}: {outcome:?}");
    }
}

#[test]
fn https_proxy_is_heeded() {
    let certified = self_signed("prometheus.invalid", false, 2999);
    let server =
        url_of(&kubelet(Some(server_config(&certified, None)), nothing)).replace("https://", "");
    let (sender, heads) = mpsc::channel();
    let proxy = StandIn::start(move |request| {
        sender.send(request.head.clone()).unwrap();
        Reply::Tunnel(server.clone())
    });
    let proxy_url = format!("http://me:hunter2@{}", proxy.address);
    let args = [
        "replay",
        "--prometheus=https://prometheus.invalid",
        "--insecure-tls",
    ];
    let outcome = Outcome::of(
        Command::new(binary())
            .env_clear()
            .env("HTTPS_PROXY", proxy_url)
            .args(args),
    );
    assert!(outcome.stderr.contains(NO_SERIES), "{outcome:?}");
    let head = heads.recv().unwrap();
    assert!(
        head.starts_with("CONNECT prometheus.invalid:443 ")
            && head.contains("Basic bWU6aHVudGVyMg=="),
        "{head}"
    );
}

#[test]
fn a_login_is_not_sent_over_plain_http_beyond_this_machine() {
    let tree = Tree::new().file("/token", "sesame");
    let token = format!("--bearer-token-file={}", tree.at("/token").display());
    // Each is refused before any connection is made.
    for (command, login, flag) in [
        (
            "replay --prometheus=http://prometheus.invalid",
            token.as_str(),
            "--insecure-http",
        ),
        (
            "why -A --prometheus=http://prometheus.invalid",
            "--header=Authorization: Basic abc",
            "--insecure-http",
        ),
        (
            "why -A --recording=http://node.invalid",
            "--agent-header=X-Api-Key: abc",
            "--agent-insecure-http",
        ),
        (
            "nodes --server=http://cluster.invalid",
            "--token=sesame",
            "https",
        ),
    ] {
        let args: Vec<_> = command.split(' ').chain([login]).collect();
        let outcome = evictcast(&args);
        assert!(
            outcome.code == 2
                && outcome.stderr.contains("unencrypted")
                && outcome.stderr.contains(flag),
            "{command}: {outcome:?}"
        );
    }
}
