//! The weekly review, on a made-up week whose every cause is known.

use evictcast_testkit::backfill::Backfill;
use evictcast_testkit::stack::{StackNode, during};
use evictcast_testkit::tap::Tap;
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::recommend::run;

const DAY: i64 = 24 * 60;
const WEEK: i64 = 7 * DAY;

/// At this minute a CronJob has filled a new node, which evicts so many pods.
fn add_night(data: &mut Backfill, died: i64, victims: i64) {
    let minutes = died - 90..=died + 20;
    let node = StackNode::new(&format!("batch-{}", died + WEEK), minutes.clone());
    let job_use =
        |minute: i64| (minute <= died + 10).then_some((minute - died + 30).clamp(0, 30) * 245);
    node.add(data, &|minute| Some(9000 + job_use(minute).unwrap_or(0)));

    let job = format!("export-{}", 29_453_880 + died);
    let pod = format!("{job}-x7k2p");
    node.add_pod(data, &pod, ["Job", &job], died - 30..=died + 10, &job_use);
    node.size_pod(data, &pod, "requests", died - 30..=died + 10, 1024);
    for victim in 0..victims {
        let pod = format!("web-7d9f5c6b8d-{:02}{victim:03}", (died + WEEK) / DAY);
        let used = |minute| (minute <= died).then_some(8000 / victims);
        node.add_pod(
            data,
            &pod,
            ["ReplicaSet", "web-7d9f5c6b8d"],
            minutes.clone(),
            &used,
        );
        node.evict(data, &pod, died + 1);
    }
    let signal = format!(r#"{},eviction_signal="memory.available""#, node.on());
    data.curve("kubelet_evictions", &signal, minutes, |minute| {
        Some(i64::from(minute > died) * victims)
    });
}

/// `ranker` leaks to its limit each day, and `cart` is OOM-killed until a rollout raises its limit.
fn week() -> Backfill {
    let mut data = Backfill::default();
    for night in -3..7 {
        add_night(&mut data, night * DAY + 139, 2);
    }
    let node = StackNode::new("web-1", -WEEK - 10..=WEEK);
    node.add(&mut data, &|_| Some(5000));
    node.add_pod(&mut data, "dns", ["", ""], node.minutes.clone(), &|_| {
        Some(50)
    });

    let ranker = "ranker-5f8d7c9b6d-q2w4z";
    let leak = |minute: i64| Some(128 + minute % DAY * 80 / 60);
    node.add_pod(
        &mut data,
        ranker,
        ["ReplicaSet", "ranker-5f8d7c9b6d"],
        0..=WEEK - 1,
        &leak,
    );
    node.size_pod(&mut data, ranker, "limits", 0..=WEEK - 1, 2048);
    node.oom_kill(
        &mut data,
        ranker,
        0..=WEEK - 1,
        &[1, 2, 3, 4, 5, 6].map(|day| day * DAY),
    );

    let rollout = 5 * DAY + 600;
    for (hash, life, limit) in [
        ("6b8d7d9f5c", 0..=rollout, 768),
        ("9f5c6b8d7d", rollout..=WEEK, 1280),
    ] {
        let pod = format!("cart-{hash}-b2xkz");
        node.add_pod(
            &mut data,
            &pod,
            ["ReplicaSet", &format!("cart-{hash}")],
            life.clone(),
            &|_| Some(700),
        );
        node.size_pod(&mut data, &pod, "limits", life, limit);
    }
    let kills: Vec<i64> = (1..=9).map(|kill| kill * 800).collect();
    node.oom_kill(&mut data, "cart-6b8d7d9f5c-b2xkz", 0..=rollout, &kills);

    let budget = r#"namespace="shop",poddisruptionbudget="web""#;
    for (what, during_first_night) in [("current", 0), ("desired", 1)] {
        let metric = format!("kube_poddisruptionbudget_status_{what}_healthy");
        let healthy = |minute| {
            Some(if (140..145).contains(&minute) {
                during_first_night
            } else {
                1
            })
        };
        data.curve(&metric, budget, 0..=WEEK, healthy);
    }
    data
}

#[test]
fn a_week_comes_down_to_two_changes_and_one_that_was_made() {
    let Some(server) = week().prometheus("prometheus") else {
        return;
    };
    let tree = Tree::new();
    let why = format!(
        "why -A --prometheus={} {}",
        server.url,
        during(0..=WEEK).join(" ")
    );
    let outcome = run(
        &tree,
        &format!("{why} --report=week.html --markdown=week.md"),
    );
    insta::assert_snapshot!(outcome.stdout);

    let page = std::fs::read_to_string(tree.at("/week.html")).unwrap();
    assert_eq!(page.matches("<svg class=\"chart\"").count(), 3);
    assert!(page.find("class=\"bars\"") < page.find("CHANGE THIS"));
    let markdown = std::fs::read_to_string(tree.at("/week.md")).unwrap();
    assert!(
        markdown.contains("| Sat 2026-01-03 | 2 | 3 |"),
        "{markdown}"
    );
    assert!(markdown.contains("which leaks"), "{markdown}");

    let answer = run(&tree, &format!("{why} --output=json")).json();
    let summary = &answer["summary"];
    let rows = |list: &Value| -> Value {
        let row = |it: &Value| json!([it["kind"], it["name"], it["deaths"]]);
        list.as_array().unwrap().iter().map(row).collect()
    };
    let changes = json!([["CronJob", "export", 14], ["Deployment", "ranker", 6]]);
    assert_eq!(rows(&summary["changes"]), changes);
    assert_eq!(
        rows(&summary["stopped"]),
        json!([["Deployment", "cart", 9]])
    );
    assert_eq!(
        summary["causes"],
        json!({"node-pressure": 14, "oom-limit": 15})
    );
    assert_eq!(summary["namespaces"], json!({"shop": 29}));
}

#[test]
fn more_pods_in_an_incident_take_no_more_queries() {
    let queries = |victims| {
        let mut data = Backfill::default();
        add_night(&mut data, 139, victims);
        let server = data.prometheus("prometheus")?;
        let tap = Tap::start(server.url.trim_start_matches("http://"));
        let time = during(0..=300).join(" ");
        let line = format!(
            "why -A --prometheus=http://{} {time} --output=json",
            tap.address
        );
        let answer = run(&Tree::new(), &line).json();
        assert_eq!(answer["summary"]["changes"][0]["deaths"], victims);
        assert_eq!(answer["summary"]["incidents"], 1);
        Some(tap.count())
    };
    assert_eq!(queries(5), queries(40));
}
