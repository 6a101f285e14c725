//! `why` on what people paste and attach.

use std::io::Write;
use std::process::{Command, Stdio};

use evictcast_testkit::run::{Outcome, binary, without_own_cluster};
use evictcast_testkit::tree::{Tree, fixture, unpacked};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::why::{causes, why};

fn in_case(case: &str, line: &str) -> Outcome {
    let mut command = Command::new(binary());
    command.current_dir(fixture("why").join(case));
    Outcome::of(command.arg("why").args(line.split(' ')))
}

fn piped(text: &str, args: &[&str]) -> Value {
    let mut command = Command::new(binary());
    let mut child = without_own_cluster(&mut command)
        .args(["why", "--output=json"])
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
    serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap()
}

fn text_of(path: &str) -> String {
    std::fs::read_to_string(fixture("why").join(path)).unwrap()
}

#[test]
fn each_form_of_evidence_gets_its_answer() {
    let pods = "-A --pods-file pods.yaml";
    let cases: [(&str, &str, &[&str]); 15] = [
        (
            "completed-but-evicted",
            "ci/pack-x4z9q --pods-file pods.yaml",
            &["No death can be proved"],
        ),
        (
            "describe-pod",
            "-A --pods-file pod.txt",
            &[
                "at 09:42 UTC on 2026-11-03",
                "It used 900Mi and requested 256Mi",
            ],
        ),
        (
            "disk-bystander",
            pods,
            &[
                "did not fill the disk",
                "so even one byte",
                "doctor --usage",
            ],
        ),
        (
            "disk-use-in-message",
            pods,
            &["It used 35Gi and requested none", "Request 42Gi"],
        ),
        (
            "dump-folder",
            "-A --pods-file bundle",
            &["ops/cron-0 was OOM", "shop/cart-0 was OOM"],
        ),
        (
            "events-table",
            "-A --events-file events.txt",
            &["evicted 9m before", "scratch, which is 750Mi"],
        ),
        (
            "hog-without-limit",
            pods,
            &["13 times its request", "give it a memory limit"],
        ),
        (
            "kubelet-log",
            "-A --events-file kubelet.log",
            &["pool-a-3 ran short of memory", "1st of 2"],
        ),
        (
            "logs-of-wrong-container",
            pods,
            &["store-0 -c server --previous"],
        ),
        (
            "never-started",
            pods,
            &["never started", "/opt/sync", "no log to read"],
        ),
        (
            "node-oom-only",
            "node/small-1 --events-file events.yaml",
            &["5 times from 09:05 to 09:30", "ruby"],
        ),
        (
            "pod-in-part",
            "-A --pods-file pod.json",
            &["send of ops/mailer-0 was OOM", "200Mi"],
        ),
        (
            "probe-kill",
            "--pods-file pods.yaml --events-file events.yaml",
            &["30s before its exit", "deadline exceeded"],
        ),
        (
            "start-time-as-death",
            pods,
            &["at an unknown time after 05:00 UTC on 2026-07-01"],
        ),
        (
            "who-evicted",
            "-A --events-file events.yaml",
            &["by Karpenter", "Underutilized", "do-not-disrupt"],
        ),
    ];
    for (case, line, phrases) in cases {
        let outcome = in_case(case, line);
        assert_eq!(outcome.code, 0, "{case}: {outcome:?}");
        for phrase in phrases {
            assert!(outcome.stdout.contains(phrase), "{phrase}: {outcome:?}");
        }
        assert!(!outcome.stdout.contains("Evidence"), "{outcome:?}");
    }
    assert!(!in_case("disk-bystander", pods).stdout.contains("Request "));
}

#[test]
fn what_is_piped_in_is_read_and_takes_the_name_that_it_lacks() {
    let death = &piped(&text_of("describe-pod/pod.txt"), &[])["deaths"][0];
    assert_eq!(death["time"], "2026-11-03T09:42:10Z");

    let status = "status:\n  reason: Evicted\n  message: 'The node was low on resource: pids. '\n";
    let name = |args| {
        let death = &piped(status, args)["deaths"][0];
        json!([death["namespace"], death["name"], death["resource"]])
    };
    assert_eq!(name(&[]), json!([null, null, "pids"]));
    assert_eq!(name(&["shop/cart"]), json!(["shop", "cart", "pids"]));
}

