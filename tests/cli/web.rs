//! The agent's port: TLS, logins, gzip, and clients that misbehave.

#![allow(deprecated, reason = "ring is the provider that the binary uses too")]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use evictcast_testkit::run::{Served, binary, eventually, program};
use evictcast_testkit::tree::Tree;
use rcgen::{CertifiedKey, KeyPair};
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::kubelet_api::identity;

/// `prometheus:sesame`, and the same with `sesamE`.
const LOGIN: &str = "Authorization: Basic cHJvbWV0aGV1czpzZXNhbWU=\r\n";
const WRONG: &str = "Authorization: Basic cHJvbWV0aGV1czpzZXNhbUU=\r\n";
const SERVER: &str = "tls_server_config:\n  cert_file: server.pem\n  key_file: server.pem\n";

type Identity = CertifiedKey<KeyPair>;

fn users() -> String {
    format!(
        "basic_auth_users:\n  prometheus: {}\n",
        bcrypt::hash("sesame", 4).unwrap().replace("$2b$", "$2y$")
    )
}

fn agent(tree: &Tree) -> Served {
    let mut command = Command::new(binary());
    command
        .args(["agent", "--host-root"])
        .arg(tree.path())
        .arg("--web.config.file")
        .arg(tree.at("/web.yml"));
    Served::start(&mut command, "listening on")
}

/// The status, or 0 if the connection failed, and the whole answer.
fn exchange(mut stream: impl Read + Write, path: &str, headers: &str) -> (u16, Vec<u8>) {
    let mut answer = Vec::new();
    let _ = write!(stream, "GET {path} HTTP/1.0\r\n{headers}\r\n")
        .and_then(|()| stream.read_to_end(&mut answer));
    (
        answer
            .get(9..12)
            .and_then(|code| str::from_utf8(code).ok()?.parse().ok())
            .unwrap_or(0),
        answer,
    )
}

fn plain(agent: &Served, path: &str, headers: &str) -> (u16, Vec<u8>) {
    exchange(TcpStream::connect(&agent.address).unwrap(), path, headers)
}

fn secure(agent: &Served, server: &Identity, client: Option<&Identity>) -> u16 {
    let mut roots = RootCertStore::empty();
    roots.add(server.cert.der().clone()).unwrap();
    let builder = ClientConfig::builder().with_root_certificates(roots);
    let config = match client {
        None => builder.with_no_client_auth(),
        Some(identity) => {
            let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
            builder
                .with_client_auth_cert(vec![identity.cert.der().clone()], key)
                .unwrap()
        }
    };
    let connection = ClientConnection::new(config.into(), "node-1".try_into().unwrap()).unwrap();
    exchange(
        StreamOwned::new(connection, TcpStream::connect(&agent.address).unwrap()),
        "/metrics",
        "",
    )
    .0
}

#[test]
fn a_password_guards_all_but_the_probes_and_an_emptied_file_does_not_lift_it() {
    let tree = Tree::with_kubelet("").file(
        "/web.yml",
        format!("\u{feff}# logins\r\n{}", users().replace('\n', "\r\n")),
    );
    let mut agent = agent(&tree);
    let stranger = "Authorization: Basic bm9ib2R5OnNlc2FtZQ==\r\n";
    let statuses = |agent: &Served| {
        [
            "",
            WRONG,
            stranger,
            "Authorization: Basic !\r\n",
            LOGIN,
            LOGIN,
            WRONG,
        ]
        .map(|login| plain(agent, "/metrics", login).0)
    };
    assert_eq!(statuses(&agent), [401, 401, 401, 401, 200, 200, 401]);
    assert_eq!(
        ["/healthz", "/api/v1/status"].map(|path| plain(&agent, path, "").0),
        [200, 401]
    );

    let _tree = tree.file("/web.yml", "");
    agent.wait_for_log("stays in force: the new one drops");
    assert_eq!(statuses(&agent), [401, 401, 401, 401, 200, 200, 401]);
}

#[test]
fn a_client_certificate_is_demanded_and_a_rotated_certificate_is_taken_up() {
    let (tree, old) = identity(Tree::with_kubelet(""), "server");
    let (tree, client) = identity(tree, "client");
    let (tree, stranger) = identity(tree, "stranger");
    let config = format!(
        "{SERVER}  client_ca_file: client.pem\n  client_auth_type: RequireAndVerifyClientCert\n  \
         min_version: TLS13\n"
    );
    let tree = tree.file("/web.yml", config);
    let agent = agent(&tree);
    assert_eq!(
        [Some(&client), Some(&stranger), None].map(|identity| secure(&agent, &old, identity)),
        [200, 0, 0]
    );
    assert_eq!(plain(&agent, "/metrics", "").0, 0);

    let (_tree, new) = identity(tree, "server");
    eventually("the new certificate", || {
        (secure(&agent, &new, Some(&client)) == 200).then_some(())
    });
    assert_eq!(secure(&agent, &old, Some(&client)), 0);
}

#[test]
fn prometheus_scrapes_through_tls_a_password_and_gzip() {
    let Some(binary) = program("prometheus") else {
        return;
    };
    let (tree, _) = identity(Tree::with_kubelet(""), "server");
    let tree = tree.file("/web.yml", SERVER.to_owned() + &users());
    let agent = agent(&tree);
    let config = format!(
        "scrape_configs: [{{job_name: a, scrape_interval: 1s, scheme: https, tls_config: \
         {{ca_file: server.pem, server_name: node-1}},\n  basic_auth: {{username: prometheus, \
         password: sesame}}, static_configs: [{{targets: ['{}']}}]}}]",
        agent.address
    );
    let tree = tree.file("/prometheus.yml", config);
    let prometheus = Served::prometheus(&binary, &tree, &[]);
    let ask = || {
        prometheus
            .get("/api/v1/query?query=evictcast_signal_available_bytes")
            .1
    };
    eventually("a figure in Prometheus", || {
        ask().contains("\"6442450944\"").then_some(())
    });
}

