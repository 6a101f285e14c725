//! Scenario files as people write them, and as they get them wrong.

use evictcast_testkit::run::evictcast;
use evictcast_testkit::tree::Tree;

use crate::simulate::{LEAK, simulate, with_manifest};

#[test]
fn a_fault_is_reported_with_its_line_its_column_and_a_suggestion() {
    for (from, to, said) in [
        (
            "requests:",
            "request:",
            "12:5: unknown key \"request\"; did you mean requests?",
        ),
        (
            "memory: 8Gi",
            "memory: 8GB",
            "4:11: \"8GB\" is not a quantity; write 8Gi",
        ),
        (
            "memory: 8Gi",
            "memory: 8",
            "4:11: 8 bytes is too small; give a unit, as in 8Gi",
        ),
        (
            "0s: 500Mi",
            "0s: 500m",
            "14:20: 500m is in thousandths; did you mean 500Mi?",
        ),
        ("20m: 7Gi", "20min: 7Gi", "14:27: \"20min\" is not a time"),
        (
            "duration: 30m",
            "duration: 30",
            "2:11: \"30\" is not a time",
        ),
        (
            "duration: 30m",
            "duration: 91d",
            "2:11: 91d is past the limit of 90d",
        ),
        (
            "{memory: 1Gi}\nk",
            "{memory: 9Gi}\nk",
            "5:11: the system uses more than the node's 8Gi",
        ),
        (
            "system: {memory: 1Gi}",
            "disks: [{mount: /data, size: 9Gi}]",
            "5:10: no disk holds /var/lib/containerd",
        ),
        (
            "system: {memory: 1Gi}",
            "disks: [{mount: /, size: 9Gi, used: 10Gi}]",
            "5:11: used is more than",
        ),
        (
            "requests: {memory: 1Gi}",
            "replicas: 4000000000",
            "11:5: the pods are past the limit of 5000",
        ),
        (
            "version: 1\n",
            "version: 2\nnovel: 1\n",
            "1:10: format version 2 is unknown",
        ),
        (
            "--eviction-hard",
            "--eviction-hrad",
            "8:11: the kubelet has no flag --eviction-hrad; did you mean --eviction-hard?",
        ),
        (
            "<500Mi",
            "<9Gi",
            "8: --eviction-hard: reservations and the hard threshold keep back 9Gi",
        ),
        (
            "Period: 1m",
            "Period: 1d",
            "9: evictionPressureTransitionPeriod: \"1d\" is not a duration",
        ),
        (
            "pods:",
            "expect: [{never: evicted, pod: leeky}]\npods:",
            "10:32: \"leeky\" is unknown; did you mean leaky?",
        ),
        (
            "pods:",
            "expect: [{never: evictd}]\npods:",
            "10:18: unknown value \"evictd\"; did you mean evicted?",
        ),
        (
            "pods:",
            "expect: [{never: taint, pod: leaky}]\npods:",
            "10:30: taint events have no pod",
        ),
    ] {
        let outcome = simulate(&LEAK.replacen(from, to, 1), &[]);
        assert!(
            outcome.code == 2 && outcome.stderr.contains(&format!("case.yaml:{said}")),
            "{to}: {outcome:?}"
        );
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let within_config =
        |text: String| LEAK.replace("{evictionPressureTransitionPeriod: 1m}", &text);
    let bomb: String = (1..30)
        .map(|n| format!(", a{n}: &a{n} [*a{0}, *a{0}, *a{0}]", n - 1))
        .collect();
    for (scenario, said) in [
        (
            format!("{LEAK}#{}", "x".repeat(1 << 20)),
            "over the limit of 1 MiB",
        ),
        (
            within_config("{a: ".repeat(40) + &"}".repeat(40)),
            "past the limit of 32 levels",
        ),
        (
            within_config("[".repeat(100_000)),
            "past the limit of 32 levels",
        ),
        (
            within_config(format!("{{a0: &a0 x{bomb}}}")),
            "too large or too complex",
        ),
        (String::new(), "the file is empty"),
    ] {
        let outcome = simulate(&scenario, &[]);
        assert!(
            outcome.code == 2 && outcome.stderr.contains(said),
            "{outcome:?}"
        );
    }
}

#[test]
fn other_ways_of_saving_a_file_give_the_same_run() {
    let clean = simulate(LEAK, &[]).stdout;
    for saved in [
        format!("\u{feff}{}", LEAK.replace('\n', "\r\n")),
        format!("# A leak\n---\n{}...\n", LEAK.replace('\n', "  # note\n\n")),
        LEAK.replace('"', "'")
            .replace("8Gi", "\"8589934592\"")
            .replace("30m", "1800s"),
    ] {
        assert_eq!(simulate(&saved, &[]).stdout, clean);
    }
    assert!(
        simulate(&LEAK.replace("\"1.34\"", "1.10"), &["--verbose"])
            .stdout
            .contains("kubelet 1.10,")
    );
}

#[test]
fn a_setting_that_the_kubelet_would_ignore_gets_a_note() {
    let text = simulate(&LEAK.replace("evictionPressure", "evictionpressure"), &[]).stdout;
    assert!(text.contains("No effect: case.yaml:9"), "{text}");
}

#[test]
fn a_comment_in_latin_1_does_no_harm() {
    let home = Tree::new().file("/case.yaml", [LEAK.as_bytes(), b"# caf\xe9\n"].concat());
    let outcome = evictcast(&["simulate", home.at("/case.yaml").to_str().unwrap()]);
    assert_eq!(
        (outcome.code, outcome.stdout),
        (0, simulate(LEAK, &[]).stdout)
    );
}

const MANIFEST: &str = "\
kind: PriorityClass
metadata: {name: high}
value: 1000
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
kind: PodDisruptionBudget
spec: {minAvailable: 100%, selector: {matchLabels: {app: web}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, creationTimestamp: null}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: web}}
    spec:
      priorityClassName: high
      initContainers: [{name: setup, resources: {requests: {cpu: 1}}}]
      containers:
        - {name: app, image: web, resources: {requests: {memory: 1Gi}, limits: null}, lifecycle: \
                        null}
        - {name: proxy, resources: {limits: {memory: 256Mi}}}
      volumes: [{name: tmp, emptyDir: {}}]
