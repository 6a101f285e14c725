//! `pods`: the order, the cut, growth, advice, limits, and files as users save them.

use std::sync::atomic::{AtomicI64, Ordering};

use evictcast_testkit::kubelet::{MI, kubelet, kubelet_with, list, patched, pod, stats, summary};
use evictcast_testkit::run::Outcome;
use evictcast_testkit::tree::Tree;
use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

pub(crate) fn requests(memory: &str) -> Value {
    json!({"requests": {"memory": memory}})
}

fn shop() -> Value {
    let priority = |value: i64| json!({"spec": {"priority": value}});
    list([
        pod("etl", requests("2Gi"), json!({})),
        pod("cart", requests("100Mi"), json!({})),
        pod(
            "web",
            json!({}),
            json!({"metadata": {"deletionTimestamp": at(0)}}),
        ),
        pod("db", requests("100Mi"), priority(1000)),
        pod("dns", json!({}), priority(2_000_000_000)),
        pod(
            "old",
            json!({}),
            json!({"status": {"phase": "Failed", "reason": "Evicted"}}),
        ),
    ])
}

fn shop_summary(second: i64, available: i64, etl: i64) -> Value {
    let used = [
        ("etl", etl),
        ("cart", 400),
        ("web", 200),
        ("db", 900),
        ("dns", 2000),
        ("old", 1),
    ];
    summary(
        at(second),
        available,
        used.map(|(name, used)| stats(name, used, json!({}))),
    )
}

pub(crate) fn run_bytes(pods: impl AsRef<[u8]>, summaries: &[Value], args: &[&str]) -> Outcome {
    let mut tree = Tree::bare().file("/pods", pods);
    let mut files = vec![format!("--pods-file={}", tree.at("/pods").display())];
    for (index, summary) in summaries.iter().enumerate() {
        tree = tree.file(format!("/{index}"), summary.to_string());
        files.push(format!(
            "--summary-file={}",
            tree.at(format!("/{index}")).display()
        ));
    }
    let files: Vec<&str> = files.iter().map(String::as_str).collect();
    tree.run(&[&["pods", "--kubelet-version=1.34"], args, &files].concat())
}

pub(crate) fn report(pods: &Value, summaries: &[Value], args: &[&str]) -> Value {
    run_bytes(
        pods.to_string(),
        summaries,
        &[args, &["--output=json"]].concat(),
    )
    .json()
}

pub(crate) fn column(report: &Value, key: &str) -> Value {
    report["pods"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pod| pod[key].clone())
        .collect()
}

const PRESSURE: [&str; 2] = [
    "--eviction-hard=memory.available<500Mi",
    "--eviction-minimum-reclaim=memory.available=250Mi",
];

#[test]
fn the_table_reads_as_it_should() {
    let summaries = [shop_summary(60, 300, 1100), shop_summary(0, 400, 1000)];
    let outcome = run_bytes(
        shop().to_string(),
        &summaries,
        &[&PRESSURE[..], &["shop/cart"]].concat(),
    );
    insta::assert_snapshot!(outcome.stdout);
}

#[test]
fn a_pod_that_grew_a_little_is_not_named_for_a_burst() {
    let summaries = [shop_summary(60, 300, 1156), shop_summary(0, 2500, 1000)];
    assert_eq!(
        report(&shop(), &summaries, &PRESSURE)["fastest_growing"],
        Value::Null
    );
    let said = run_bytes(shop().to_string(), &summaries, &PRESSURE).stdout;
    assert!(
        said.contains("no pod's figures explain the fall of 2.1Gi"),
        "{said}"
    );
}