#[test]
fn what_is_not_supported_or_not_sound_is_refused_at_the_start() {
    let (tree, _) = identity(identity(Tree::with_kubelet(""), "other").0, "server");
    let mut tree = tree;
    for (config, said) in [
        (
            format!("{SERVER}  cipher_suites: [TLS_AES_128_GCM_SHA256]"),
            "web.yml:4:3: evictcast does not support cipher_suites",
        ),
        (
            format!("{SERVER}  client_allowed_sans: [a]"),
            "does not support client_allowed_sans",
        ),
        (
            "rate_limit: {burst: 1}".to_owned(),
            "does not support rate_limit",
        ),
        (
            "http_server_config: {http2: true}".to_owned(),
            "only HTTP/1.1",
        ),
        (
            "basic_auth_user: {a: b}".to_owned(),
            "did you mean basic_auth_users?",
        ),
        (
            "basic_auth_users: {me: hunter2}".to_owned(),
            "\"me\" is no bcrypt hash",
        ),
        (
            format!("{SERVER}  client_auth_type: RequireAnyClientCert"),
            "unknown value \"RequireAnyClientCert\"",
        ),
        (
            format!("{SERVER}  min_version: TLS10"),
            "unknown value \"TLS10\"",
        ),
        (
            format!("{SERVER}  client_ca_file: other.pem"),
            "no effect without client_auth_type",
        ),
        (
            format!("{SERVER}  client_auth_type: RequireAndVerifyClientCert"),
            "needs client_ca_file",
        ),
        (
            "tls_server_config: {cert_file: server.pem}".to_owned(),
            "needs both",
        ),
        (
            "tls_server_config: {cert_file: server.pem, key_file: other.pem}".to_owned(),
            "do not work together",
        ),
        (
            "tls_server_config: {cert_file: server.pem, key: hunter2}".to_owned(),
            "no private key",
        ),
        (format!("{{}}\n---\n{}", users()), "several YAML documents"),
    ] {
        tree = tree.file("/web.yml", config);
        let file = format!("--web.config.file={}", tree.at("/web.yml").display());
        let outcome = tree.run(&["agent", "--web.listen-address=127.0.0.1:0", &file]);
        assert!(
            outcome.code == 2
                && outcome.stderr.contains(said)
                && !outcome.stderr.contains("hunter2"),
            "{said}: {outcome:?}"
        );
    }
}

#[test]
fn gzip_is_given_only_on_request() {
    let agent = Tree::with_kubelet("").agent(&[]);
    let body = |headers| {
        let answer = plain(&agent, "/metrics", headers).1;
        answer[answer
            .windows(4)
            .position(|end| end == b"\r\n\r\n")
            .unwrap()
            + 4..]
            .to_vec()
    };
    let unpacked = std::io::read_to_string(flate2::read::GzDecoder::new(
        &body("Accept-Encoding: br, GZIP;q=0.5\r\n")[..],
    ));
    assert!(unpacked.unwrap().contains("evictcast_build_info"));
    assert!(
        ["", "Accept-Encoding: gzip;q=0, br\r\n"]
            .into_iter()
            .all(|headers| body(headers).starts_with(b"# HELP"))
    );
}

#[test]
fn slow_deaf_and_wordy_clients_starve_nobody() {
    let (tree, server) = identity(Tree::with_kubelet(""), "server");
    let tree = tree.file("/web.yml", SERVER);
    let open = tree.agent(&[]);
    let guarded = agent(&tree);
    let start = |agent: &Served, bytes: &[u8]| {
        let mut stream = TcpStream::connect(&agent.address).unwrap();
        let _ = stream.write_all(bytes);
        stream
    };
    let never_read = "GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n".repeat(1000);
    let mut held = vec![start(&open, never_read.as_bytes())];
    held.extend((0..200).flat_map(|_| {
        [
            start(&open, b"GET /metrics HTTP/1.1\r\nHos"),
            start(&guarded, b"\x16\x03\x01\x02\x00\x01"),
        ]
    }));
    assert_eq!(
        [
            open.get("/healthz").0,
            open.get("/metrics").0,
            secure(&guarded, &server, None)
        ],
        [200; 3]
    );
    assert!(matches!(
        plain(&open, "/metrics", &format!("X: {}\r\n", "x".repeat(20_000))).0,
        0 | 431
    ));
}

#[test]
fn the_private_port_needs_no_login_and_takes_the_pods_off_the_public_one() {
    let tree = Tree::with_kubelet("").file("/web.yml", users());
    let login = format!("--web.config.file={}", tree.at("/web.yml").display());
    let mut command = Command::new(binary());
    command
        .args(["agent", "--web.private-port=0", &login, "--host-root"])
        .arg(tree.path());
    let private = Served::start(
        &mut command,
        "Port-forwards are served on http://127.0.0.1:",
    );
    assert_eq!(private.get("/api/v1/deaths").0, 200);
    let public = tree.agent(&["--web.private-port=0"]);
    assert_eq!(public.get("/api/v1/deaths").0, 403);
}
