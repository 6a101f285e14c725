use std::collections::BTreeMap;
use std::time::Duration;

use evictcast_formats::kube::budget::Allowance;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod::Pod;
use evictcast_formats::kube::relief::MoveRole;
use evictcast_formats::page_cause::{GrowingWorkload, PageCause, Source};
use evictcast_signals::{
    Engine, Forecast, Key, Layers, Layout, Observation, Origin, Outcome, PodRules, PodUsage,
    Policy, Reading, Sample, Signal, Version,
};
use evictcast_testkit::kubelet::{MI, patched};
use evictcast_testkit::seeded;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::brakes::{Brake, Caps, Ledger};
use super::obstacle::Obstacle;
use super::plan::{Prospect, ReliefPlan};
use super::scheduler::{ClusterState, Misfit, NoRoom};
use super::shortage::NodeShortage;
use super::timing::Timing;
use super::{NodePod, Situation, plan};
use crate::pods::order::Shortfall;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn owned_by(api_version: &str, kind: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "x", "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

/// A ready pod of a ReplicaSet on the node `hot`. The part of its name before a dash is its app.
fn pod(name: &str, mebibytes: i64, patch: Value) -> NodePod {
    let app = name.split('-').next().unwrap();
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": true});
    let plain = json!({
        "metadata": {
            "namespace": "shop",
            "name": name,
            "uid": name,
            "labels": {"app": app},
            "ownerReferences": [owner],
        },
        "spec": {"nodeName": "hot", "containers": [{"name": "app"}]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    });
    let text = patched(plain, patch).to_string();
    NodePod {
        listed: serde_json::from_str::<Pod>(&text).unwrap().into(),
        scheduling: serde_json::from_str(&text).unwrap(),
        usage: Some(PodUsage {
            memory: mebibytes * MI,
            ..PodUsage::default()
        }),
        allowance: Allowance::NoBudget,
        volume_nodes: Ok(Vec::new()),
    }
}

fn with_budget(left: i64, pod: NodePod) -> NodePod {
    let budget = pod.listed.workload().name;
    NodePod {
        allowance: Allowance::Counted { budget, left },
        ..pod
    }
}

fn priority(priority: i64) -> Value {
    json!({"spec": {"priority": priority}})
}

fn node(name: &str, patch: Value) -> Value {
    let plain = json!({
        "metadata": {"name": name, "labels": {"host": name, "zone": "a"}},
        "status": {
            "allocatable": {"cpu": "2", "memory": "8Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    });
    patched(plain, patch)
}

/// The node `hot` has a threshold of 500Mi, and loses 100Mi a minute.
struct Incident {
    pods: Vec<NodePod>,
    elsewhere: Vec<NodePod>,
    nodes: Vec<Value>,
    headroom: i64,
    source: Source,
}

impl Incident {
    /// The first pod is the culprit.
    fn of(pods: impl IntoIterator<Item = NodePod>) -> Self {
        let pods: Vec<_> = pods.into_iter().collect();
        let culprit = GrowingWorkload {
            pod: pods[0].listed.id(),
            pod_growth: 1000 * MI,
            owner: pods[0].listed.owner.clone(),
            growth: 1000 * MI,
            evicted_first: None,
        };
        Self {
            pods,
            elsewhere: Vec::new(),
            nodes: vec![node("hot", json!({})), node("cool", json!({}))],
            headroom: 600,
            source: Source::Workload(culprit),
        }
    }

    fn plan(&self) -> ReliefPlan {
        let mut layers = Layers::new(Version::NEWEST);
        let threshold = ("memory.available".to_owned(), "500Mi".to_owned());
        layers.map(Key::EvictionHard, vec![threshold], &Origin::Configz);
        let policy = Policy::merge(&layers);
        let mut sample = Sample::default();
        let seen = Observation {
            available: (500 + self.headroom) * MI,
            capacity: 8192 * MI,
        };
        sample.set(Signal::Memory, Reading::Known(seen));
        let assessment = Engine::new(&policy, None).pass(Duration::ZERO, &sample);
        let left = Duration::from_secs(self.headroom.max(0).unsigned_abs() * 60 / 100);
        let shortage = NodeShortage {
            signal: Signal::Memory,
            outcome: Outcome::Eviction,
            time_left: Forecast::new(left, left, left),
            headroom: self.headroom * MI,
            capacity: seen.capacity,
            rate: (100 * MI) as f64 / 60.0,
            shortfall: Shortfall::of(Signal::Memory, &sample, &assessment),
            is_paging: true,
            cause: Some(PageCause {
                fall: 1000 * MI,
                seconds: 600,
                source: self.source.clone(),
                latest: None,
            }),
            watched_for: None,
        };
        let read = |node: &Value| NodeObject::deserialize(node).unwrap().for_scheduling(NOW);
        let all_pods = self.pods.iter().chain(&self.elsewhere);
        let cluster = ClusterState {
            nodes: self.nodes.iter().map(read).collect(),
            pods: all_pods.map(|pod| pod.scheduling.clone()).collect(),
        };
        let situation = Situation {
            node: "hot",
            now: NOW,
            rules: PodRules::new(&policy, Layout::Single),
            pods: &self.pods,
            cluster: &cluster,
            refused: &BTreeMap::new(),
        };
        plan(situation, &[shortage]).unwrap()
    }
}

fn moved(plan: &ReliefPlan) -> Vec<&str> {
    plan.moves.iter().map(|it| it.pod.name.as_str()).collect()
}

/// A culprit, and two pods that the kubelet would evict before it.
fn leak_beside_victims(culprit: NodePod) -> Incident {
    let thumbs = pod("thumbs", 1000, priority(-20));
    let ledger = pod("ledger", 2000, priority(-10));
    Incident::of([culprit, ledger, thumbs, pod("api", 500, priority(100))])
}

#[test]
fn the_culprit_alone_is_moved_if_it_can_be() {
    let plan = leak_beside_victims(pod("leak", 1400, json!({}))).plan();
    assert_eq!(moved(&plan), ["leak"]);
    assert_eq!(plan.moves[0].frees, 1400 * MI);
    assert_eq!(plan.prospect, Prospect::Relieves);
    let victims: Vec<_> = plan.victims.iter().map(|it| &it.pod.name).collect();
    assert_eq!(victims, ["thumbs", "ledger"]);
}

#[test]
fn the_victims_of_a_protected_culprit_are_moved_in_the_kubelets_order() {
    let opted_out = json!({"metadata": {"annotations": {"evictcast/do-not-move": "true"}}});
    let slow = json!({"spec": {"terminationGracePeriodSeconds": 600}});
    for culprit in [
        with_budget(0, pod("leak", 1400, json!({}))),
        pod("leak", 1400, opted_out),
        pod("leak", 1400, owned_by("batch/v1", "Job")),
        pod("leak", 1400, slow),
    ] {
        let plan = leak_beside_victims(culprit).plan();
        assert_eq!(moved(&plan), ["thumbs", "ledger"]);
        assert_eq!(plan.prospect, Prospect::BuysTime(Duration::from_mins(36)));
    }
}

#[test]
fn no_more_victims_are_moved_than_half_an_hour_takes() {
    let mut incident = leak_beside_victims(with_budget(0, pod("leak", 1400, json!({}))));
    incident.pods[2] = pod("thumbs", 2500, priority(-20));
    assert_eq!(moved(&incident.plan()), ["thumbs"]);
}

#[test]
fn nothing_is_moved_where_that_would_not_help() {
    let daemon = leak_beside_victims(pod("logs", 1400, owned_by("apps/v1", "DaemonSet")));
    let bare = json!({"metadata": {"ownerReferences": []}, "spec": {"priority": 2_000_000_000}});
    let critical = leak_beside_victims(pod("dns", 1400, bare));
    let mut outside = leak_beside_victims(pod("cart", 1400, json!({})));
    outside.source = Source::OutsidePods { growth: 1000 * MI };
    let mut small = Incident::of([pod("cart", 100, json!({}))]);
    small.source = Source::Unknown;
    small.headroom = -200;
    let limits =
        json!({"containers": [{"name": "app", "resources": {"limits": {"memory": "1500Mi"}}}]});
    let limited = leak_beside_victims(pod("leak", 1400, json!({"spec": limits})));
    let deadline = json!({"deletionTimestamp": NOW + SignedDuration::from_secs(20)});
    let stopping = leak_beside_victims(pod("leak", 1400, json!({"metadata": deadline})));
    let mut gone = leak_beside_victims(pod("leak", 1400, json!({})));
    gone.pods.remove(0);
    for (incident, prospect) in [
        (daemon, Prospect::DaemonGrows),
        (critical, Prospect::DaemonGrows),
        (outside, Prospect::OutsidePods),
        (small, Prospect::PodsHoldTooLittle(100 * MI)),
        (limited, Prospect::MeetsOwnLimit),
        (stopping, Prospect::AlreadyUnderWay),
        (gone, Prospect::CulpritGone),
    ] {
        let plan = incident.plan();
        assert!(plan.moves.is_empty(), "{plan:?}");
        assert_eq!(plan.prospect, prospect);
    }
}

#[test]
fn a_pod_that_may_take_an_hour_to_stop_frees_nothing_in_time() {
    let deadline = json!({"deletionTimestamp": NOW + SignedDuration::from_hours(1)});
    let plan = leak_beside_victims(pod("leak", 4000, json!({"metadata": deadline}))).plan();
    assert_eq!(moved(&plan), ["thumbs", "ledger"]);
}

#[test]
fn a_victim_that_gains_next_to_nothing_goes_last_and_one_that_could_come_back_stays() {
    let mut incident = leak_beside_victims(with_budget(0, pod("leak", 1400, json!({}))));
    let tolerant = json!({"spec": {"priority": -30, "tolerations": [{"operator": "Exists"}]}});
    incident.pods[1] = pod("tiny", 10, priority(-40));
    incident.pods.push(pod("tolerant", 900, tolerant));
    assert_eq!(moved(&incident.plan()), ["thumbs", "tiny"]);
}

#[test]
fn what_the_moved_pod_does_not_explain_is_taken_to_go_on() {
    let replicas = |allowed| {
        let replica = |name| with_budget(allowed, pod(name, 500, json!({})));
        let mut incident = leak_beside_victims(replica("leak-a"));
        incident.pods.push(replica("leak-b"));
        if let Source::Workload(culprit) = &mut incident.source {
            culprit.pod_growth /= 2;
        }
        incident.plan()
    };
    assert_eq!(moved(&replicas(2)), ["leak-a", "leak-b"]);
    assert_eq!(moved(&replicas(1)), ["leak-a", "thumbs"]);

    // Its limit will stop this pod, but not the other half of the fall.
    let resources = json!({"limits": {"memory": "600Mi"}});
    let spec = json!({"containers": [{"name": "app", "resources": resources}]});
    let mut capped = leak_beside_victims(pod("leak", 550, json!({"spec": spec})));
    if let Source::Workload(culprit) = &mut capped.source {
        culprit.pod_growth /= 2;
        culprit.growth /= 2;
    }
    let plan = capped.plan();
    assert_eq!(plan.prospect, Prospect::BuysTime(Duration::from_mins(23)));
}

#[test]
fn a_stateful_sets_pod_stays_while_an_earlier_one_is_not_ready() {
    let of_set = || owned_by("apps/v1", "StatefulSet");
    let mut incident = Incident::of([pod("db-1", 1400, of_set())]);
    let down = json!({"spec": {"nodeName": "cool"}, "status": {"conditions": []}});
    incident
        .elsewhere
        .push(pod("db-0", 10, patched(of_set(), down)));
    let awaited = Obstacle::WaitsFor(PodId::new("shop", "db-0"));
    assert_eq!(incident.plan().left_alone[0].obstacle, awaited);
}

#[test]
fn with_no_culprit_only_what_the_kubelet_must_reclaim_is_moved() {
    let mut incident = leak_beside_victims(pod("cart", 1400, json!({})));
    incident.source = Source::Unknown;
    assert_eq!(moved(&incident.plan()), ["thumbs"]);
}

/// Why the culprit cannot go to the node `cool`, if it cannot.
fn misfit(spec: Value, cool: Value, neighbour: Value) -> Option<Misfit> {
    let mut incident = Incident::of([pod("leak-1", 1400, json!({"spec": spec}))]);
    incident.nodes[1] = node("cool", cool);
    let on_cool = patched(json!({"spec": {"nodeName": "cool"}}), neighbour);
    incident.elsewhere.push(pod("leak-2", 100, on_cool));
    match incident.plan().left_alone.pop()?.obstacle {
        Obstacle::NoRoom(NoRoom(counts)) => counts.into_keys().next(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_replacement_must_pass_each_of_the_schedulers_filters() {
    let none = || json!({});
    let requests =
        |all: Value| json!({"containers": [{"name": "a", "resources": {"requests": all}}]});
    let required = |kind: &str, rule: Value| {
        let rules = json!({"requiredDuringSchedulingIgnoredDuringExecution": rule});
        json!({"affinity": {kind: rules}})
    };
    let near = |app: &str, key: &str| {
        let selector = json!({"matchLabels": {"app": app}});
        json!([{"labelSelector": selector, "topologyKey": key}])
    };
    let spread = |policy: &str| {
        json!({"topologySpreadConstraints": [{
            "maxSkew": 1,
            "topologyKey": "host",
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": "leak"}},
            "nodeTaintsPolicy": policy,
        }]})
    };
    let gpu =
        || json!({"spec": {"taints": [{"key": "gpu", "value": "a", "effect": "NoSchedule"}]}});
    let port = || json!({"containers": [{"name": "a", "ports": [{"hostPort": 80}]}]});
    let in_zone_b = json!({"key": "zone", "operator": "In", "values": ["b"]});
    let in_zone_b = json!({"nodeSelectorTerms": [{"matchExpressions": [in_zone_b]}]});
    let paging = json!({"status": {"conditions": [
        {"type": "Ready", "status": "True"},
        {"type": "EvictionImminent", "status": "True", "lastHeartbeatTime": NOW},
    ]}});
    let lacks = |name: &str| Some(Misfit::Lacks(name.to_owned()));
    let busy = || json!({"spec": requests(json!({"cpu": "1500m"}))});

    let cases = [
        (none(), none(), none(), None),
        (none(), paging, none(), Some(Misfit::Unsound)),
        (
            none(),
            json!({"spec": {"unschedulable": true}}),
            none(),
            Some(Misfit::Taint),
        ),
        (
            json!({"tolerations": [{"key": "gpu", "value": "b"}]}),
            gpu(),
            none(),
            Some(Misfit::Taint),
        ),
        (
            json!({"tolerations": [{"key": "gpu", "value": "a"}]}),
            gpu(),
            none(),
            None,
        ),
        (
            json!({"nodeSelector": {"host": "hot"}}),
            none(),
            none(),
            Some(Misfit::NodeAffinity),
        ),
        (
            required("nodeAffinity", in_zone_b),
            none(),
            none(),
            Some(Misfit::NodeAffinity),
        ),
        (requests(json!({"cpu": "500m"})), none(), busy(), None),
        (
            requests(json!({"cpu": "501m"})),
            none(),
            busy(),
            lacks("cpu"),
        ),
        (
            requests(json!({"nvidia.com/gpu": "1"})),
            none(),
            none(),
            lacks("nvidia.com/gpu"),
        ),
        (
            none(),
            json!({"status": {"allocatable": {"pods": "1"}}}),
            none(),
            lacks("pods"),
        ),
        (
            port(),
            none(),
            json!({"spec": port()}),
            Some(Misfit::HostPort),
        ),
        (
            required("podAffinity", near("db", "zone")),
            none(),
            none(),
            Some(Misfit::PodAffinity),
        ),
        (
            required("podAffinity", near("leak", "host")),
            none(),
            none(),
            None,
        ),
        (
            required("podAntiAffinity", near("leak", "host")),
            none(),
            none(),
            Some(Misfit::AntiAffinity),
        ),
        (
            none(),
            none(),
            json!({"spec": required("podAntiAffinity", near("leak", "zone"))}),
            Some(Misfit::AntiAffinity),
        ),
        (spread("Ignore"), none(), none(), Some(Misfit::Spread)),
        (spread("Honor"), none(), none(), None),
    ];
    for (index, (spec, cool, neighbour, expected)) in cases.into_iter().enumerate() {
        assert_eq!(misfit(spec, cool, neighbour), expected, "case {index}");
    }
}

#[test]
fn two_moves_do_not_count_on_the_same_room() {
    let large = |rank: i64| {
        let resources = json!({"requests": {"cpu": "1500m"}});
        json!({"spec": {"priority": rank, "containers": [{"name": "a", "resources": resources}]}})
    };
    let culprit = with_budget(0, pod("leak", 1400, json!({})));
    let victims = [pod("one", 100, large(-2)), pod("two", 100, large(-1))];
    let plan = Incident::of([culprit].into_iter().chain(victims)).plan();
    assert_eq!(moved(&plan), ["one"]);
}

/// Each makes a pod one that must never be moved.
fn protections() -> Vec<Value> {
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    let mere_owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "x"});
    let fields = json!({"f:spec": {"f:containers": {}, "f:nodeName": {}}});
    vec![
        json!({"metadata": {"ownerReferences": []}}),
        json!({"metadata": {"ownerReferences": [mere_owner]}}),
        json!({"metadata": {"managedFields": [{"fieldsV1": fields}]}}),
        owned_by("apps/v1", "DaemonSet"),
        owned_by("batch/v1", "Job"),
        owned_by("argoproj.io/v1alpha1", "Workflow"),
        owned_by("example.com/v1", "StatefulSet"),
        priority(2_000_000_000),
        annotated("kubernetes.io/config.mirror", "hash"),
        annotated("evictcast/do-not-move", "true"),
        annotated("karpenter.sh/do-not-disrupt", "true"),
        annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
        annotated("descheduler.alpha.kubernetes.io/prefer-no-eviction", "true"),
        json!({"spec": {"nodeSelector": {"host": "hot"}}}),
        json!({"spec": {"terminationGracePeriodSeconds": 3600}}),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_plan_moves_a_protected_pod_or_passes_a_budget_and_each_accounts_for_every_pod(
        drawn in prop::collection::vec((0..30_usize, 0..3_usize, 1..3000_i64, -2..3_i64), 1..12),
        budgets in prop::array::uniform3(0..3_i64),
        headroom in -400..3000_i64,
        has_culprit: bool,
    ) {
        let protections = protections();
        let mut protected = Vec::new();
        let mut pods = Vec::new();
        for (index, &(kind, app, usage, rank)) in drawn.iter().enumerate() {
            let name = format!("app{app}-{index}");
            let protection = protections.get(kind).cloned();
            if protection.is_some() {
                protected.push(name.clone());
            }
            let patch = patched(priority(rank), protection.unwrap_or(json!({})));
            pods.push(with_budget(budgets[app], pod(&name, usage, patch)));
        }
        let mut incident = Incident { headroom, ..Incident::of(pods) };
        if !has_culprit {
            incident.source = Source::Unknown;
        }
        let plan = incident.plan();

        for name in moved(&plan) {
            prop_assert!(!protected.iter().any(|it| it == name), "{name}");
        }
        for (app, allowed) in budgets.into_iter().enumerate() {
            let of_app = plan.moves.iter().filter(|it| it.workload.name == format!("app{app}"));
            prop_assert!(i64::try_from(of_app.count()).unwrap() <= allowed);
        }
        for planned in plan.moves.iter().filter(|it| it.role == MoveRole::Victim) {
            prop_assert!(plan.victims.iter().any(|victim| victim.pod == planned.pod));
        }
        let left = plan.left_alone.iter().map(|it| &it.pod);
        let mut told: Vec<_> = plan.moves.iter().map(|it| &it.pod).chain(left).cloned().collect();
        let mut all: Vec<PodId> = incident.pods.iter().map(|pod| pod.listed.id()).collect();
        told.sort();
        all.sort();
        prop_assert_eq!(told, all);
        if has_culprit && protected.iter().all(|name| !name.ends_with("-0")) {
            let is_allowed = budgets[drawn[0].1] > 0;
            prop_assert_eq!(moved(&plan).first().is_some_and(|it| it.ends_with("-0")), is_allowed);
        }
    }
}

#[test]
fn the_brakes_come_on_for_a_node_a_workload_and_the_cluster() {
    let mut ledger = Ledger::default();
    let mut attempt = |minute: i64, app: &str| {
        let now = NOW + SignedDuration::from_mins(minute);
        let name = format!("{app}-{}", ledger.of_last_day(NOW).count());
        let incident = leak_beside_victims(pod(&name, 1400, json!({})));
        let mut plan = incident.plan();
        if app.starts_with("far") {
            plan.node = app.to_owned();
        }
        let next = ledger.next_move(&Caps::DEFAULT, &plan, &incident.pods, now);
        next.unwrap().map(|next| ledger.add(&plan.node, next, now))
    };
    let leak = pod("leak", 0, json!({})).listed.workload();
    assert_eq!(attempt(0, "leak"), Ok(()));
    assert_eq!(attempt(0, "other"), Err(Brake::OneAtATime));
    assert_eq!(attempt(1, "leak"), Ok(()));
    assert_eq!(attempt(2, "leak"), Err(Brake::WorkloadCap(leak.clone())));
    assert_eq!(attempt(61, "leak"), Ok(()));
    assert_eq!(attempt(600, "leak"), Err(Brake::KeepsReturning(leak)));
    for number in 0..4 {
        assert_eq!(attempt(700 + number, &format!("app{number}")), Ok(()));
    }
    assert_eq!(attempt(705, "other"), Err(Brake::NodeCap));
    for number in 0..6 {
        assert_eq!(attempt(710, &format!("far{number}")), Ok(()));
    }
    assert_eq!(attempt(720, "other"), Err(Brake::ClusterCap));
    assert_eq!(attempt(24 * 60, "leak"), Ok(()));

    let waves = [(2, 3), (3, 3), (9, 1000), (10, 1000)];
    let waves = waves.map(|(short, all)| Caps::DEFAULT.is_wave(short, all));
    assert_eq!(waves, [false, true, false, true]);
}

#[test]
fn the_controller_waits_until_the_eviction_is_near_and_the_fall_still_goes_on() {
    let mut timing = Timing::default();
    let mut is_due = |minute: i64, headroom: i64| {
        let now = NOW + SignedDuration::from_mins(minute);
        let mut incident = leak_beside_victims(pod("leak", 1400, json!({})));
        incident.headroom = headroom;
        let plan = incident.plan();
        timing.note(std::slice::from_ref(&plan.shortage), now);
        timing.is_due(&plan, now)
    };
    assert!(!is_due(0, 440));
    assert!(is_due(1, 340));
    assert!(!is_due(2, 335));
    assert!(is_due(3, 235));
}