#[test]
fn the_cut_is_where_the_threshold_and_its_minimum_reclaim_are_cleared() {
    let must_go = |available| {
        column(
            &report(&shop(), &[shop_summary(0, available, 1000)], &PRESSURE),
            "must_go",
        )
    };
    assert_eq!(must_go(350), json!([true, false, false, false, false]));
    assert_eq!(must_go(349), json!([true, true, false, false, false]));
    assert_eq!(must_go(4000), json!([true, false, false, false, false]));

    let hopeless = run_bytes(
        shop().to_string(),
        &[shop_summary(0, 0, 1)],
        &["--eviction-hard=memory.available<7Gi"],
    );
    assert!(
        hopeless
            .stdout
            .contains("every pod that can go frees only 1.5Gi, of 7Gi needed"),
        "{hopeless:?}"
    );
    let unguarded = report(
        &shop(),
        &[shop_summary(0, 0, 1)],
        &["--signal=pid.available"],
    );
    assert_eq!(
        json!([unguarded["threshold"], unguarded["pods"][0]["must_go"]]),
        json!([null, null])
    );
}

#[test]
fn the_advice_does_what_it_says() {
    let summaries = [shop_summary(0, 400, 1000)];
    let advice = &report(&shop(), &summaries, &[&PRESSURE[..], &["cart"]].concat())["advice"];
    assert_eq!(
        json!([advice["request"]["value"], advice["priority"]["value"]]),
        json!([480 * MI, 1000])
    );
    for (change, cart) in [
        ("request", pod("cart", requests("480Mi"), json!({}))),
        (
            "priority",
            pod(
                "cart",
                requests("100Mi"),
                json!({"spec": {"priority": 1000}}),
            ),
        ),
    ] {
        let mut pods = shop();
        pods["items"][1] = cart;
        let after = report(&pods, &summaries, &PRESSURE);
        let cart = after["pods"]
            .as_array()
            .unwrap()
            .iter()
            .find(|pod| pod["name"] == "cart")
            .unwrap();
        assert_eq!(
            json!([cart["place"], cart["must_go"]]),
            json!([advice[change]["place"], false])
        );
    }
    let said = |name| run_bytes(shop().to_string(), &summaries, &[name]);
    assert!(said("dns").stdout.contains("shop/dns is exempt"));
    assert!(
        said("old").stdout.starts_with("shop/old "),
        "{:?}",
        said("old")
    );
    assert_eq!(said("nobody").code, 2);
}

#[test]
fn the_default_signal_has_the_least_headroom_and_the_layout_comes_from_the_summary() {
    let volumes = json!({
        "spec": {
            "volumes": [
                {"name": "v", "configMap": {}},
                {"name": "pvc", "persistentVolumeClaim": {}},
            ],
        },
    });
    let pods = list([
        pod("layer", json!({}), json!({})),
        pod("volume", json!({}), volumes),
    ]);
    let used = [
        stats(
            "layer",
            1,
            json!({
                "containers": [
                    {"name": "app", "rootfs": {"usedBytes": 30}},
                    {"name": "debugger", "rootfs": {"usedBytes": 5}},
                ],
            }),
        ),
        stats(
            "volume",
            1,
            json!({"volume": [{"name": "v", "usedBytes": 70}, {"name": "pvc", "usedBytes": 9000}]}),
        ),
    ];
    let with = |nodefs: i64, imagefs: i64| {
        let free = |gib: i64| json!({"availableBytes": gib << 30});
        let disks = json!({"node": {"fs": free(nodefs), "runtime": {"imageFs": free(imagefs)}}});
        let report = report(
            &pods,
            &[patched(summary(at(0), 6000, used.clone()), disks)],
            &[],
        );
        json!([
            report["signal"],
            report["layout"],
            column(&report, "name"),
            column(&report, "usage")
        ])
    };
    assert_eq!(
        with(20, 20),
        json!(["imagefs.available", "single", ["volume", "layer"], [70, 35]])
    );
    assert_eq!(
        with(50, 20),
        json!([
            "imagefs.available",
            "dedicated",
            ["layer", "volume"],
            [35, 0]
        ])
    );
    assert_eq!(
        with(12, 50),
        json!([
            "nodefs.available",
            "dedicated",
            ["volume", "layer"],
            [70, 0]
        ])
    );
}

