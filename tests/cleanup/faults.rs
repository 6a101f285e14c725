//! A server that is busy, broken or unwilling, and a run that is interrupted.

use std::time::{Duration, Instant};

use evictcast_testkit::api_server::{evicted, with};
use evictcast_testkit::run::eventually;
use evictcast_testkit::server::{Reply, reply};
use evictcast_testkit::tree::read_json_lines;
use nix::sys::signal::Signal;
use serde_json::json;

use super::scripted::is_second_list;
use crate::scripted::{Server, assert_fails, finish, many, refusal, retry_after, signal};

#[test]
fn by_default_twenty_requests_take_at_least_a_second() {
    let server = Server::with(many(19));
    let mut command =
        evictcast_testkit::api_server::cleanup(&server.home.at("/kubeconfig"), &["--delete"]);
    let began = Instant::now();
    assert!(command.output().unwrap().status.success());
    assert!(server.state().requests[20].at - began >= Duration::from_secs(1));
}

#[test]
fn retry_after_holds_back_every_request_and_then_the_work_goes_on() {
    let server = Server::with(many(12));
    let busy = |index| [0, 4].contains(&index).then(|| retry_after(429, 2));
    server.script(move |_, state| busy(state.requests.len() - 1));
    let outcome = server.run(&["--delete", "--rate=10"]);
    assert_fails(
        &outcome,
        0,
        "Waiting 2s: the server answered 429 Too Many Requests",
    );
    assert_eq!(server.names().len(), 0);
    let times: Vec<_> = server
        .state()
        .requests
        .iter()
        .map(|request| request.at)
        .collect();
    // One other delete may have been on its way already.
    for (refused, next) in [(0, 1), (4, 6)] {
        assert!(
            times[next] - times[refused] >= Duration::from_secs(2),
            "{times:?}"
        );
    }
}

#[test]
fn a_server_that_stays_busy_or_asks_for_too_long_is_left_alone() {
    for (code, seconds, tries, words) in [
        (429, 0, 10, "gave up after 10"),
        (503, 0, 4, "gave up after 4"),
        (429, 3600, 1, "for 1h"),
    ] {
        let server = Server::with(many(1));
        server.script(move |_, _| Some(retry_after(code, seconds)));
        assert_fails(&server.run(&["--delete"]), 3, words);
        assert_eq!(server.state().requests.len(), tries);
    }
}

#[test]
fn an_expired_list_goes_on_with_or_without_a_new_token_and_counts_each_pod_once() {
    for is_offered in [true, false] {
        // The first page ends between two namespaces that sort otherwise without their slash.
        let early = many(250).map(|pod| with(pod, "metadata.namespace", "shop-eu"));
        let server = Server::with(early.chain(many(300)));
        let mut expired = [false; 2];
        server.script(move |request, _| {
            let token = request.query.get("continue")?;
            let metadata = if is_offered {
                json!({"continue": token})
            } else {
                json!({})
            };
            let is_first =
                !std::mem::replace(&mut expired[usize::from(is_second_list(request))], true);
            is_first.then(|| reply(410, json!({"reason": "Expired", "metadata": metadata})))
        });
        let report = server.json(&["--delete", "--keep=1", "--archive=pods.jsonl"]);
        assert_eq!(
            [&report["failed"]["pods"], &report["deletion"]["deleted"]],
            [550, 548]
        );
        assert_eq!(read_json_lines(server.home.at("/pods.jsonl")).len(), 548);
        let starts = server.state().requests.clone().into_iter();
        let starts = starts
            .filter(|request| !request.is_delete() && !request.query.contains_key("continue"));
        assert_eq!(starts.count(), if is_offered { 2 } else { 4 });
    }
}

