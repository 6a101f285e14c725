//! The kubelet client against a scripted kubelet on loopback.

#![allow(deprecated, reason = "ring is the provider that the binary uses too")]

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use evictcast_testkit::certificates::{self_signed, server_config, serving, version_1};
use evictcast_testkit::kubelet::kubelet;
use evictcast_testkit::server::{Request, StandIn};
use evictcast_testkit::tree::{Tree, fixture, read_json, recordings};
use rcgen::CertifiedKey;
use serde_json::{Value, json};
use tokio_rustls::rustls::server::WebPkiClientVerifier;

use crate::doctor::ids;

const CONFIGZ: &str = r#"{"kubeletconfig": {"evictionHard": {"memory.available": "750Mi"}}}"#;

fn only_configz(answer: String) -> impl Fn(&Request) -> (u16, String) {
    move |request| {
        if request.path == "/configz" {
            (200, answer.clone())
        } else {
            (404, String::new())
        }
    }
}

fn notes(config: &Value) -> String {
    config["notes"].to_string()
}

#[test]
fn configz_is_the_authority_and_files_that_differ_are_a_finding() {
    let tree = Tree::with_kubelet("evictionHard: {memory.available: 1Gi}");
    let url = kubelet(None, only_configz(CONFIGZ.to_owned()));
    let config = tree.json(&["config", &url]);
    assert_eq!(
        json!([config["hard"], config["settings"]["evictionHard"]["origin"]]),
        json!([{"memory.available": "750Mi"}, "configz"])
    );
    assert!(ids(&tree.run(&["doctor", "--output=json", &url]).json()).contains(&"restart-pending"));
    assert_eq!(
        tree.json(&["config", &url, "--eviction-hard="])["hard"],
        json!({})
    );

    let none = kubelet(None, only_configz(r#"{"kubeletconfig": {}}"#.to_owned()));
    assert_eq!(
        Tree::bare().remove("/proc/1").json(&["config", &none])["hard"],
        json!({})
    );
}

#[test]
fn every_recorded_configz_agrees_with_what_we_make_of_the_files() {
    for recording in recordings() {
        let url = kubelet(
            None,
            only_configz(read_json(recording.join("configz.json")).to_string()),
        );
        let config = Tree::new()
            .copy(&recording.join("snapshot/root"), "/".as_ref())
            .json(&["config", &url]);
        let differing: Vec<_> = config["settings"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, setting)| setting["origin"] == "configz")
            .collect();
        assert!(
            differing.is_empty() && notes(&config).contains("/configz"),
            "{}: {differing:?}",
            recording.display()
        );
    }
}

#[test]
fn the_version_and_the_evicted_pods_come_from_the_api() {
    let pod = |reason| {
        json!({
            "metadata": {"namespace": "a", "ownerReferences": [{"kind": "Job", "name": "b"}]},
            "status": {"phase": "Failed", "reason": reason},
        })
    };
    let pods =
        json!({"items": ([vec![pod("Evicted"); 50], vec![pod("Error"); 9]].concat())}).to_string();
    let url = kubelet(None, move |request| match request.path.as_str() {
        "/metrics" => (
            200,
            "kubernetes_build_info{git_version=\"v1.31.2-eks-1\",major=\"1\"} 1\n".to_owned(),
        ),
        _ => (200, pods.clone()),
    });
    let report = Tree::of_node(&fixture("nodes/eks-al2023-containerd-volume"))
        .run(&["doctor", "--output=json", &url])
        .json();
    assert_eq!(
        json!([
            report["kubelet"]["version"],
            report["kubelet"]["version_assumed"]
        ]),
        json!(["1.31", false])
    );
    assert!(
        report["findings"]
            .to_string()
            .contains("50 of them belong to Job a/b")
    );
}

#[test]
fn a_bad_answer_costs_only_the_api_and_says_why() {
    let tree = Tree::with_kubelet("");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for (url, said) in [
        (
            kubelet(None, |_| (401, String::new())),
            "accepted no credential; pass --kubelet-token-file",
        ),
        (
            kubelet(None, |_| (403, String::new())),
            "the permission to get nodes/configz",
        ),
        (
            kubelet(None, |_| (200, String::new())),
            "kubeletconfig is missing",
        ),
        (
            kubelet(None, |_| (200, "{\"kubeletconfig\": [".to_owned())),
            "not valid YAML or JSON",
        ),
        (
            kubelet(None, only_configz("{\"kubeletconfig\": 1}".to_owned())),
            "kubeletconfig is missing",
        ),
        (
            kubelet(None, only_configz(" ".repeat(2 << 20))),
            "over the limit of 1MiB",
        ),
        (
            format!("--kubelet-url=http://{}", silent.local_addr().unwrap()),
            "no whole answer within 5s",
        ),
    ] {
        let config = tree.json(&["config", &url]);
        assert!(notes(&config).contains(said), "{}", notes(&config));
        assert_eq!(config["hard"]["memory.available"], "100Mi");
    }
}

/// A self-signed certificate for `node-1`, as kubeadm's kubelet makes, saved as `NAME.pem`.
pub(crate) fn identity(tree: Tree, name: &str) -> (Tree, CertifiedKey<rcgen::KeyPair>) {
    let self_signed = rcgen::generate_simple_self_signed(["node-1".to_owned()]).unwrap();
    (
        tree.file(
            format!("/{name}.pem"),
            self_signed.cert.pem() + &self_signed.signing_key.serialize_pem(),
        ),
        self_signed,
    )
}

#[test]
fn the_server_is_verified_unless_told_otherwise() {
    let (tree, server) = identity(Tree::with_kubelet(""), "server");
    let url = kubelet(
        Some(server_config(&server, None)),
        only_configz(CONFIGZ.to_owned()),
    );
    let ca = format!("--kubelet-ca-file={}", tree.at("/server.pem").display());
    let said = |flags: &[&str]| notes(&tree.json(&[&["config", &url], flags].concat()));
    assert!(said(&[]).contains("its certificate is not trusted"));
    assert!(said(&[&ca]).contains("give the name that it is for as --kubelet-server-name"));
    for flags in [
        &[&ca, "--kubelet-server-name=node-1"][..],
        &["--kubelet-insecure-tls"],
    ] {
        assert!(said(flags).contains("those of the kubelet's /configz"));
    }
}

#[test]
fn the_kubelet_is_verified_by_the_certificates_on_its_host() {
    let own_path = "/var/lib/kubelet/pki/kubelet.crt";
    let signer_path = "/etc/kubernetes/kubelet-ca.crt";
    let is_accepted = |served: &CertifiedKey<rcgen::KeyPair>, path, pem: String| {
        let tls = Some(server_config(served, None));
        let url = kubelet(tls, only_configz(CONFIGZ.to_owned()));
        let tree = Tree::with_kubelet("").file(path, pem);
        notes(&tree.json(&["config", &url])).contains("those of the kubelet's /configz")
    };

    // The kubelet's own certificate has the node's name, and has expired.
    let own = self_signed("node-1", false, 2020);
    let impostor = self_signed("127.0.0.1", false, 2099);
    assert!(is_accepted(&own, own_path, own.cert.pem()));
    assert!(!is_accepted(&impostor, own_path, own.cert.pem()));

    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate().unwrap();
    let signer = rcgen::CertifiedIssuer::self_signed(authority, key).unwrap();
    let signed_for = |name: &str| {
        let signing_key = rcgen::KeyPair::generate().unwrap();
        let params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        let cert = params.signed_by(&signing_key, &signer).unwrap();
        CertifiedKey { cert, signing_key }
    };
    assert!(is_accepted(
        &signed_for("127.0.0.1"),
        signer_path,
        signer.pem()
    ));
    assert!(!is_accepted(
        &signed_for("10.0.0.9"),
        signer_path,
        signer.pem()
    ));
    assert!(!is_accepted(&impostor, signer_path, signer.pem()));
}

#[test]
fn a_configz_that_needs_nodes_proxy_is_no_failing_reader() {
    for (version, has_failing_reader) in [("v1.32.4", false), ("v1.33.0", true)] {
        let url = kubelet(None, move |request| match request.path.as_str() {
            "/metrics" => (
                200,
                format!("kubernetes_build_info{{git_version=\"{version}\"}} 1"),
            ),
            _ => (403, String::new()),
        });
        let tree = Tree::with_kubelet("");
        let scrape = tree
            .agent(&[&url])
            .wait_for("reader_up{reader=\"settings\"} 1");
        assert_eq!(
            scrape.contains("reader_up{reader=\"configz\"} 0"),
            has_failing_reader
        );
    }
}

#[test]
fn a_client_certificate_logs_in() {
    let (tree, server) = identity(Tree::with_kubelet(""), "server");
    let (tree, client) = identity(tree, "client");
    let url = kubelet(
        Some(server_config(&server, Some(&client))),
        only_configz(CONFIGZ.to_owned()),
    );
    let memory = |flags: &[&str]| {
        let config = tree.json(&[&["config", &url, "--kubelet-insecure-tls"], flags].concat());
        config["hard"]["memory.available"].clone()
    };
    assert_eq!(
        [
            memory(&[]),
            memory(&[
                "--kubelet-client-cert",
                tree.at("/client.pem").to_str().unwrap()
            ])
        ],
        ["100Mi", "750Mi"]
    );
}

#[test]
fn the_agent_works_without_the_api_and_picks_up_a_rotated_token() {
    let (tree, server) = identity(Tree::with_kubelet("").file("/token", "old\n"), "server");
    let url = kubelet(Some(server_config(&server, None)), |request| {
        (
            if request.head.contains("authorization: Bearer new") {
                200
            } else {
                401
            },
            CONFIGZ.to_owned(),
        )
    });
    let agent = tree.agent(&[
        &url,
        "--kubelet-insecure-tls",
        "--kubelet-token-file",
        tree.at("/token").to_str().unwrap(),
    ]);
    let scrape = agent.wait_for(r#"reader_up{reader="configz"} 0"#);
    assert!(
        scrape.contains("threshold_bytes{kind=\"hard\",signal=\"memory.available\"} 104857600")
    );
    let _tree = tree.file("/token", "\u{feff}new\r\n");
    agent.wait_for(r#"threshold_bytes{kind="hard",signal="memory.available"} 786432000"#);
}

#[test]
fn a_login_in_the_url_is_refused_and_not_repeated() {
    let outcome = Tree::bare().run(&["config", "--kubelet-url=https://me:hunter2@127.0.0.1:1"]);
    assert!(
        outcome.code == 2 && !outcome.stderr.contains("hunter2"),
        "{outcome:?}"
    );
}

#[test]
fn the_kubelets_own_certificate_is_accepted_after_it_has_expired() {
    let [own, other] = [(); 2].map(|()| self_signed("127.0.0.1", false, 2020));
    let url = kubelet(
        Some(server_config(&own, None)),
        only_configz(CONFIGZ.to_owned()),
    );
    let is_accepted = [own, other].map(|given| {
        let tree = Tree::with_kubelet("").file("/kubelet.crt", given.cert.pem());
        let config = tree.json(&[
            "config",
            &url,
            "--kubelet-ca-file",
            tree.at("/kubelet.crt").to_str().unwrap(),
        ]);
        notes(&config).contains("those of the kubelet's /configz")
    });
    assert_eq!(is_accepted, [true, false]);
}

#[test]
fn the_insecure_switch_accepts_a_certificate_of_version_1() {
    let key = rcgen::KeyPair::generate().unwrap();
    let server = serving(
        &version_1(&key),
        &key,
        WebPkiClientVerifier::no_client_auth(),
    );
    let url = kubelet(Some(server), only_configz(CONFIGZ.to_owned()));
    let config = Tree::with_kubelet("").json(&["config", &url, "--kubelet-insecure-tls"]);
    assert_eq!(config["hard"]["memory.available"], "750Mi");
}

#[test]
fn one_connection_serves_every_request() {
    let answer = only_configz(CONFIGZ.to_owned());
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&requests);
    let server = StandIn::start(move |request| {
        counted.fetch_add(1, Ordering::Relaxed);
        answer(request)
    });
    Tree::with_kubelet("").json(&["status", "--kubelet-url", &server.url]);
    assert!(requests.load(Ordering::Relaxed) > 1);
    assert_eq!(server.connections(), 1);
}
