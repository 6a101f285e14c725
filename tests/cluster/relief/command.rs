use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use evictcast_testkit::api_server::isolated;
use evictcast_testkit::fleet::is_in_own_network;
use evictcast_testkit::run::{Outcome, binary};
use serde_json::json;

use super::Lab;

/// The first look takes three summaries, and each check before a step takes one more.
const BEFORE_TAINT: usize = 3;
const BEFORE_EVICTION: usize = 4;

#[test]
fn relieve_plans_acts_and_copes_with_what_the_server_says() {
    let name = "relief::command::relieve_plans_acts_and_copes_with_what_the_server_says";
    if !is_in_own_network(&["--exact", name]) {
        return;
    }
    let lab = Lab::start();
    a_plan_changes_nothing_and_needs_only_the_readers_role(&lab);
    the_culprit_is_moved_and_why_says_so(&lab);
    a_node_that_recovers_loses_its_taint_if_no_controller_would_remove_it(&lab);
    a_refusal_leads_to_the_victims(&lab);
    a_pod_that_has_taken_the_culprits_name_is_spared(&lab);
    a_shortage_that_ends_before_the_move_costs_no_pod(&lab);
    a_pod_stays_with_its_local_volume(&lab);
}

fn a_plan_changes_nothing_and_needs_only_the_readers_role(lab: &Arc<Lab>) {
    lab.add_hot_node("plan");
    lab.add_budget("ledger", "ledger", 1);
    let mut command = isolated(binary(), &lab.cluster.reader());
    let outcome = Outcome::of(command.args(["relieve", "node/plan", "--growth-window=0s"]));
    assert_eq!(outcome.code, 0, "{outcome:?}");
    for words in [
        "plan will start to evict for memory.available in 2m",
        "Deployment shop/leak has grown by 20Mi in 1",
        "The kubelet would evict shop/thumbs-plan, shop/ledger-plan before the culprit, and would \
         ignore \
         the disruption budget of shop/ledger-plan.",
        "1. Keep new pods off plan for 30m.\n2. Move shop/leak-plan. That frees 2.9Gi. It has no \
         disruption budget, and 1 node has room.",
        "shop/ledger-plan, shop/thumbs-plan: each can stay, since the plan works without moving \
         it.",
        "Nothing was changed. Add --yes to do this.",
    ] {
        assert!(
            outcome.stdout.contains(words),
            "{words}\n{}",
            outcome.stdout
        );
    }
    let refused = Outcome::of(command.arg("--yes"));
    assert_eq!(refused.code, 3, "{refused:?}");
    assert!(refused.stderr.contains("cannot patch resource \"nodes\""));
    assert_eq!(lab.taints("plan"), "");
    assert!(lab.evicted("plan").is_empty());
}

fn the_culprit_is_moved_and_why_says_so(lab: &Arc<Lab>) {
    let kubelet = lab.add_hot_node("act");
    let other_writer = Arc::clone(lab);
    kubelet.before_summary(BEFORE_TAINT, move || {
        other_writer
            .cluster
            .must("taint node act theirs=a:PreferNoSchedule");
    });
    let answer = lab.relieve("act --yes --wait=0s -o json").json();
    assert_eq!(answer["result"], "not-awaited", "{answer}");
    assert_eq!(lab.taints("act"), "theirs evictcast/pressure");
    assert_eq!(lab.evicted("act"), ["leak-act"]);

    // No kubelet ends the pod, so the node does not recover, and a second run takes no other pod.
    let again = lab.relieve("act --yes --wait=1s");
    assert_eq!(again.code, 1, "{again:?}");
    assert_eq!(lab.evicted("act"), ["leak-act"]);

    lab.cluster
        .must("delete pod leak-act -n shop --force --grace-period=0");
    let death = &lab.run("why shop/leak-act -o json").json()["deaths"][0];
    assert_eq!(death["evictor"], "evictcast", "{death}");
    assert_eq!(death["culprit"]["name"], "leak-act");
    let reason = death["explanation"][0].as_str().unwrap();
    assert!(
        reason.contains("Deployment shop/leak had grown by"),
        "{reason}"
    );

    assert_eq!(lab.run("relieve act --undo").code, 0);
    assert_eq!(lab.taints("act"), "theirs");
    assert!(
        lab.run("relieve act --undo")
            .stdout
            .contains("Nothing was changed")
    );
}

