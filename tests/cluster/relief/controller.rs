use std::sync::{Arc, mpsc};

use evictcast_testkit::api_server::isolated;
use evictcast_testkit::fleet::is_in_own_network;
use evictcast_testkit::run::{Served, binary, eventually};
use serde_json::Value;

use super::{Lab, node, page};

fn start(lab: &Lab, flags: &[&str]) -> Served {
    let mut command = isolated(binary(), &lab.cluster.admin());
    command
        .args(["controller", "--growth-window=0s"])
        .args(flags);
    Served::start(&mut command, "listening on")
}

fn steps(step: &str, result: &str, count: usize) -> String {
    format!(r#"relief_steps_total{{step="{step}",result="{result}"}} {count}"#)
}

fn is_alone(test: &str) -> bool {
    is_in_own_network(&["--exact", &format!("relief::controller::{test}")])
}

#[test]
fn it_only_records_until_told_to_act_and_ignores_a_stale_or_unknown_condition() {
    if !is_alone("it_only_records_until_told_to_act_and_ignores_a_stale_or_unknown_condition") {
        return;
    }
    let lab = Lab::start();
    for (name, condition) in [
        ("stale", page("True", 11)),
        ("unknown", page("Unknown", 0)),
        ("hot", page("True", 0)),
    ] {
        lab.add_hot_node(name);
        lab.set_condition(name, condition);
    }
    lab.cluster
        .must("taint node cool evictcast/pressure=until-20200101T000000Z:NoSchedule");

    let watcher = start(&lab, &[]);
    watcher.wait_for(&steps("untaint", "done", 1));
    watcher.wait_for(&steps("move", "recorded", 1));
    eventually("the Event", || lab.events("WouldBeMoved").pop());
    assert_eq!(watcher.stop().0, Some(0));
    assert_eq!(lab.events("WouldBeMoved"), ["leak-hot"]);
    assert_eq!([lab.taints("hot"), lab.taints("cool")], ["", ""]);
    assert!(lab.evicted("hot").is_empty());

    let actor = start(&lab, &["--act"]);
    actor.wait_for(&steps("move", "done", 1));
    let metrics = actor.wait_for("relief_short_nodes 1");
    assert!(metrics.contains(r#"pod="leak-hot""#), "{metrics}");
    assert_eq!(lab.evicted("hot"), ["leak-hot"]);
    eventually("the Event", || lab.events("MovedAsCulprit").pop());
    assert_eq!(lab.events("MovedAsCulprit"), ["leak-hot"]);
    assert_eq!(lab.events("ReliefTaintAdded"), ["hot"]);
    assert_eq!(lab.taints("hot"), "evictcast/pressure");
    assert_eq!(actor.stop().0, Some(0));
    assert_eq!(lab.taints("hot"), "");

    lab.cluster
        .must("taint node cool evictcast/pressure:NoSchedule");
    assert_eq!(lab.run("controller --remove-taints").code, 0);
    assert_eq!(lab.taints("cool"), "");
}

#[test]
fn a_second_controller_finishes_what_a_killed_one_began_and_keeps_its_caps() {
    if !is_alone("a_second_controller_finishes_what_a_killed_one_began_and_keeps_its_caps") {
        return;
    }
    let lab = Lab::start();
    let kubelet = lab.add_hot_node("hot");
    let flags = ["--act", "--max-culprit-moves=1"];
    let first = start(&lab, &flags);
    first.wait_for("relief_leading 1");
    let second = start(&lab, &flags);

    // Its fifth summary is the check between the taint and the eviction.
    let (reached, has_reached) = mpsc::channel();
    let (killed, is_killed) = mpsc::channel::<()>();
    kubelet.before_summary(4, move || {
        reached.send(()).unwrap();
        let _ = is_killed.recv();
    });
    lab.set_condition("hot", page("True", 0));
    eventually("the taint", || has_reached.try_recv().ok());
    assert!(
        second
            .get("/metrics")
            .1
            .contains("evictcast_relief_leading 0")
    );
    drop(first);
    drop(killed);
    assert_eq!(lab.taints("hot"), "evictcast/pressure");
    assert!(lab.evicted("hot").is_empty());

    let metrics = second.wait_for(&steps("move", "done", 1));
    assert!(metrics.contains(&steps("taint", "done", 0)), "{metrics}");
    assert_eq!(lab.evicted("hot"), ["leak-hot"]);
    second
        .wait_for(r#"relief_workload_stopped{namespace="shop",workload="Deployment shop/leak"} 1"#);
    second.stop();

    // The workload comes back on another node, under a third controller.
    lab.add_hot_node("next");
    lab.set_condition("next", page("True", 0));
    let _third = start(&lab, &flags);
    eventually("the Event", || lab.events("ReliefStopped").pop());
    assert!(lab.evicted("next").is_empty());
    assert_eq!(lab.taints("next"), "");
}

#[test]
fn a_refused_culprit_costs_no_cap_and_its_victims_go_one_at_a_time() {
    if !is_alone("a_refused_culprit_costs_no_cap_and_its_victims_go_one_at_a_time") {
        return;
    }
    let lab = Lab::start();
    let kubelet = lab.add_hot_node("hot");
    lab.add_budget("leak", "leak", 1);
    let stale = r#"patch pdb leak -n shop --type=merge -p {"spec":{"minAvailable":2}}"#;
    lab.cluster.must(stale);
    lab.set_condition("hot", page("True", 0));
    let controller = start(&lab, &["--act", "--max-moves=2"]);
    controller.wait_for(&steps("move", "refused", 1));
    controller.wait_for(&steps("untaint", "done", 1));
    controller.wait_for(&steps("move", "done", 1));

    // A whole round passes before this summary, and thumbs is still stopping.
    let (reached, has_reached) = mpsc::channel();
    kubelet.before_summary(3, move || reached.send(()).unwrap());
    eventually("two more rounds", || has_reached.try_recv().ok());
    assert_eq!(lab.evicted("hot"), ["thumbs-hot"]);
    controller.wait_for(r#"relief_stopped{reason="cluster-cap"} 0"#);
}

#[test]
fn a_wave_of_a_thousand_nodes_stops_it_with_one_event() {
    if !is_alone("a_wave_of_a_thousand_nodes_stops_it_with_one_event") {
        return;
    }
    let lab: Arc<Lab> = Lab::start();
    let kubelet = lab.add_hot_node("hot");
    lab.set_condition("hot", page("True", 0));
    let paging = |number| {
        let mut object = node(&format!("web-{number}"));
        let conditions: &mut Value = &mut object["status"]["conditions"];
        conditions.as_array_mut().unwrap().push(page("True", 0));
        object
    };
    lab.cluster.add("nodes", (1..1000).map(paging));
    let controller = start(&lab, &["--act"]);
    let metrics = controller.wait_for("relief_short_nodes 1000");
    assert!(metrics.contains(r#"evictcast_relief_stopped{reason="wave"} 1"#));
    assert_eq!(lab.events("ReliefStopped").len(), 1);
    assert_eq!(lab.field("nodes", ".items[*].spec.taints"), "");
    assert!(lab.evicted("hot").is_empty());
    assert_eq!(
        kubelet.summaries.load(std::sync::atomic::Ordering::SeqCst),
        0
    );
}
