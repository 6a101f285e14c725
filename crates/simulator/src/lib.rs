//! The simulator: plays a scenario on a model node, through the same engine as the agent.

mod discovered;

pub mod export;
pub mod library;
mod model;
pub mod scenario;

use evictcast_formats::base::number::signed;
use evictcast_formats::base::text::{bytes, count, list};
use evictcast_node::model::run::{Run, settings};
use evictcast_signals::Resource;
use model::Model;
pub use model::Step;
use scenario::Scenario;

/// Plays a scenario to its end. `watch` sees every step.
pub fn play(scenario: &Scenario, mut watch: impl FnMut(&Step)) -> Run {
    let mut run = Run::new(&scenario.name, &scenario.story, scenario.duration);
    run.has_pods = true;
    run.notes.clone_from(&scenario.notes);
    run.setup = setup(scenario);
    run.summary.allocatable_memory = scenario.allocatable(Resource::Memory).allocatable;
    let mut model = Model::new(scenario);
    let mut expectations = scenario.expectations.clone();
    while let Some(step) = model.step() {
        watch(&step);
        run.observe(step.at, step.sample, step.assessment);
        for event in step.events {
            for expectation in &mut expectations {
                expectation.observe(&event);
            }
            run.record(event);
        }
    }
    run.summary.next_victim = model.next_victim();
    run.summary.failed_pods = signed(model.failed_pods());
    run.summary.terminating_pods = model.stuck_pods();
    run.expectations = expectations
        .iter()
        .map(|expectation| expectation.result(&run))
        .collect();
    run
}

/// The node and the settings, as named facts for a report's heading.
fn setup(scenario: &Scenario) -> Vec<(String, String)> {
    let node = &scenario.node;
    let policy = &scenario.policy;
    let pods = scenario
        .workloads
        .iter()
        .map(|workload| workload.replicas as usize)
        .sum();
    let disk = |(index, disk): (usize, &scenario::node::Disk)| {
        let places = [
            ("root-dir", node.places.root_dir),
            ("images", node.places.images),
            ("layers", node.places.layers),
            ("logs", node.places.logs),
        ];
        let held = list(
            places
                .iter()
                .filter(|(_, place)| *place == index)
                .map(|(name, _)| name),
        );
        let held = if held.is_empty() { "unused" } else { &held };
        format!("{} {} ({held})", disk.mount.display(), bytes(disk.size))
    };
    let version = policy.version();
    let memory = bytes(node.memory);
    let pods = count(pods, "pod");
    let disks: Vec<_> = node.disks.iter().enumerate().map(disk).collect();
    let mut setup = vec![
        (
            "node".to_owned(),
            format!("kubelet {version}, {memory} of memory, {pods}"),
        ),
        ("disks".to_owned(), disks.join("; ")),
    ];
    setup.extend(settings(policy));
    setup
}