#[test]
fn a_list_that_gets_nowhere_is_given_up() {
    let server = Server::with(many(251));
    server.script(|request, _| {
        request
            .query
            .contains_key("continue")
            .then(|| refusal(410, "old"))
    });
    assert_fails(
        &server.run(&["--delete"]),
        3,
        "would not list pods: 410 Gone: old",
    );
    let page = json!({"metadata": {"resourceVersion": "1", "continue": "same"}, "items": null});
    server.script(move |_, _| Some(reply(200, &page)));
    assert_fails(&server.run(&["--delete"]), 3, "sent the same page twice");
}

#[test]
fn a_page_that_is_too_large_is_asked_for_in_smaller_ones() {
    let server = Server::with(many(70));
    let huge = || reply(200, " ".repeat(33 << 20));
    server.script(move |request, _| (request.query["limit"] == "250").then(huge));
    assert_eq!(server.json(&[])["selected"], 70);
    server.script(move |_, _| Some(huge()));
    assert_fails(&server.run(&[]), 3, "sent over 32MiB for one object");
}

#[test]
fn an_answer_that_is_no_list_of_pods_deletes_nothing() {
    let named = |name: &str| {
        let metadata =
            json!({"namespace": "shop", "name": name, "uid": "u", "resourceVersion": "1"});
        let pod = json!({"metadata": metadata, "status": {"phase": "Failed"}});
        json!({"metadata": {"resourceVersion": "1"}, "items": [pod]}).to_string()
    };
    for body in [
        "<html>Sign in</html>".to_owned(),
        "{}".to_owned(),
        named(""),
        named("../.."),
    ] {
        let server = Server::with([]);
        server.script(move |_, _| Some(reply(200, &body)));
        assert_fails(&server.run(&["--delete"]), 3, "did not send a list of pods");
        assert_eq!(server.state().deletes().len(), 0);
    }
}

#[test]
fn a_server_that_will_not_list_is_explained_without_a_retry() {
    let cases: [(fn() -> Reply, _); 4] = [
        (
            || refusal(401, "Unauthorized"),
            "refused the credentials (401); log in again",
        ),
        (
            || refusal(403, "no"),
            "403 Forbidden: no; try one namespace, with --namespace",
        ),
        (
            || Reply::Stall,
            "did not answer: --request-timeout of 2s passed",
        ),
        (
            || Reply::HangUp,
            "check the context, and that the server is up",
        ),
    ];
    for (fault, words) in cases {
        let server = Server::with(many(1));
        server.script(move |_, _| Some(fault()));
        let outcome = server.run(&["--delete", "--request-timeout=2s"]);
        assert_fails(&outcome, 3, words);
        assert_eq!(
            (outcome.stdout.as_str(), server.state().requests.len()),
            ("", 1)
        );
    }
}

#[test]
fn a_delete_whose_answer_is_lost_is_repeated_without_harm_to_a_new_pod() {
    let server = Server::with([evicted("shop", "db-0")]);
    server.script(|request, state| {
        (request.is_delete() && state.deletes().len() == 1).then(|| {
            state.put(evicted("shop", "db-0"));
            Reply::HangUp
        })
    });
    assert_eq!(server.json(&["--delete"])["deletion"]["changed"], 1);
    assert_eq!(server.state().deletes().len(), 2);
    assert_eq!(server.names(), ["db-0"]);
}

#[test]
fn refusals_exit_with_1_and_do_not_keep_the_other_pods() {
    let locked = many(300).map(|pod| with(pod, "metadata.namespace", "locked"));
    let server = Server::with(locked.chain(many(3)));
    server.script(
        |request, _| match request.path.strip_prefix("/api/v1/namespaces/")? {
            "shop/pods/web-00000" => Some(refusal(403, "a policy protects this pod")),
            "shop/pods/web-00001" => Some(refusal(500, "failed calling webhook")),
            path => path
                .starts_with("locked")
                .then(|| refusal(403, "you cannot delete resource pods")),
        },
    );
    let outcome = server.run(&["--delete"]);
    let summary = "Deleted 1 pod.\nThe server refused to delete 302 pods, such as:\n  locked/web-";
    assert!(
        outcome.code == 1 && outcome.stdout.contains(summary),
        "{outcome:?}"
    );
    assert!(
        server.state().deletes().len() <= 32 + 3,
        "a namespace that refuses was asked again"
    );
}

