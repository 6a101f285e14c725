//! Finding the kubelet and the runtime on hosts of many shapes.

use evictcast_testkit::tree::{HEADER, Tree, folders, read_json};
use serde_json::json;

#[test]
fn every_miniature_node_gives_its_expected_settings() {
    let cases = folders("nodes");
    assert_eq!(cases.len(), 15);
    for case in cases {
        let tree = Tree::of_node(&case);
        let expected = read_json(case.join("expected.json"));
        let config = tree.json(&["config"]);
        for key in [
            "root_dir",
            "runtime",
            "runtime_root",
            "hard",
            "soft",
            "dedicated_imagefs",
        ] {
            assert_eq!(config[key], expected[key], "{}: {key}", case.display());
        }
    }
}

#[test]
fn with_no_kubelet_the_defaults_apply_and_it_says_so() {
    let outcome = Tree::bare().run(&["status"]);
    assert!(
        outcome.stdout.contains("No kubelet was found on this host"),
        "{outcome:?}"
    );
    let config = Tree::bare().json(&["config"]);
    assert_eq!(config["hard"]["memory.available"], "100Mi");
    assert_eq!(config["filesystems"]["nodefs"]["mount_point"], "/");
}

#[test]
fn a_kubelet_in_a_nested_container_a_pod_or_a_users_hands_is_not_the_nodes() {
    for (file, text) in [
        ("status", "NSpid:\t50\t7\n"),
        ("status", "Uid:\t1000\t1000\n"),
        ("cgroup", "0::/kubepods/x\n"),
    ] {
        let tree = Tree::with_kubelet("")
            .process(50, "kubelet --root-dir=/other")
            .file(format!("/proc/50/{file}"), text);
        assert_eq!(tree.json(&["config"])["kubelet"]["pid"], 100, "{text}");
    }
}

#[test]
fn a_kubelet_in_a_container_resolves_paths_in_its_own_mounts() {
    let of_case =
        "1 0 0:50 / / rw - overlay overlay rw\n2 1 9:1 /k /var/lib/kubelet rw - xfs /dev/sdb1 rw\n";
    let tree = Tree::with_kubelet("")
        .disk(1, "/opt/rke", "xfs")
        .file(
            "/proc/100/root/etc/kubelet.yaml",
            format!("{HEADER}evictionHard: {{pid.available: 5%}}"),
        )
        .file("/proc/100/mountinfo", of_case);
    let config = tree.json(&["config"]);
    assert_eq!(config["hard"], json!({"pid.available": "5%"}));
    assert_eq!(config["filesystems"]["nodefs"]["mount_point"], "/opt/rke");
}

#[test]
fn a_bind_mount_is_the_filesystem_that_it_comes_from() {
    let table = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 8:17 / /data rw - xfs /dev/sdb1 rw\n3 1 \
                 8:17 /k /var/lib/kubelet rw - xfs /dev/sdb1 rw\n";
    let tree = Tree::with_kubelet("")
        .file("/proc/1/mountinfo", table)
        .link("/var/lib/containerd", "/data/c");
    assert_eq!(tree.json(&["config"])["dedicated_imagefs"], false);
}

#[test]
fn containerds_imagefs_is_its_snapshotters_directory() {
    let imagefs = |config: &str| {
        let tree = Tree::with_kubelet("").file("/etc/containerd/config.toml", config);
        let tree = tree.file(
            "/etc/containerd/more/a.toml",
            "root = '/imported'\nimports = ['../config.toml']",
        );
        tree.json(&["config"])["filesystems"]["imagefs"]["directory"].clone()
    };
    assert_eq!(
        imagefs("root = '/r'\nimports = ['more/*.toml']"),
        "/imported/io.containerd.snapshotter.v1.overlayfs"
    );
    let version_3 = "version = 3\n[plugins.'io.containerd.cri.v1.images']\nsnapshotter = 'soci'\n";
    assert_eq!(
        imagefs(version_3),
        "/var/lib/containerd/io.containerd.snapshotter.v1.soci"
    );
    assert_eq!(
        imagefs(&format!(
            "{version_3}[proxy_plugins.soci.exports]\nroot = '/soci'"
        )),
        "/soci"
    );
    assert_eq!(
        imagefs("\u{feff}[plugins.'io.containerd.snapshotter.v1.overlayfs']\r\nroot_path = '/o'"),
        "/o"
    );
}

