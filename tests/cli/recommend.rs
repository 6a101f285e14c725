//! `recommend`, and the gate that checks what it gives.

use std::fmt::Write as _;
use std::process::Command;

use evictcast_testkit::backfill::{Backfill, START};
use evictcast_testkit::kubelet::MI;
use evictcast_testkit::run::{Outcome, binary};
use evictcast_testkit::tree::{HEADER, Tree};
use serde_json::{Value, json};

const SOUND: &str = "kubeReserved: {memory: 1500Mi}\nevictionHard: {memory.available: 500Mi, \
                     nodefs.available: 10%, nodefs.inodesFree: 5%, imagefs.available: 15%, \
                     imagefs.inodesFree: 5%}\n";

/// An hour of a node of 16Gi, every 10 s. `pods` gives their use in MiB at each pass.
pub(crate) fn series(daemons: i64, pods: impl Fn(i64) -> i64) -> String {
    let mut text = "time,memory.available (MiB),memory.available.capacity \
                    (MiB),allocatableMemory.available (MiB),allocatableMemory.available.capacity \
                    (MiB)\n"
        .to_owned();
    for pass in 0..360 {
        writeln!(
            text,
            "{},{},16384,{},16384",
            pass * 10,
            16384 - daemons - pods(pass),
            16384 - pods(pass)
        )
        .unwrap();
    }
    text
}

/// The same rows, on a node whose one disk has this percentage free.
pub(crate) fn with_disk(series: &str, free: i64) -> String {
    let mut lines = series.lines();
    let mut text = lines.next().unwrap().to_owned();
    let mut figures = String::new();
    for disk in ["nodefs", "imagefs"] {
        write!(
            text,
            ",{disk}.available (GiB),{disk}.available.capacity (GiB)"
        )
        .unwrap();
        write!(text, ",{disk}.inodesFree,{disk}.inodesFree.capacity").unwrap();
        write!(figures, ",{free},100,900000,1000000").unwrap();
    }
    for line in lines {
        write!(text, "\n{line}{figures}").unwrap();
    }
    text
}

fn bursty(pass: i64) -> i64 {
    if (100..110).contains(&pass) {
        8340
    } else {
        8000
    }
}

pub(crate) fn run(tree: &Tree, line: &str) -> Outcome {
    Outcome::of(
        Command::new(binary())
            .current_dir(tree.path())
            .args(line.split_whitespace()),
    )
}

pub(crate) fn recommend(tree: &Tree, line: &str) -> Value {
    let outcome = run(tree, &format!("recommend {line} --output=json"));
    assert_eq!(outcome.code, 0, "{outcome:?}");
    outcome.json()
}

pub(crate) fn changes(result: &Value) -> Value {
    result["reasons"]
        .as_array()
        .unwrap()
        .iter()
        .map(|reason| {
            (
                reason["setting"].as_str().unwrap(),
                reason["proposed"].clone(),
            )
        })
        .collect()
}

#[test]
fn each_number_follows_its_rule_and_has_its_price() {
    let tree = Tree::new().file("/web.csv", series(1300, bursty));
    let result = recommend(&tree, "web.csv");
    assert_eq!(
        changes(&result),
        json!({"kubeReserved.memory": "1450Mi", "evictionHard.memory.available": "400Mi"})
    );
    assert_eq!(result["cost"]["allocatable_memory"], (1450 + 300) * MI);
    assert_eq!(
        result["settings"]["evictionHard"]["nodefs.available"],
        "10%"
    );
    insta::assert_snapshot!(run(&tree, "recommend web.csv").stdout);
}

#[test]
fn the_chart_of_a_csv_file_has_the_files_own_dates() {
    let undated = series(1300, bursty);
    let mut dated = String::new();
    for line in undated.lines() {
        let (time, figures) = line.split_once(',').unwrap();
        match time.parse::<i64>() {
            Ok(offset) => {
                let time = jiff::Timestamp::from_second(1_798_200_000 + offset).unwrap();
                writeln!(dated, "{time},{figures}").unwrap();
            }
            Err(_) => writeln!(dated, "{line}").unwrap(),
        }
    }
    for (csv, has_date) in [(dated, true), (undated, false)] {
        let tree = Tree::new().file("/web.csv", csv);
        recommend(&tree, "web.csv --report r.html");
        let page = std::fs::read_to_string(tree.at("/r.html")).unwrap();
        assert_eq!(page.contains("Dec 25"), has_date);
        assert!(!page.contains("Jan 1"));
    }
}

