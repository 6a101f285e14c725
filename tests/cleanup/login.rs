//! Finding the cluster and the credentials.

use std::fs;

use evictcast_testkit::api_server::{Cluster, cleanup, kubeconfig};
use evictcast_testkit::certificates::{pem, self_signed, version_1};
use evictcast_testkit::run::Outcome;
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::scripted::{Server, assert_fails, many};

#[test]
fn the_flag_beats_the_variable_and_a_context_chooses_among_merged_files() {
    let current = Server::with(many(1));
    let other = Server::with(many(2));
    let text = fs::read_to_string(other.home.at("/kubeconfig")).unwrap();
    fs::write(
        current.home.at("/other"),
        text.replace("\"test\"", "\"other\""),
    )
    .unwrap();
    assert_eq!(current.json(&["--kubeconfig=other"])["server"], other.url);

    let run = |args| {
        Outcome::of(
            current
                .command(args)
                .env("KUBECONFIG", "missing:kubeconfig:other"),
        )
    };
    assert_eq!(run(&["-ojson"]).json()["server"], current.url);
    assert_eq!(run(&["-ojson", "--context=other"]).json()["selected"], 2);
    assert_fails(
        &run(&["--context=prod"]),
        2,
        "no context \"prod\"; give --context one of test, other",
    );
}

#[test]
fn with_no_variable_the_home_directory_is_tried_and_then_it_says_what_to_do() {
    let server = Server::with(many(1));
    let run = |variable| Outcome::of(server.command(&[]).env("KUBECONFIG", variable));
    assert_fails(&run(""), 3, "found no kubeconfig");
    fs::create_dir(server.home.at("/.kube")).unwrap();
    fs::copy(
        server.home.at("/kubeconfig"),
        server.home.at("/.kube/config"),
    )
    .unwrap();
    assert_eq!(run("").code, 0);
    assert_fails(
        &run("mistyped"),
        2,
        "cannot read the kubeconfig \"mistyped\"",
    );
    assert_eq!(server.state().requests.len(), 1);
}

#[test]
fn an_empty_field_of_a_cluster_is_an_unset_one() {
    let server = Server::with(many(1));
    let cluster = json!({
        "server": server.url,
        "tls-server-name": "",
        "certificate-authority-data": "",
        "proxy-url": "",
    });
    fs::write(server.home.at("/empty"), kubeconfig(cluster, json!({}))).unwrap();
    assert_eq!(server.json(&["--kubeconfig=empty"])["selected"], 1);
}

#[test]
fn a_failure_of_tls_is_in_plain_words() {
    let server = Server::with([]);
    let plain = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("--server=https://{}", plain.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut stream = plain.accept().unwrap().0;
        std::io::Write::write_all(&mut stream, b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        std::io::copy(&mut stream, &mut std::io::sink())
    });
    let outcome = Outcome::of(&mut server.command(&[&url, "--insecure-skip-tls-verify"]));
    assert_fails(&outcome, 3, "it does not speak TLS");
}

#[test]
fn a_broken_kubeconfig_is_placed_but_not_quoted() {
    let server = Server::with([]);
    let text = "users:\n- name: a\n  user:\n    token: hunter2\n   oops: [\n";
    fs::write(server.home.at("/kubeconfig"), text).unwrap();
    let outcome = server.run(&[]);
    assert_fails(&outcome, 2, "line 5 is not valid");
    assert!(!outcome.stderr.contains("hunter2"), "{outcome:?}");
}

#[test]
fn a_credential_plugin_logs_in_and_its_output_is_never_shown() {
    let server = Server::with([]);
    let version = "client.authentication.k8s.io/v1";
    let run = |credential: Value, code| {
        let script = format!("echo '{credential}'; exit {code}");
        let exec = json!({"apiVersion": version, "command": "/bin/sh", "args": ["-c", script]});
        let config = kubeconfig(json!({"server": server.url}), json!({"exec": exec}));
        fs::write(server.home.at("/kubeconfig"), config).unwrap();
        let outcome = server.run(&[]);
        assert!(!format!("{outcome:?}").contains("hunter3"), "{outcome:?}");
        outcome
    };
    let good =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "hunter3"}});
    assert_eq!(run(good.clone(), 0).code, 0);
    assert_eq!(
        server.state().requests[0].headers["authorization"],
        "Bearer hunter3"
    );
    assert_fails(&run(good, 1), 3, "the credential plugin /bin/sh failed");
    assert_fails(
        &run(json!({"status": "hunter3"}), 0),
        3,
        "did not print an ExecCredential",
    );
}

#[test]
fn an_empty_current_context_is_left_to_the_next_file() {
    let server = Server::with([]);
    fs::write(
        server.home.at("/first"),
        "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\n",
    )
    .unwrap();
    let outcome = Outcome::of(
        server
            .command(&["-ojson"])
            .env("KUBECONFIG", "first:kubeconfig"),
    );
    assert_eq!(outcome.json()["server"], server.url);
}

#[test]
fn a_kubeconfig_past_the_limit_is_refused() {
    assert_fails(
        &Server::with([]).run(&["--kubeconfig=/dev/zero"]),
        2,
        "over the limit of 16 MiB",
    );
}

#[test]
fn a_client_certificate_of_version_1_logs_in_to_a_self_signed_server() {
    let key = rcgen::KeyPair::generate().unwrap();
    let server = self_signed("other.invalid", true, 2999);
    let home = Tree::new()
        .file("/me.crt", pem(&version_1(&key)))
        .file("/me.key", key.serialize_pem())
        .file("/server.crt", server.cert.pem())
        .file("/server.key", server.signing_key.serialize_pem());
    let at = |file| home.at(file).display().to_string();
    let flags = [
        format!("--client-ca-file={}", at("/me.crt")),
        format!(
            "--tls-sni-cert-key={},{}:other.invalid",
            at("/server.crt"),
            at("/server.key")
        ),
    ];
    let Some(cluster) = Cluster::start(&[&flags[0], &flags[1]]) else {
        return;
    };
    let run = |authority: &str| {
        let server = json!({
            "server": cluster.url,
            "certificate-authority": authority,
            "tls-server-name": "other.invalid",
        });
        let user = json!({"client-certificate": "me.crt", "client-key": "me.key"});
        fs::write(home.at("/kubeconfig"), kubeconfig(server, user)).unwrap();
        let kubectl = cluster.kubectl(&home.at("/kubeconfig"), "get pods -A");
        (
            kubectl.code,
            Outcome::of(&mut cleanup(&home.at("/kubeconfig"), &[])).code,
        )
    };
    assert_eq!([run("server.crt"), run("me.crt")], [(0, 0), (1, 3)]);
}