fn a_node_that_recovers_loses_its_taint_if_no_controller_would_remove_it(lab: &Arc<Lab>) {
    let kubelet = lab.add_hot_node("heal");
    let cluster = Arc::clone(lab);
    let healed = Arc::clone(&kubelet);
    kubelet.before_summary(BEFORE_EVICTION + 1, move || {
        cluster
            .cluster
            .must("delete pod leak-heal -n shop --force --grace-period=0");
        cluster.add_pod("leak-new", "cool", json!({}));
        healed.has_recovered.store(true, SeqCst);
    });
    let outcome = lab.relieve("heal --yes");
    assert_eq!(outcome.code, 0, "{outcome:?}");
    assert!(
        outcome.stdout.contains("heal has recovered."),
        "{outcome:?}"
    );
    assert_eq!(lab.taints("heal"), "");
}

fn a_refusal_leads_to_the_victims(lab: &Arc<Lab>) {
    lab.add_hot_node("deny");
    lab.add_budget("leak", "leak", 1);
    // The plan reads what is allowed. The server also sees that this status is out of date.
    let stale = r#"patch pdb leak -n shop --type=merge -p {"spec":{"minAvailable":2}}"#;
    lab.cluster.must(stale);
    let answer = lab.relieve("deny --yes --wait=0s -o json").json();
    let steps = answer["steps"].as_array().unwrap().iter();
    let results: Vec<_> = steps.map(|step| &step["result"]).collect();
    assert_eq!(results, ["done", "refused", "done", "done"], "{answer}");
    assert_eq!(lab.evicted("deny"), ["ledger-deny", "thumbs-deny"]);

    // The budget of ledger is spent now, and thumbs gets two.
    lab.add_hot_node("stuck");
    lab.add_budget("thumbs-a", "thumbs", 1);
    lab.add_budget("thumbs-b", "thumbs", 1);
    lab.cluster
        .must("annotate pod leak-stuck -n shop karpenter.sh/do-not-disrupt=true");
    let outcome = lab.relieve("stuck --yes");
    assert_eq!(outcome.code, 1, "{outcome:?}");
    assert_eq!(
        outcome.stdout.matches("cannot be moved").count(),
        3,
        "{outcome:?}"
    );
    assert_eq!(lab.taints("stuck"), "");
    lab.cluster.must("delete pdb --all -n shop");
}

fn a_pod_that_has_taken_the_culprits_name_is_spared(lab: &Arc<Lab>) {
    let kubelet = lab.add_hot_node("swap");
    let cluster = Arc::clone(lab);
    kubelet.before_summary(BEFORE_EVICTION, move || {
        cluster
            .cluster
            .must("delete pod leak-swap -n shop --force --grace-period=0");
        cluster.add_pod("leak-swap", "swap", json!({}));
    });
    let outcome = lab.relieve("swap --yes --wait=0s");
    assert_eq!(outcome.code, 1, "{outcome:?}");
    assert!(
        outcome.stdout.contains("had gone or been replaced"),
        "{outcome:?}"
    );
    assert!(lab.evicted("swap").is_empty());
    assert_eq!(lab.taints("swap"), "");
}

fn a_shortage_that_ends_before_the_move_costs_no_pod(lab: &Arc<Lab>) {
    let kubelet = lab.add_hot_node("calm");
    let healed = Arc::clone(&kubelet);
    kubelet.before_summary(BEFORE_EVICTION, move || {
        healed.has_recovered.store(true, SeqCst);
    });
    let answer = lab.relieve("calm --yes -o json").json();
    assert_eq!(answer["result"], "not-short", "{answer}");
    assert!(lab.evicted("calm").is_empty());
    assert_eq!(lab.taints("calm"), "");
}

fn a_pod_stays_with_its_local_volume(lab: &Arc<Lab>) {
    let kubelet = lab.add_hot_node("disk");
    let here = json!({"key": "karpenter.sh/nodepool", "operator": "In", "values": ["disk"]});
    let volume = json!({
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    });
    let claim = json!({
        "volumeName": "data",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    });
    for (kind, spec) in [
        ("PersistentVolume", volume),
        ("PersistentVolumeClaim", claim),
    ] {
        let metadata = json!({"namespace": "shop", "name": "data"});
        lab.apply(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}));
    }
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    lab.cluster
        .must("delete pod leak-disk -n shop --force --grace-period=0");
    let uid = lab.add_pod("leak-disk", "disk", json!({"spec": {"volumes": volumes}}));
    kubelet.uids.lock().unwrap()[0].1 = uid;
    let plan = &lab.relieve("disk -o json").json()["plan"];
    let culprit = &plan["left_alone"][0];
    assert_eq!(culprit["name"], "leak-disk", "{plan}");
    assert!(
        culprit["message"]
            .as_str()
            .unwrap()
            .contains("out of its volume's reach")
    );
}