";

#[test]
fn a_real_manifest_gives_the_requests_the_priority_the_replicas_and_the_budget() {
    let scenario = "duration: 2m\nnode: {memory: 8Gi}\npods: [{manifest: k8s/web.yaml, use: \
                    {memory: {0s: 0, 1m: 4090Mi}}}]";
    let home = Tree::new()
        .file("/case.yaml", scenario)
        .file("/k8s/web.yaml", MANIFEST);
    let play = |home: &Tree| evictcast(&["simulate", home.at("/case.yaml").to_str().unwrap()]);
    let outcome = play(&home);
    for said in [
        "Container app was using 4090Mi, request is 1Gi",
        "2.7Gi over its request, priority 1000, Burstable",
        "budget of web wants 2",
        "web-3",
    ] {
        assert!(outcome.stdout.contains(said), "no {said:?} in {outcome:?}");
    }
    // Metadata that is not used may hold anything, and a comment may be in Latin-1.
    let odd = MANIFEST.replace(
        "creationTimestamp: null",
        "annotations: [], deletionTimestamp: ''",
    );
    let home = home.file("/k8s/web.yaml", [b"# caf\xe9\n", odd.as_bytes()].concat());
    assert_eq!(play(&home).stdout, outcome.stdout);
    let outcome = play(&home.file("/k8s/web.yaml", MANIFEST.replace("1Gi", "1GB")));
    assert!(
        outcome.code == 2
            && outcome
                .stderr
                .contains("web.yaml:24:66: \"1GB\" is not a quantity"),
        "{outcome:?}"
    );
}

