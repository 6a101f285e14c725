//! `--archive`.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use evictcast_testkit::api_server::{isolated, with};
use evictcast_testkit::run::{Outcome, binary};
use evictcast_testkit::tree::read_json_lines;
use serde_json::Value;

use crate::scripted::{Server, assert_fails, many, names, refusal};

const ARGS: &[&str] = &["--delete", "--archive=pods.jsonl"];

fn mode(server: &Server) -> u32 {
    server
        .home
        .at("/pods.jsonl")
        .metadata()
        .unwrap()
        .permissions()
        .mode()
        & 0o777
}

#[test]
fn each_pod_is_in_the_private_file_whole_before_its_delete_arrives() {
    let server = Server::with(many(260).map(|pod| with(pod, "spec.unheardOf", "a\nb")));
    let typed = |pod: &Value| with(with(pod.clone(), "apiVersion", "v1"), "kind", "Pod");
    let expected: Vec<_> = server.state().pods.values().map(typed).collect();
    let archive = server.home.at("/pods.jsonl");
    server.script(move |request, _| {
        let uid = request.json()["preconditions"].get("uid")?.to_string();
        (!fs::read_to_string(&archive).unwrap().contains(&uid)).then(|| refusal(400, "not saved"))
    });
    assert_eq!(server.json(ARGS)["deletion"]["archived"], 260);
    assert!(read_json_lines(server.home.at("/pods.jsonl")) == expected);
    assert_eq!(mode(&server), 0o600);
}

#[test]
fn an_earlier_archive_is_made_private_and_appended_to_past_its_torn_line() {
    for earlier in [
        "{\"apiVersion\":\"v1\",\"kind\":\"Pod\",\"a\":1}\n{\"apiVersion\":",
        "{\"api",
    ] {
        let server = Server::with(many(1));
        let archive = server.home.at("/pods.jsonl");
        fs::write(&archive, earlier).unwrap();
        fs::set_permissions(&archive, Permissions::from_mode(0o664)).unwrap();
        let outcome = server.run(ARGS);
        assert_fails(&outcome, 0, "readable by its owner only");
        assert_fails(&outcome, 0, "was cut short");
        let text = fs::read_to_string(&archive).unwrap();
        let added = text
            .strip_prefix(earlier)
            .unwrap()
            .split_once('\n')
            .unwrap()
            .1;
        assert_eq!(
            names([&serde_json::from_str(added).unwrap()]),
            ["web-00000"]
        );
        assert_eq!(mode(&server), 0o600);
        assert_eq!(server.run(ARGS).code, 0);
    }
}

#[test]
fn a_file_that_is_no_archive_is_refused_untouched_before_any_request() {
    let server = Server::with(many(1));
    let before = fs::read(server.home.at("/kubeconfig")).unwrap();
    fs::write(server.home.at("/other.json"), "{\n  \"a\": 1\n}\n").unwrap();
    symlink("elsewhere", server.home.at("/link")).unwrap();
    for (path, words) in [
        ("kubeconfig", "something other than archived pods"),
        ("other.json", "something other than archived pods"),
        ("link", "it is a link"),
        (".", "a directory"),
        ("/dev/null", "a device"),
        ("missing/pods.jsonl", "No such file"),
    ] {
        assert_fails(&server.run(&["--delete", "--archive", path]), 2, words);
    }
    assert_eq!(fs::read(server.home.at("/kubeconfig")).unwrap(), before);
    assert_eq!(server.state().requests.len(), 0);
}

#[test]
fn two_runs_do_not_share_an_archive() {
    let server = Server::with(many(1));
    let held = File::create(server.home.at("/pods.jsonl")).unwrap();
    held.lock().unwrap();
    assert_fails(&server.run(ARGS), 3, "another cleanup is writing to it");
}

#[test]
fn a_pod_that_does_not_fit_in_the_archive_is_not_deleted() {
    let server = Server::with(many(600));
    let page = 250 * format!("{:#}", server.state().pods["shop/web-00000"]).len();
    // A limit on the file's size, in blocks of 512 bytes, stands in for a full disk.
    let script = format!(
        "trap '' XFSZ; ulimit -f {}; exec \"$@\"",
        page * 3 / 2 / 512
    );
    let mut command = isolated("/bin/sh", &server.home.at("/kubeconfig"));
    command
        .args(["-c", &script, "sh", binary(), "cleanup", "--rate=0"])
        .args(ARGS);
    assert_fails(
        &Outcome::of(&mut command),
        3,
        "no pod was deleted without its copy",
    );
    let archived = names(&read_json_lines(server.home.at("/pods.jsonl")));
    assert_eq!(archived.len(), 250);
    assert_eq!(
        [archived, server.names()].concat(),
        names(&many(600).collect::<Vec<_>>())
    );
}

#[test]
fn an_archive_that_is_also_the_output_is_refused() {
    let server = Server::with(many(1));
    let output = File::create(server.home.at("/pods.jsonl")).unwrap();
    let outcome = Outcome::of(
        server
            .command(&["--delete", "--archive=pods.jsonl"])
            .stdout(output),
    );
    assert_fails(&outcome, 2, "the report is redirected to it too");
    assert_eq!(server.names().len(), 1);
}