#[test]
fn a_mirror_pod_has_its_static_pods_figures_and_other_nodes_pods_are_left_out() {
    let mirror = json!({
        "metadata": {"uid": "other", "annotations": {"kubernetes.io/config.mirror": "uid-etcd"}},
    });
    let resizing = json!({
        "status": {
            "containerStatuses": [{"name": "app", "allocatedResources": {"memory": "10Mi"}}],
        },
    });
    let pods = list([
        pod("etcd", json!({}), mirror),
        pod("resized", requests("1Gi"), resizing),
        pod(
            "elsewhere",
            json!({}),
            json!({"spec": {"nodeName": "node-2"}}),
        ),
        pod(
            "unscheduled",
            json!({}),
            json!({"spec": {"nodeName": null}}),
        ),
    ]);
    let used = ["etcd", "resized"].map(|name| stats(name, 50, json!({})));
    let report = report(&pods, &[summary(at(0), 200, used)], &[]);
    assert_eq!(
        json!([
            column(&report, "name"),
            column(&report, "exempt"),
            column(&report, "usage"),
            column(&report, "request")
        ]),
        json!([
            ["resized", "etcd"],
            [false, true],
            [50 * MI, 50 * MI],
            [10 * MI, 0]
        ])
    );
}

#[test]
fn pods_near_their_own_limits_are_shown_with_no_pressure() {
    let scratch =
        json!({"spec": {"volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": "100Mi"}}]}});
    let limited = json!({"limits": {"ephemeral-storage": "1Gi"}});
    let pods = list([
        pod("near", json!({}), scratch.clone()),
        pod("far", json!({}), scratch),
        pod("over", limited, json!({})),
    ]);
    let volume = |used: i64| json!({"volume": [{"name": "scratch", "usedBytes": used * MI}]});
    let logs = json!({
        "ephemeral-storage": {"usedBytes": 1025 * MI},
        "containers": [{"name": "app", "logs": {"usedBytes": 1000 * MI}}],
    });
    let summaries = [summary(
        at(0),
        6000,
        [
            stats("near", 1, volume(80)),
            stats("far", 1, volume(79)),
            stats("over", 1, logs),
        ],
    )];
    assert_eq!(
        report(&pods, &summaries, &[])["near_limits"],
        json!([
            {
                "namespace": "shop",
                "name": "over",
                "kind": "ephemeralpodfs.limit",
                "part": null,
                "usage": 1025 * MI,
                "limit": 1024 * MI,
                "throttled_at": null,
                "seconds_left": null,
                "warning": false,
                "resource": "storage",
                "threat": true,
                "last_oom_kill": null,
            },
            {
                "namespace": "shop",
                "name": "near",
                "kind": "emptydirfs.limit",
                "part": "scratch",
                "usage": 80 * MI,
                "limit": 100 * MI,
                "throttled_at": null,
                "seconds_left": null,
                "warning": false,
                "resource": "storage",
                "threat": true,
                "last_oom_kill": null,
            },
        ])
    );
    assert_eq!(
        report(
            &pods,
            &summaries,
            &["--local-storage-capacity-isolation=false"]
        )["near_limits"],
        json!([])
    );
}

#[test]
fn a_live_kubelet_is_asked_twice_to_see_which_pod_grows() {
    let round = AtomicI64::new(0);
    let url = kubelet_with(shop(), move || {
        let round = round.fetch_add(1, Ordering::Relaxed);
        shop_summary(round * 10, 300, 1000 + round * 64)
    });
    let report = Tree::with_kubelet("").json(&["pods", &url, "--growth-window=10ms"]);
    assert_eq!(
        json!([report["pods"][0]["name"], report["fastest_growing"]]),
        json!([
            "cart",
            {
                "namespace": "shop",
                "name": "etl",
                "amount": 64 * MI,
                "seconds": 10.0,
                "basis": "recent",
                "evicted_before_it": [
                    {"namespace": "shop", "name": "cart"},
                    {"namespace": "shop", "name": "web"},
                    {"namespace": "shop", "name": "db"},
                ],
            },
        ])
    );
    let denied = Tree::bare().run(&["pods", &kubelet(None, |_| (403, String::new()))]);
    assert!(
        denied.code == 3 && denied.stderr.contains("permission to get nodes/stats"),
        "{denied:?}"
    );
}

