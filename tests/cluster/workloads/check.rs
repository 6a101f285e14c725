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

fn in_pod_of(workload: &str, key: &str, value: Value) -> Value {
    with(
        applied(workload),
        &format!("spec.template.spec.{key}"),
        value,
    )
}

/// The changes whose harm is not in the field that they touch.
fn sees_indirect_harm(shop: &Shop) {
    let small_disk = json!({"limits": {"ephemeral-storage": "100Mi"}});
    let setup = json!([{"name": "setup", "image": "setup", "resources": small_disk}]);
    let renamed = [
        container("server", "64Mi", Some("64Mi")),
        container("proxy", "8Mi", None),
    ];
    let volume = |name, empty_dir: Value| json!([{"name": name, "emptyDir": empty_dir}]);
    let in_memory = json!({"medium": "Memory", "sizeLimit": "5Gi"});
    let second_daemon = with(daemon(Some("400Mi")), "metadata.name", "traces");
    let daemons = [daemon(Some("400Mi")), second_daemon];
    for (change, code, said) in [
        (
            in_pod_of("cache", "initContainers", setup),
            1,
            "limit of the whole pod would be 100Mi",
        ),
        (
            in_pod_of("api", "containers", json!(renamed)),
            3,
            "Rename one container at a time",
        ),
        (
            in_pod_of("api", "priorityClassName", json!("low")),
            3,
            "priorityClassName none → low",
        ),
        (
            in_pod_of(
                "cache",
                "volumes",
                volume("files", json!({"sizeLimit": "1Gi"})),
            ),
            1,
            "emptyDir files would be 1Gi",
        ),
        (
            in_pod_of("cache", "volumes", volume("data", in_memory)),
            1,
            "first to be evicted",
        ),
        (api("100Gi", "100Gi"), 1, "stay Pending"),
        (api("1024m", "1024m"), 1, "1Gi → 2 bytes"),
        (daemon(Some("400Mi")), 0, "It is new"),
        (
            json!({"apiVersion": "v1", "kind": "List", "items": daemons}),
            1,
            "all these DaemonSets take 800Mi",
        ),
    ] {
        shop.write("change.yaml", &change);
        let outcome = shop.run("workloads -f change.yaml");
        assert!(
            outcome.code == code && outcome.stdout.contains(said),
            "{said}: {outcome:?}"
        );
    }

    shop.write(
        "change.yaml",
        with(api("64Mi", "2Gi"), "metadata.namespace", "default"),
    );
    let elsewhere = shop.run("workloads -n shop -f change.yaml");
    assert!(
        elsewhere.code == 2 && elsewhere.stderr.contains("-n names shop"),
        "{elsewhere:?}"
    );
}

#[test]
fn a_change_fails_if_it_is_dangerous_and_never_passes_unchecked() {
    let Some(shop) = Shop::start() else { return };
    sees_indirect_harm(&shop);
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
            "first to be evicted on 2 of 2 nodes. Now it is on 0",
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
