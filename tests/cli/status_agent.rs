//! `status --agent-url`.

use evictcast_testkit::kubelet::{kubelet, patched};
use evictcast_testkit::tree::Tree;
use serde_json::json;

#[test]
fn the_forecast_comes_from_an_agent_with_the_same_thresholds() {
    let tree = Tree::with_kubelet("evictionHard: {memory.available: 100Mi}");
    let agent = tree.agent(&[]);
    let real = format!("--agent-url=http://{}", agent.address);
    let mut status = tree.json(&["status", &real]);
    assert_eq!(status["signals"]["memory.available"]["imminent"], false);
    assert!(
        tree.run(&["status", &real])
            .stdout
            .ends_with("The agent sees no steady fall.\n")
    );
    assert_eq!(tree.run(&["status", &format!("{real}/metrics")]).code, 0);
    let astray = tree.run(&["status", &format!("{real}/nodes/a")]);
    assert!(
        astray.code == 3
            && astray
                .stderr
                .contains("/nodes/a/api/v1/status gave 404, so no agent"),
        "{astray:?}"
    );
    let other = tree.run(&["status", &real, "--eviction-hard=memory.available<1Gi"]);
    assert!(
        other.code == 3
            && other
                .stderr
                .contains("thresholds on memory.available are not"),
        "{other:?}"
    );

    let forecast =
        json!({"expected_seconds": 840.0, "earliest_seconds": 540.0, "latest_seconds": 1500.0});
    status["signals"]["memory.available"]["thresholds"][0]["crossing"] = forecast.clone();
    let status = patched(
        status,
        json!({"signals": {"memory.available": {"forecast": forecast, "imminent": true}}}),
    );
    let url = kubelet(None, move |_| (200, status.to_string())).replace("kubelet-url", "agent-url");
    let text = tree.run(&["status", &url]).stdout;
    assert!(
        text.starts_with("IMMINENT")
            && text.contains("CROSSES IN")
            && text.contains("14m (9m to 25m)"),
        "{text}"
    );
}
