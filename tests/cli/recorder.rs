//! `agent --record` as a process: killed, locked out, and refused by its disk.

use std::process::Command;
use std::time::Duration;

use evictcast_testkit::run::{Served, binary, eventually, evictcast};
use evictcast_testkit::tree::Tree;

/// With no threshold on a disk, the recording does not depend on how full this machine's is.
const MEMORY_ONLY: &str = "evictionHard: {memory.available: 1Gi}";

fn samples_in(directory: &str) -> Option<u64> {
    let outcome = evictcast(&["replay", directory, "--output=json"]);
    (outcome.code == 0).then(|| outcome.json()["samples"].as_u64().unwrap())
}

fn taken_by(agent: &Served) -> u64 {
    let scrape = agent.get("/metrics").1;
    scrape
        .lines()
        .find_map(|line| line.strip_prefix("evictcast_samples_total ")?.parse().ok())
        .unwrap()
}

#[test]
fn killed_at_any_point_it_leaves_all_that_was_flushed_and_the_next_agent_goes_on() {
    let tree = Tree::with_kubelet(MEMORY_ONLY).memory_available(512 << 20);
    let kill_after = |milliseconds: u64| {
        let directory = tree
            .at(format!("/recording-{milliseconds}"))
            .display()
            .to_string();
        let agent = tree.agent(&["--record", &directory]);
        let flushed = eventually("a flush", || {
            samples_in(&directory).filter(|samples| *samples > 0)
        });
        // These fall before, around and after the second flush.
        std::thread::sleep(Duration::from_millis(milliseconds));
        drop(agent);
        let kept = samples_in(&directory).unwrap();
        assert!(kept >= flushed);

        let next = tree.agent(&["--record", &directory]);
        let taken = taken_by(&next);
        assert_eq!(next.stop().0, Some(0));
        let run = evictcast(&["replay", &directory, "--output=json"]).json();
        assert!(run["samples"].as_u64().unwrap() >= kept + taken, "{run}");
        assert_eq!(
            run["summary"]["pressure"]["MemoryPressure"]["episodes"]
                .as_u64()
                .map(|episodes| episodes > 0),
            Some(true)
        );
        assert!(
            run["events"].to_string().contains("the agent started"),
            "{run}"
        );
    };
    std::thread::scope(|scope| {
        for milliseconds in [0, 2500, 4900, 4960, 5000, 5040] {
            scope.spawn(move || kill_after(milliseconds));
        }
    });
}

#[test]
fn a_directory_is_one_agents_and_a_bad_one_is_refused_at_the_start() {
    let tree = Tree::with_kubelet(MEMORY_ONLY).file("/file", "");
    let directory = tree.at("/recording").display().to_string();
    let _first = tree.agent(&["--record", &directory]);
    for (directory, said) in [
        (directory, "another agent is recording there"),
        (tree.at("/file").display().to_string(), "another directory"),
    ] {
        let outcome = tree.run(&[
            "agent",
            "--web.listen-address=127.0.0.1:0",
            "--record",
            &directory,
        ]);
        assert!(
            outcome.code == 3 && outcome.stderr.contains(said),
            "{outcome:?}"
        );
    }
    assert_eq!(
        tree.run(&["agent", "--record=x", "--record-size=1Ki"]).code,
        2
    );
}

#[test]
fn a_disk_that_takes_nothing_never_stops_the_metrics() {
    let tree = Tree::with_kubelet(MEMORY_ONLY);
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        "ulimit -f 0; exec \"$0\" \"$@\"",
        binary(),
        "agent",
        "--interval=50ms",
        "--host-root",
    ]);
    let agent = Served::start(
        limited
            .arg(tree.path())
            .arg("--record")
            .arg(tree.at("/recording")),
        "listening on",
    );
    agent.wait_for(r#"reader_failures_total{reader="recorder"} 1"#);
    let _tree = tree.memory_available(5 << 30);
    let scrape = agent.wait_for(r#"signal_available_bytes{signal="memory.available"} 5368709120"#);
    assert!(scrape.contains("reader_up{reader=\"recorder\"} 0"));
    let (code, log) = agent.stop();
    assert_eq!(
        (code, log.matches("Cannot record in").count()),
        (Some(0), 1),
        "{log}"
    );
}