#[test]
fn sound_settings_are_kept() {
    let tree = Tree::new()
        .file("/web.csv", series(1300, bursty))
        .file("/now.yaml", format!("{HEADER}{SOUND}"));
    let result = recommend(&tree, "web.csv --current-config now.yaml");
    assert_eq!(
        json!([result["verdict"], result["reasons"]]),
        json!(["keep", []])
    );
    assert!(result["left_alone"].to_string().contains("podPidsLimit"));
}

#[test]
fn a_load_that_fits_no_safe_setting_is_called_too_large() {
    let tree = Tree::new().file("/web.csv", series(1300, |pass| bursty(pass) + 6500));
    let result = recommend(&tree, "web.csv");
    assert_eq!(
        json!([result["verdict"], result["too_small"]["by"]]),
        json!(["too-small", (14840 + 1450 + 400 - 16384) * MI])
    );
}

#[test]
fn disks_and_pids_have_their_rules() {
    let mut text = "time,nodefs.available (GiB),nodefs.available.capacity (GiB),imagefs.available \
                    (GiB),imagefs.available.capacity (GiB),pid.available,pid.available.capacity\n"
        .to_owned();
    for minute in 0..60 {
        writeln!(
            text,
            "{},{},100,{},200,{},32768",
            minute * 60,
            if minute == 30 { 60 } else { 75 },
            34 + minute % 2,
            12_000 + minute
        )
        .unwrap();
    }
    let expected = json!({
        "evictionHard.nodefs.available": "17%",
        "imageGCHighThresholdPercent": "75",
        "imageGCLowThresholdPercent": "70",
        "podPidsLimit": "8192",
        "evictionHard.pid.available": "10%",
    });
    assert_eq!(
        changes(&recommend(&Tree::new().file("/web.csv", text), "web.csv")),
        expected
    );
}

#[test]
fn flapping_gets_a_minimum_reclaim_and_a_soft_threshold_that_would_evict_is_held_back() {
    let mut text = "time,memory.available (MiB),memory.available.capacity (MiB)\n".to_owned();
    for pass in 0..360 {
        writeln!(text, "{},{},16384", pass * 10, 900 - pass % 90 * 5).unwrap();
    }
    let tree = Tree::new()
        .file("/web.csv", text)
        .file("/now.yaml", format!("{HEADER}{SOUND}"));
    let result = recommend(&tree, "web.csv --current-config now.yaml");
    assert_eq!(
        changes(&result),
        json!({"evictionMinimumReclaim.memory.available": "250Mi"})
    );
    let soft = &result["held_back"][0];
    assert_eq!(
        json!([soft["setting"], soft["wanted"]]),
        json!(["evictionSoft.memory.available", "750Mi"])
    );
}

#[test]
fn what_is_written_for_any_platform_reads_back_clean() {
    let tree = Tree::new().file("/web.csv", with_disk(&series(1300, bursty), 60));
    for platform in "kubelet kubeadm karpenter nodeadm eksctl bottlerocket gke aks openshift talos \
                     k3s rke2 k0s kops"
        .split(' ')
    {
        recommend(
            &tree,
            &format!("web.csv --platform {platform} --write {platform}"),
        );
        let doctor = run(
            &tree,
            &format!("doctor --no-host {platform} --platform {platform}"),
        );
        assert_eq!(doctor.code, 0, "{platform}: {doctor:?}");
    }
    let again = recommend(
        &tree,
        "web.csv --current-config karpenter --platform karpenter",
    );
    assert_eq!(again["reasons"], json!([]), "{again}");
}

