//! `workloads -f`.

use evictcast_testkit::api_server::with;
use serde_json::{Value, json};

use super::{Shop, applied, container, manifest};

const CONTAINERS: &str = "spec.template.spec.containers";

fn api(request: &str, limit: &str) -> Value {
    with(
        applied("api"),
        CONTAINERS,
        json!([container("app", request, Some(limit))]),
    )
}

fn daemon(limit: Option<&str>) -> Value {
    manifest(
        "DaemonSet",
        "logs",
        &json!({"containers": [container("app", "50Mi", limit)]}),
    )
}

fn with_scratch(size: &str) -> Value {
    let volume = json!({"name": "scratch", "emptyDir": {"sizeLimit": size}});
    with(
        applied("api"),
        "spec.template.spec.volumes",
        json!([volume]),
    )
}

fn on_large_disks(workload: Value) -> Value {
    with(
        workload,
        "spec.template.spec.nodeSelector",
        json!({"disk": "90Gi"}),
    )
}

#[test]
fn a_change_fails_if_it_is_dangerous_and_never_passes_unchecked() {
    let Some(shop) = Shop::start() else { return };
    let admin = shop.cluster.admin();
    let developer = &shop.developer;
    let renamed = json!([container("server", "512Mi", Some("800Mi"))]);
    for (user, change, code, said) in [
        (
            developer,
            applied("cart"),
            0,
            "nothing that bears on eviction changes",
        ),
        (
            developer,
            api("950Mi", "1536Mi"),
            0,
            "memory request 1Gi → 950Mi",
        ),
        (
            developer,
            api("64Mi", "2Gi"),
            1,
            "first to be evicted on 2 of 2 nodes, against 0 now",
        ),
        (
            developer,
            api("512Mi", "800Mi"),
            1,
            "would be 800Mi, and it has needed 900Mi",
        ),
        (
            developer,
            with(applied("api"), CONTAINERS, renamed),
            1,
            "it has needed 900Mi",
        ),
        (developer, api("3Gi", "2Gi"), 1, "under its request"),
        (
            developer,
            daemon(Some("1Gi")),
            1,
            "pushed 1 of 2 nodes over a threshold: web-2",
        ),
        (
            developer,
            daemon(Some("200Mi")),
            0,
            "default thresholds were assumed",
        ),
        (developer, daemon(None), 3, "no history and no memory limit"),
        (
            developer,
            on_large_disks(daemon(Some("1Gi"))),
            3,
            "the right to list nodes",
        ),
        (&admin, on_large_disks(daemon(Some("1Gi"))), 0, "It is new"),
        (
            &admin,
            with_scratch("40Gi"),
            1,
            "more than the disk on 1 of 2 nodes",
        ),
        (
            &admin,
            on_large_disks(with_scratch("40Gi")),
            0,
            "no danger was found",
        ),
    ] {
        shop.write("change.yaml", &change);
        let outcome = shop.run_as(user, "workloads -f change.yaml");
        assert!(
            outcome.code == code && outcome.stdout.contains(said),
            "{said}: {outcome:?}"
        );
    }

    shop.write("change.yaml", api("512Mi", "800Mi"));
    let blind = shop.run("workloads -f change.yaml --prometheus=none --markdown=comment.md");
    assert_eq!(blind.code, 3, "{blind:?}");
    let comment = || std::fs::read_to_string(shop.cluster.home.at("/comment.md")).unwrap();
    assert!(
        comment().contains("UNKNOWN: the change to 1 of 1 workload"),
        "{}",
        comment()
    );

    shop.write("change.yaml", "");
    assert_eq!(
        shop.run("workloads -f change.yaml --markdown=comment.md")
            .code,
        2
    );
    assert!(comment().contains("there is no result"), "{}", comment());
}
