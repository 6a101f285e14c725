//! The controller in the simulator.

use evictcast_testkit::run::evictcast;
use evictcast_testkit::tree::Tree;

const NODE: &str = "\
duration: 40m
node: {memory: 8Gi, system: {memory: 1Gi}}
kubelet: {flags: ['--eviction-hard=memory.available<500Mi']}
";

/// The scenario's own expectations are the test.
fn holds(rest: &str) {
    let home = Tree::new().file("/case.yaml", format!("{NODE}{rest}"));
    let path = home.at("/case.yaml");
    let outcome = evictcast(&["simulate", "--relieve", path.to_str().unwrap()]);
    assert_eq!(outcome.code, 0, "{}{}", outcome.stdout, outcome.stderr);
}

#[test]
fn a_pod_that_has_warmed_up_is_not_moved_for_the_growth_of_another() {
    holds(
        "\
pods:
  - {name: db, controller: statefulset, priority: 1000, use: {memory: {0s: 1Gi, 10m: 1Gi, 14m: \
         3Gi}}}
  - {name: hog, controller: deployment, use: {memory: {0s: 100Mi, 15m: 100Mi, 20m: 5Gi}}}
expect: [{event: moved, pod: hog}, {event: moved, count: 1}, {never: evicted}]
",
    );
}

#[test]
fn with_no_other_node_or_an_opt_out_it_says_why_it_moves_nothing() {
    let leak = "controller: deployment, use: {memory: {grows: {by: 300Mi, every: 1m}}}";
    let expect = "expect: [{event: relief}, {never: moved}, {event: evicted}]";
    holds(&format!(
        "cluster: {{other-nodes: 0}}\npods: [{{name: a, {leak}}}]\n{expect}"
    ));
    holds(&format!(
        "pods: [{{name: a, do-not-move: true, {leak}}}]\n{expect}"
    ));
}

#[test]
fn the_built_in_scenario_evicts_without_the_controller() {
    let both = evictcast(&["simulate", "relief", "--compare", "--relieve", "-ojson"]).json();
    assert!(both["baseline"]["summary"]["first_eviction"].is_i64());
    assert!(both["summary"]["first_eviction"].is_null());
}