/// Six nodes of 16Gi in the pool `general`, of which one is odd, and one of 64Gi in another.
fn pools() -> Backfill {
    let mut data = Backfill::default();
    for n in 1..=7 {
        let node = format!(r#"node="web-{n}""#);
        let minutes = 0..=120;
        let (pool, memory, daemons) = match n {
            7 => ("large", 65_536, 900),
            6 => ("general", 16_384, 5000),
            _ => ("general", 16_384, 1250 + 10 * n),
        };
        // One node dips to 620Mi for ten minutes, long before the end.
        let pods = move |minute: i64| {
            if n == 1 {
                14_504 - 50 * ((minute - 40).abs() - 5).max(0)
            } else {
                8000
            }
        };
        data.curve(
            "kube_node_info",
            &format!(r#"{node},kubelet_version="v1.34.1""#),
            minutes.clone(),
            |_| Some(1),
        );
        data.curve(
            "kube_node_labels",
            &format!(r#"{node},label_example_com_pool="{pool}""#),
            minutes.clone(),
            |_| Some(1),
        );
        data.curve("machine_memory_bytes", &node, minutes.clone(), |_| {
            Some(memory * MI)
        });
        data.curve(
            "container_memory_working_set_bytes",
            &format!(r#"{node},id="/""#),
            minutes.clone(),
            |minute| Some((daemons + pods(minute)) * MI),
        );
        data.curve(
            "container_memory_working_set_bytes",
            &format!(r#"{node},id="/kubepods""#),
            minutes.clone(),
            |minute| Some(pods(minute) * MI),
        );
        data.curve(
            "kube_pod_container_resource_requests",
            &format!(r#"{node},namespace="shop",pod="cart-{n}",container="app",resource="memory""#),
            minutes,
            |_| Some(if n == 2 { 15_500 } else { 8000 } * MI),
        );
    }
    data
}

#[test]
fn a_pool_is_selected_by_label_and_the_gate_sees_past_harm() {
    let Some(server) = pools().prometheus("prometheus") else {
        return;
    };
    let tree = Tree::new();
    let from = format!(
        "--prometheus={} --since={START} --until={}",
        server.url,
        START + 7200
    );
    assert_eq!(
        recommend(&tree, &from)["groups"].as_array().unwrap().len(),
        2
    );
    assert_eq!(
        run(&tree, &format!("recommend {from} -l example.com/pool=none")).code,
        3
    );
    let pool = format!("{from} -l example.com/pool=general");
    let result = recommend(
        &tree,
        &format!("{pool} --write new.yaml --report r.html --markdown r.md"),
    );
    assert_eq!(changes(&result), json!({"kubeReserved.memory": "1450Mi"}));
    assert_eq!(
        json!([
            result["odd_nodes"][0]["name"],
            result["cost"]["pods_displaced"]
        ]),
        json!(["web-6", 1])
    );
    let page = std::fs::read_to_string(tree.at("/r.html")).unwrap();
    assert!(
        page.contains("outside pods on web-") && !page.contains("outside pods on web-6"),
        "the chart must show a node that the proposal goes by"
    );
    assert!(
        result["notes"]
            .to_string()
            .contains("The samples are 1m apart"),
        "{result}"
    );
    let written = |name: &str| std::fs::read_to_string(tree.at(name)).unwrap();
    assert!(written("/r.html").contains("1450Mi") && written("/r.md").contains("| **1450Mi** |"));

    let gate = |line: &str| run(&tree, &format!("replay {pool} {line}")).code;
    assert_eq!(gate("--kube-reserved=memory=1450Mi --fail-on hurt"), 0);
    let higher =
        "--eviction-soft=memory.available<800Mi --eviction-soft-grace-period=memory.available=1m";
    let lacking = "--eviction-hard=memory.available<100Mi";
    assert_eq!(
        [
            gate(&format!("{higher} --fail-on none")),
            gate(&format!("{higher} --report f.html --markdown f.md"))
        ],
        [0, 1]
    );
    assert!(["/f.html", "/f.md"].iter().all(|name| {
        written(name).contains("1 node would have had more evictions")
            && written(name).contains("web-1")
    }));
    assert_eq!(gate(&format!("{lacking} --fail-on unguarded")), 1);
    assert_eq!(gate(&format!("{higher} --fail-on unchecked")), 3);
}

#[test]
fn a_platforms_own_reservation_is_the_present_one_and_its_limits_are_said() {
    let tree = Tree::new()
        .file("/web.csv", series(1300, |_| 8000))
        .file("/heavy.csv", series(4096, |_| 8000));
    assert_eq!(
        recommend(&tree, "web.csv --platform aks")["reasons"],
        json!([])
    );
    assert_eq!(
        recommend(&tree, "web.csv --platform karpenter")["reasons"][0]["now"],
        "574Mi"
    );
    let heavy = recommend(&tree, "heavy.csv --platform gke");
    assert!(
        heavy["verdict"] == "change"
            && heavy["notes"]
                .to_string()
                .contains("kubeReserved.memory should be 4550Mi"),
        "{heavy}"
    );
}

#[test]
fn one_full_node_is_named_and_missing_values_are_not_counted() {
    let holes =
        "time,memory.available,memory.available.capacity\n0,4Gi,8Gi\n60,4Gi,8Gi\n120,,\n180,,\n";
    let tree = Tree::new()
        .file("/ok.csv", series(0, |_| 8000))
        .file("/full.csv", series(0, |_| 16364))
        .file("/holes.csv", holes);
    assert_eq!(
        recommend(&tree, "ok.csv ok.csv ok.csv full.csv")["odd_nodes"][0]["name"],
        "full"
    );
    assert_eq!(recommend(&tree, "holes.csv")["seconds"], 60);
    assert_eq!(
        [
            "replay holes.csv",
            "replay holes.csv --fail-on unchecked",
            "recommend ok.csv -l a=b"
        ]
        .map(|line| run(&tree, line).code),
        [0, 3, 2]
    );
}