#[test]
fn manifests_that_kubectl_reads_are_read_and_other_kinds_are_skipped() {
    let web = "kind: Deployment\nmetadata: {name: web}\nspec:\n  replicas: 2\n  template:\n    \
               metadata: {labels: {app: web}}\n    spec: {containers: [{name: a}]}\n";
    let hog = "use: {memory: {0s: 0, 30m: 5Gi}}";
    let expected = with_manifest(web, hog, &[]).json();
    let budget = |expression| {
        format!(
            "kind: PodDisruptionBudget\nspec: {{minAvailable: 2, selector: {{matchExpressions: \
             [{expression}]}}}}\n---\n{web}"
        )
    };
    let schema = format!(
        "kind: CustomResourceDefinition\nspec: {}{}\n",
        "{a: ".repeat(60),
        "}".repeat(60)
    );
    for manifest in [
        web.replace("app: web", "app: web, app: web, version: "),
        web.replace("name: a", "name: a, image: x, image: y"),
        format!(
            "spec: {{selector: app == 1, resources: [a]}}\nkind: NetworkPolicy\n---\n# Source: \
             empty\n---\n{web}---\n"
        ),
        format!(
            "apiVersion: batch.volcano.sh/v1alpha1\nkind: Job\nspec: {{minAvailable: \
             [1]}}\n---\n{web}"
        ),
        format!("{schema}#{}\n---\n{web}", "x".repeat(2 << 20)),
        format!(
            "items:\n- {{spec: {{replicas: many}}, kind: Other}}\n- {}\nkind: List",
            web.replace('\n', "\n  ")
        ),
        budget("{key: app, operator: In, values: [db]}"),
    ] {
        assert_eq!(
            with_manifest(&manifest, hog, &[]).json(),
            expected,
            "{manifest:.300}"
        );
    }
    let selected = with_manifest(&budget("{key: app, operator: Exists}"), hog, &[]).json();
    assert!(selected["summary"]["counts"]["budget-broken"].as_i64() > Some(0));

    let cron = "kind: CronJob\nmetadata: {name: c}\nspec: {jobTemplate: {spec: {parallelism: 3, \
                template: {spec: {containers: [{name: a}]}}}}}";
    assert_eq!(
        with_manifest(cron, "", &[]).json()["summary"]["counts"]["started"],
        3
    );
    let wrong = with_manifest(
        &format!("kind: Other\n---\n{}", web.replace('2', "two")),
        "",
        &[],
    )
    .stderr;
    assert!(
        wrong.contains("m.yaml:6:13: this must be a whole number"),
        "{wrong}"
    );
}

#[test]
fn quotes_around_a_number_make_no_difference() {
    let run = |scenario: String| simulate(&scenario, &["-ojson"]).json();
    let with = |keys: &str| {
        LEAK.replace("version: 1", "version: '1'")
            .replace("- name: leaky", &format!("- {keys}\n    name: leaky"))
    };
    assert_eq!(run(with("replicas: \"2\"")), run(with("replicas: 2")));
    assert!(
        simulate(&with("replicas: two"), &[])
            .stderr
            .contains("this must be a whole number")
    );
}

#[test]
fn the_limit_on_the_kubelets_file_leaves_the_scenario_around_it_alone() {
    let pods: String = (0..4000)
        .map(|n| {
            format!(
                "- {{name: p{n}, requests: {{memory: 1Ki}}, limits: {{memory: 1Mi}}, use: \
                 {{memory: 1Ki}}}}\n"
            )
        })
        .collect();
    let outcome = simulate(
        &format!(
            "duration: 1s\nnode: {{memory: 8Gi}}\nkubelet: {{config: {{maxPods: \
             4000}}}}\npods:\n{pods}"
        ),
        &[],
    );
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
}

#[test]
fn a_manifest_without_use_is_played_at_its_limits_or_else_its_requests() {
    let manifest = |containers: &str| {
        format!("kind: Pod\nmetadata: {{name: scanner}}\nspec: {{containers: [{containers}]}}\n")
    };
    let play =
        |containers: &str, keys: &str| with_manifest(&manifest(containers), keys, &[]).json();
    let large = "{name: app, resources: {requests: {memory: 1Gi}, limits: {memory: 8Gi}}}";
    let report = play(large, "");
    assert!(
        report["notes"]
            .to_string()
            .contains("its requests: 8Gi of memory"),
        "{report}"
    );
    assert_ne!(
        report["events"],
        play(large, "use: {memory: 1Gi}")["events"]
    );

    assert_eq!(
        report["summary"]["counts"],
        play(large, "use: {logs: 10Mi}")["summary"]["counts"]
    );

    // No container is killed for what the others use.
    let report = play(
        "{name: app, resources: {limits: {memory: 1G, ephemeral-storage: 1G}}}, {name: proxy, \
         resources: {requests: {memory: 2Gi}}}",
        "",
    );
    assert!(
        report["notes"]
            .to_string()
            .contains("2.9Gi of memory and 954Mi of disk"),
        "{report}"
    );
    let events = report["events"].to_string();
    assert!(
        !events.contains("oom") && !events.contains("evicted"),
        "{events}"
    );
    assert!(
        play("{name: app}", "")["notes"]
            .to_string()
            .contains("as using nothing")
    );
}