#[test]
fn an_excerpt_without_limits_does_not_blame_the_node() {
    let excerpt = "Last State: Terminated\n  Reason: OOMKilled\n  Exit Code: 137\nReady: True\n";
    assert_eq!(piped(excerpt, &[])["deaths"][0]["cause"], "oom");
}

#[test]
fn signs_of_a_death_are_never_called_no_death() {
    let pulled = "9m Normal Pulled pod/cart-0 Successfully pulled image\n";
    assert_eq!(piped(pulled, &[])["failures"], json!([]));
    for sign in [
        "2m Warning BackOff pod/cart-0 Back-off restarting failed container app\n",
        "2m Warning EvictionThresholdMet node/n1 Attempting to reclaim memory\n",
        "cart-0  0/1  OOMKilled  3 (2m ago)  9m\n",
    ] {
        let answer = piped(&format!("{pulled}{sign}"), &[]);
        let failure = answer["failures"][0].as_str().unwrap();
        assert!(failure.starts_with("Something may have died"), "{sign}");
    }
}

#[test]
fn a_probe_that_has_only_an_age_is_not_sure_to_have_caused_an_exit() {
    let deaths = |code| {
        let text = format!(
            "Name: cart-0\nNamespace: shop\nContainers:\n  app:\n    State: Running\n    \
             Last State: Terminated\n      Exit Code: {code}\nEvents:\n  \
             Normal Killing 3h kubelet Container app failed liveness probe, will be restarted\n"
        );
        piped(&text, &[])["deaths"].as_array().unwrap().clone()
    };
    assert!(
        deaths(137)[0]["headline"]
            .to_string()
            .contains("was probably killed")
    );
    let [exit] = &deaths(1)[..] else { panic!() };
    assert!(
        exit["unknown"]
            .to_string()
            .contains("Whether a failed probe")
    );
}

/// The texts are what a real kubectl printed of one incident, within seconds of its JSON.
#[test]
fn kubectls_text_gives_the_same_deaths_as_its_json() {
    let file = |name: &str| {
        let tree = Tree::new().file("/saved", unpacked(&format!("why/kubectl/{name}")));
        let path = tree.at("/saved").display().to_string();
        causes(&["-n", "shop", "--pods-file", &path])
    };
    let of_pods = file("pods.json");
    assert!(of_pods.to_string().contains("node-pressure"), "{of_pods}");
    assert_eq!(file("dump.txt"), file("events.json"));
    assert_eq!(file("describe-pods.txt"), of_pods);
    for table in [
        "get-events.txt",
        "get-events-wide.txt",
        "kubectl-events.txt",
    ] {
        assert_eq!(file(table), file("events.json"), "{table}");
    }
}

#[test]
fn a_tarball_is_read_past_its_logs_and_its_broken_files() {
    let mut tarball = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, text) in [
        (
            "bundle/pods/shop.json",
            text_of("dump-folder/bundle/cluster-resources/pods/shop.json"),
        ),
        ("bundle/pods/ops.json", "{\"items\": [".to_owned()),
        (
            "bundle/pods/logs/shop/cart-0/app.txt",
            text_of("describe-pod/pod.txt"),
        ),
        ("bundle/version.yaml", "kind: SupportBundle".to_owned()),
    ] {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        tarball
            .append_data(&mut header, path, text.as_bytes())
            .unwrap();
    }
    let packed = tarball.into_inner().unwrap().finish().unwrap();
    let tree = Tree::new()
        .file("/whole", &packed)
        .file("/cut", &packed[..packed.len() / 2]);
    let ask = |name| {
        why(&[
            "--output=json",
            "--pods-file",
            tree.at(name).to_str().unwrap(),
        ])
    };

    let answer = ask("/whole").json();
    assert_eq!(answer["summary"]["namespaces"], json!({"shop": 1}));
    let failure = answer["failures"][0].as_str().unwrap();
    assert!(
        failure.starts_with("1 file could not be read. bundle/pods/ops.json"),
        "{failure}"
    );
    assert_eq!(ask("/cut").code, 2);
}