#[test]
fn a_file_as_users_save_it_gives_the_same_or_names_the_cause() {
    let text = format!("{:#}", shop());
    let summaries = [shop_summary(0, 300, 1000)];
    let clean = run_bytes(&text, &summaries, &[]).stdout;
    let utf16: Vec<u8> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let lines: String = shop()["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pod| format!("{}\n", patched(pod.clone(), json!({"kind": "Pod"}))))
        .collect();
    let yaml = shop()["items"].as_array().unwrap().iter().fold(
        "# saved\nkind: List\nmetadata:\nitems:\n".to_owned(),
        |yaml, pod| format!("{yaml}- {pod}\n"),
    );
    for same in [
        utf16,
        yaml.into(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        lines.into(),
    ] {
        assert_eq!(run_bytes(same, &summaries, &[]).stdout, clean);
    }

    let many = |item: &str, count| format!("{{\"items\": [{}]}}", vec![item; count].join(","));
    let wide = format!(
        "{{\"metadata\": {{}}, \"spec\": {{\"containers\": [{}]}}}}",
        vec!["{}"; 19_000].join(",")
    );
    for (bad, said) in [
        (String::new(), "it is empty"),
        (
            "NAME READY STATUS".to_owned(),
            "it is not a JSON object; save it with `kubectl get --raw",
        ),
        (
            text[..200].to_owned(),
            "not valid JSON: it is cut short at line 12",
        ),
        (summaries[0].to_string(), "it has no list of pods"),
        (
            r#"{"items": [{}]}"#.to_owned(),
            "the key metadata is missing",
        ),
        (
            r#"{"kind": "Status", "code": 403}"#.to_owned(),
            "it is a Status",
        ),
        (
            text.replace("1000", "\"high\""),
            "this must be a whole number",
        ),
        (
            "items:\n- metadata: {name: [a]}".to_owned(),
            "line 2: this must be one value",
        ),
        (text.replace("2Gi", "2GB"), "pod 1, line 17: "),
        (
            text.replace("node-1", "node-9"),
            "none of its pods is on \"node-1\"",
        ),
        (
            many("{\"metadata\": {}}", 20_002),
            "over the limit of 20000 pods",
        ),
        (many(&wide, 6), "over the limit of 100000 containers"),
        (
            format!("{{\"items\": {}", "[".repeat(100_000)),
            "not valid JSON",
        ),
    ] {
        let outcome = run_bytes(bad, &summaries, &[]);
        assert!(
            outcome.code == 2 && outcome.stderr.contains(said),
            "{said}: {outcome:?}"
        );
    }
}

#[test]
fn a_name_cannot_steer_the_terminal_and_no_figure_overflows() {
    let name = "\u{1b}[2Jx\ny";
    let huge =
        json!({"memory": {"workingSetBytes": u64::MAX / 2}, "startTime": "0001-01-01T00:00:00Z"});
    let pods = list([
        pod(name, json!({}), json!({})),
        pod("b", requests("7Ei"), json!({})),
    ]);
    let summaries = [summary(
        at(0),
        0,
        [stats(name, 1, huge.clone()), stats("b", 1, huge)],
    )];
    let outcome = run_bytes(pods.to_string(), &summaries, &[name, PRESSURE[0]]);
    assert!(
        outcome.code == 0 && outcome.stdout.contains(r"shop/\u{1b}[2Jx\ny is 1st"),
        "{outcome:?}"
    );
}