#[test]
fn a_login_that_expires_midway_reports_what_was_done() {
    let server = Server::with(many(100));
    server.script(|_, state| (state.pods.len() <= 60).then(|| refusal(401, "Unauthorized")));
    let outcome = server.run(&["--delete", "--output=json"]);
    assert_fails(&outcome, 3, "refused the credentials");
    let deletion = &outcome.json()["deletion"];
    assert_eq!([&deletion["deleted"], &deletion["remaining"]], [40, 60]);
}

#[test]
fn a_signal_stops_it_with_exact_counts_and_a_rerun_finishes() {
    for kind in [Signal::SIGINT, Signal::SIGTERM] {
        let server = Server::with(many(30));
        server.script(|_, state| (state.pods.len() <= 20).then(|| retry_after(429, 200)));
        let run = server.spawn(&["--delete", "--archive=pods.jsonl"]);
        eventually("a refusal", || {
            (server.state().deletes().len() > 10).then_some(())
        });
        signal(&run, kind);
        let outcome = finish(run);
        assert_fails(&outcome, 3, "interrupted; run the same command again");
        let summary =
            "Deleted 10 pods.\nArchived 30 pods in pods.jsonl.\nStopped with 20 pods to go.\n";
        assert!(outcome.stdout.ends_with(summary), "{outcome:?}");

        server.script(|_, _| None);
        assert_eq!(
            server.json(&["--delete", "--archive=pods.jsonl"])["deletion"]["deleted"],
            20
        );
        assert_eq!(read_json_lines(server.home.at("/pods.jsonl")).len(), 50);
    }
}

#[test]
fn a_signal_ends_a_run_whose_server_hangs() {
    for (requests, words) in [
        (1, "interrupted; nothing was deleted"),
        (3, "interrupted; run"),
    ] {
        let server = Server::with(many(1));
        server.script(move |_, state| (state.requests.len() == requests).then_some(Reply::Stall));
        let run = server.spawn(&["--delete", "--request-timeout=1h"]);
        eventually("the request", || {
            (server.state().requests.len() == requests).then_some(())
        });
        signal(&run, Signal::SIGTERM);
        assert_fails(&finish(run), 3, words);
    }
}

#[test]
fn nothing_is_deleted_if_the_counts_cannot_be_shown_first() {
    let server = Server::with(many(1));
    let full = std::fs::File::options()
        .write(true)
        .open("/dev/full")
        .unwrap();
    let output = server.command(&["--delete"]).stdout(full).output().unwrap();
    assert_eq!((output.status.code(), server.names().len()), (Some(3), 1));
}

#[test]
fn a_continue_token_that_comes_round_again_stops_it() {
    let server = Server::with([]);
    server.script(|request, _| {
        let next = if request
            .query
            .get("continue")
            .is_some_and(|token| token == "a")
        {
            "b"
        } else {
            "a"
        };
        Some(reply(
            200,
            json!({"metadata": {"resourceVersion": "1", "continue": next}, "items": []}),
        ))
    });
    assert_fails(&server.run(&[]), 3, "the same page twice");
    assert_eq!(server.state().requests.len(), 3);
}

#[test]
fn a_web_page_is_no_deletion() {
    for code in [200, 404] {
        let server = Server::with(many(1));
        server.script(move |request, _| {
            request
                .is_delete()
                .then(|| reply(code, "<html>Sign in</html>"))
        });
        let outcome = server.run(&["--delete", "-ojson"]);
        assert_fails(&outcome, 3, "not from an API server");
        assert_eq!(
            json!([
                outcome.json()["deletion"]["deleted"],
                outcome.json()["deletion"]["remaining"]
            ]),
            json!([0, 1])
        );
    }
}