#[test]
fn crio_with_an_image_store_splits_imagefs_from_containerfs() {
    let tree = Tree::with_kubelet("containerRuntimeEndpoint: unix:///var/run/crio/crio.sock")
        .disk(1, "/images", "xfs")
        .file(
            "/etc/containers/storage.conf",
            "[storage]\ngraphroot = '/old'\nimagestore = '/images'",
        )
        .file("/etc/crio/crio.conf.d/10-root", "[crio]\nroot = '/graph'");
    let status = tree.json(&["status"]);
    assert_eq!(status["filesystems"]["imagefs"]["mount_point"], "/images");
    assert_eq!(
        status["filesystems"]["containerfs"]["directory"],
        "/graph/overlay-containers"
    );
    assert_eq!(
        status["signals"]["containerfs.available"]["thresholds"][0]["copied_from"],
        "nodefs.available"
    );
}

#[test]
fn dockershim_prefers_a_mount_on_the_storage_drivers_directory() {
    let tree = Tree::bare()
        .disk(1, "/var/lib/docker/overlay2", "xfs")
        .process(9, "kubelet --network-plugin=cni");
    let config = tree.json(&["config"]);
    assert_eq!(
        (&config["runtime"], &config["dedicated_imagefs"]),
        (&json!("docker"), &json!(true))
    );
    assert_eq!(
        (
            &config["kubelet"]["version"],
            &config["kubelet"]["version_assumed"]
        ),
        (&json!("1.23"), &json!(true))
    );
}

#[test]
fn an_unknown_runtime_is_not_guessed_at() {
    let tree = Tree::with_kubelet("containerRuntimeEndpoint: unix:///run/other.sock");
    let config = tree.json(&["config"]);
    assert!(config["runtime"].is_null() && config["runtime_root"].is_null());
    assert!(
        config["unknown"]["runtime_root"]
            .as_str()
            .unwrap()
            .contains("--runtime-root")
    );
    assert_eq!(
        tree.json(&["config", "--runtime-root=/x/"])["runtime_root"],
        "/x"
    );
}

#[test]
fn an_older_k3s_has_built_in_flags_that_a_kubelet_arg_replaces() {
    let unit = "[Service]\nExecStart=/usr/local/bin/k3s agent '--data-dir' '/d' --token hunter2\n";
    let tree = Tree::bare()
        .process(9, "k3s-agent")
        .file("/etc/systemd/system/k3s-agent.service", unit);
    let config = tree.json(&["config"]);
    assert_eq!(
        config["hard"],
        json!({"nodefs.available": "5%", "imagefs.available": "5%"})
    );
    assert_eq!(config["runtime_root"], "/d/agent/containerd");

    let tree = tree
        .file(
            "/etc/rancher/k3s/config.yaml",
            "token: hunter2\nkubelet-arg: eviction-hard=memory.available<1Gi\n",
        )
        .file(
            "/etc/rancher/k3s/config.yaml.d/a.yaml",
            "kubelet-arg+: ['--eviction-hard=pid.available<5%']\n",
        );
    let config = tree.json(&["config"]);
    assert_eq!(
        config["hard"],
        json!({"memory.available": "1Gi", "pid.available": "5%"})
    );
    assert!(!config.to_string().contains("hunter2"));
}

#[test]
fn a_file_changed_since_the_kubelet_started_is_marked_unverified() {
    let stat = format!("100 (kubelet) S{}\n", " 1".repeat(49));
    let notes = |boot: u64| {
        let tree = Tree::with_kubelet("")
            .file("/proc/100/stat", &stat)
            .file("/proc/stat", format!("btime {boot}\n"));
        tree.json(&["config"])["notes"].clone()
    };
    assert_eq!(
        notes(1000),
        json!(["/etc/kubelet.yaml is unverified: it changed after the kubelet started."])
    );
    assert_eq!(notes(99_000_000_000), json!([]));
}

#[test]
fn a_kubelet_is_found_behind_an_interpreter_or_hyperkube() {
    for (name, command) in [
        ("kubelet", "/bin/sh /usr/bin/kubelet"),
        ("hyperkube", "/hyperkube kubelet"),
    ] {
        let tree = Tree::bare()
            .process(9, &format!("{command} --root-dir /k"))
            .file("/proc/9/comm", name);
        assert_eq!(tree.json(&["config"])["root_dir"], "/k");
    }
}
