//! Platforms' own files, through the commands.

use evictcast_testkit::run::{Outcome, binary};
use evictcast_testkit::tree::{HEADER, Tree};
use serde_json::json;

use crate::doctor::ids;

const TALOS: &str = "machine:\n  kubelet:\n    extraConfig:\n      evictionHard:\n        \
                     memory.available: 750Mi\n";
const GROUPS: &str = "apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {version: '1.31'}
nodeGroups:
  - {name: web, kubeletExtraConfig: {evictionHard: {memory.available: 300Mi}}}
  - {name: batch, kubeletExtraConfig: {evictionHard: {memory.available: 300MB}}}
";

pub(crate) fn run(home: &Tree, words: &str) -> Outcome {
    Outcome::of(
        std::process::Command::new(binary())
            .current_dir(home.path())
            .args(words.split(' ')),
    )
}

#[test]
fn a_fix_comes_in_the_form_of_the_file_or_in_the_one_that_is_asked_for() {
    let home = Tree::new().file("/talos.yaml", TALOS).file(
        "/own.json",
        r#"{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}"#,
    );
    insta::assert_snapshot!(
        run(&home, "doctor --no-host --kubelet-version=1.34 talos.yaml").stdout
    );
    let fix = |words: &str| {
        run(&home, &format!("doctor --no-host -o json {words}")).json()["fix"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    for (words, said) in [
        (
            "talos.yaml --platform=bottlerocket",
            "[settings.kubernetes.eviction-hard]",
        ),
        (
            "talos.yaml --platform=gke",
            "GKE cannot set hard thresholds. The nearest is a soft one",
        ),
        (
            "talos.yaml --platform=aks",
            "AKS cannot set imagefs.available",
        ),
        (
            "talos.yaml --platform=karpenter",
            "In the EC2NodeClass, set:",
        ),
        ("talos.yaml --platform=kubelet", "set:\n  evictionHard:"),
        (
            "own.json",
            "In own.json, set:\n  {\n    \"evictionHard\": {",
        ),
    ] {
        assert!(fix(words).contains(said), "{words}: {}", fix(words));
    }
}

#[test]
fn on_a_platforms_node_no_generated_file_is_to_be_edited() {
    for (file, content, said) in [
        (
            "/etc/os-release",
            "ID=bottlerocket\n",
            "[settings.kubernetes.eviction-hard]",
        ),
        ("/etc/os-release", "ID=talos\n", "extraConfig:"),
        (
            "/etc/os-release",
            "ID=\"amzn\"\nVERSION_ID=\"2023\"\n",
            "In the NodeConfig",
        ),
        ("/etc/os-release", "ID=\"rhcos\"\n", "kubeletConfig:"),
        ("/run/k0s/kubelet/config.yaml", "", "workerProfiles:"),
    ] {
        let node =
            Tree::with_kubelet("evictionHard: {memory.available: 400Mi}").file(file, content);
        let text = node.run(&["doctor"]).stdout;
        assert!(
            text.contains(said) && !text.contains("In /etc/kubelet.yaml"),
            "{text}"
        );
    }
    // What the kubelet itself reads is judged as the kubelet would judge it.
    let node = Tree::with_kubelet("")
        .file("/etc/kubelet.yaml", TALOS)
        .file("/etc/os-release", "ID=talos\n");
    let text = node.run(&["doctor"]).stdout;
    assert!(
        text.contains("apiVersion is missing")
            && text.contains("from which Talos generates /etc/kubelet.yaml"),
        "{text}"
    );
}

#[test]
fn the_gate_judges_every_group_of_every_file() {
    let home = Tree::new()
        .file("/groups.yaml", GROUPS)
        .file("/plain.yaml", HEADER)
        .file("/app.yaml", "apiVersion: apps/v1\nkind: Deployment\n")
        .file("/values.yaml", "podPidsLimit: 1\n");
    let outcome = run(&home, "doctor --no-host -o json groups.yaml plain.yaml");
    let report = outcome.json();
    let groups: Vec<_> = report["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| json!([file["group"], file["verdict"]]))
        .collect();
    assert_eq!(
        json!([outcome.code, groups]),
        json!([
            1,
            [
                ["web", "partly-checked"],
                ["batch", "misconfigured"],
                [null, "partly-checked"]
            ]
        ])
    );
    assert!(
        report["files"][2]["notes"][0]
            .as_str()
            .unwrap()
            .contains("gives no setting that bears on eviction")
    );
    assert!(
        run(&home, "doctor --no-host groups.yaml#web")
            .stdout
            .contains("Checked web in groups.yaml for kubelet 1.31")
    );

    let unknown = run(&home, "doctor --no-host app.yaml plain.yaml");
    assert!(
        unknown.code == 2
            && unknown.stderr.contains("of the kind Deployment")
            && unknown.stdout.contains("Checked plain.yaml"),
        "{unknown:?}"
    );
    assert!(!format!("{unknown:?}").contains("cannot start"));
    let hook = include_str!("../../.pre-commit-hooks.yaml")
        .lines()
        .find_map(|line| line.strip_prefix("  entry: evictcast "))
        .unwrap();
    assert_eq!(
        ["app.yaml values.yaml plain.yaml", "app.yaml groups.yaml"].map(|files| run(
            &home,
            &format!("{hook} {files}")
        )
        .code),
        [0, 1]
    );
}

#[test]
fn a_stated_size_lets_more_rules_run() {
    let config = format!(
        "{HEADER}kubeReserved: {{memory: 6Gi}}\nevictionHard: {{memory.available: 1Gi, \
         nodefs.available: 10%, nodefs.inodesFree: 5%}}"
    );
    let home = Tree::new().file("/a.yaml", config);
    let first = |size: &str| {
        ids(&run(
            &home,
            &format!("doctor --no-host -o json a.yaml --node-size={size}"),
        )
        .json())[0]
            .to_owned()
    };
    assert_eq!(
        [
            "4Gi",
            "memory=16Gi,nodefs=50Gi,imagefs=200Gi",
            "16Gi,nodefs=4Ti"
        ]
        .map(first),
        ["config-invalid", "imagefs-unwatched", "pids-unprotected"]
    );
    assert_eq!(run(&home, "doctor --no-host a.yaml --node-size=16").code, 2);
}

#[test]
fn the_other_commands_take_these_files_too() {
    let gke = "kubeletConfig:\n  podPidsLimit: 10\n";
    let series = "time,memory.available,memory.available.capacity\n0,600Mi,8Gi\n";
    let home = Tree::new()
        .file("/talos.yaml", TALOS)
        .file("/groups.yaml", GROUPS)
        .file("/gke.yaml", gke)
        .file("/a.csv", series);
    for (words, code, said) in [
        (
            "replay a.csv --kubelet-config=talos.yaml",
            0,
            "memory.available<750Mi is met",
        ),
        (
            "simulate memory-leak --kubelet-config=groups.yaml#web",
            1,
            "read as a file of eksctl",
        ),
        (
            "config --kubelet-config=talos.yaml --host-root=.",
            0,
            "talos.yaml:5",
        ),
        (
            "simulate memory-leak --kubelet-config=groups.yaml",
            2,
            "web, batch; pick one",
        ),
        (
            "simulate memory-leak --kubelet-config=gke.yaml",
            2,
            "GKE would refuse these settings:\n  gke.yaml:2",
        ),
    ] {
        let outcome = run(&home, words);
        assert!(
            outcome.code == code
                && (outcome.stdout.contains(said) || outcome.stderr.contains(said)),
            "{words}: {outcome:?}"
        );
    }
}

#[test]
fn a_fix_fits_the_very_file() {
    let managed = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmanagedNodeGroups: \
                   [{name: br, amiFamily: Bottlerocket}]";
    let cluster = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n";
    let join = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\nnodeRegistration: \
                {kubeletExtraArgs: {v: '2'}}";
    for (content, said) in [
        (managed, "managedNodeGroups:"),
        (cluster, "---\n  apiVersion: kubelet.config.k8s.io/v1beta1"),
        (
            &format!("{cluster}---\n{HEADER}"),
            "in the document of the kind KubeletConfiguration",
        ),
        (join, "must be a list of name and value"),
        (
            &format!("apiVersion: v1\nkind: ConfigMap\ndata: {{kubelet: {HEADER:?}}}"),
            "data:\n    kubelet: |\n      evictionHard:",
        ),
        (
            "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nspec: {userData: '#!/bin/sh'}",
            "If userData has something already, keep that",
        ),
        (
            "- {op: add, path: /machine/kubelet/extraConfig, value: {maxPods: 9}}",
            "path: \"/machine/kubelet/extraConfig/imageGCHighThresholdPercent\"",
        ),
        ("kubelet-arg+: [max-pods=9]", "kubelet-arg+:"),
        (
            "tls-san: [a]",
            "The defaults of k3s have no hard threshold for memory.available",
        ),
        ("tls-san: [a]\ncni: cilium", "rke2-server"),
        (
            "[settings.kubernetes.eviction-hard]\nmemory.available = \"15%\"",
            "write \"memory.available\" in quotes",
        ),
    ] {
        let report = run(
            &Tree::new().file("/a", content),
            "doctor --no-host -o json a",
        )
        .json();
        let text = format!(
            "{}\n{}",
            report["fix"].as_str().unwrap_or_default(),
            report["findings"].to_string().replace("\\\"", "\"")
        );
        assert!(text.contains(said), "{content}: {text}");
    }
}

#[test]
fn the_hook_passes_over_other_files_but_not_over_a_broken_one() {
    for (content, code) in [
        ("machine: {image: ubuntu}", 0),
        ("[settings]\nfoo = 1", 0),
        (
            "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nspec: {{ .Values.spec }} }",
            0,
        ),
        (
            "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nspec: {",
            2,
        ),
        ("[settings.kubernetes]\nmax-pods = 1\nmax-pods = 2", 2),
    ] {
        let outcome = run(
            &Tree::new().file("/a", content),
            "doctor --no-host --skip-unknown a",
        );
        assert_eq!(
            (outcome.code, outcome.stderr.contains("Skipped")),
            (code, code == 0),
            "{content}: {outcome:?}"
        );
    }
}

const NODE_CLASS: &str = "apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
spec:
  userData: |
    MIME-Version: 1.0
    Content-Type: multipart/mixed; boundary=\"//\"; charset=utf-8

    --//
    Content-Type: application/node.eks.aws

    apiVersion: node.eks.aws/v1alpha1
    kind: NodeConfig
    spec: {kubelet: {config: {evictionHard: {memory.available: 500Mi}}}}

    --//
    Content-Type: text/x-shellscript

    #!/bin/bash
    COMMAND
    --//--
";

#[test]
fn a_file_that_sets_thresholds_in_a_way_that_is_not_read_does_not_pass() {
    let sound = "memory.available<500Mi,nodefs.available<10%,nodefs.inodesFree<5%,imagefs.\
                 available<15%,imagefs.inodesFree<5%";
    let commands = |command: &str| {
        format!(
            "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmanagedNodeGroups:\n- {{name: \
             a, preBootstrapCommands: [{command:?}]}}\n"
        )
    };
    for (content, code) in [
        (
            NODE_CLASS.replace("COMMAND", "echo done # not evictionHard"),
            0,
        ),
        (
            NODE_CLASS.replace("COMMAND", "jq '.evictionHard={}' config.json"),
            3,
        ),
        (commands("yum install jq"), 0),
        (
            commands("sed -i 's/ARGS=/ARGS=--eviction-hard= /' kubelet.env"),
            3,
        ),
        (format!("#!/bin/sh\nkubelet --eviction-hard='{sound}'\n"), 0),
        (
            format!("#!/bin/sh\nkubelet --eviction-hard='{sound}'\nyq '.evictionSoft={{}}' a\n"),
            3,
        ),
        (
            format!("#!/bin/sh\nkubelet --eviction-hard= ||\nkubelet --eviction-hard='{sound}'\n"),
            3,
        ),
        ("#!/bin/sh\nkubelet --eviction-hard=${HARD}\n".to_owned(), 3),
        (
            format!("#!/bin/sh\nkubelet --eviction-hard \\\n  '{sound}'\n"),
            0,
        ),
        (
            format!("[Service]\nExecStart=kubelet --config=/a --eviction-hard={sound}\n"),
            3,
        ),
        (
            format!(
                "[Service]\nExecStart=kubelet \
                 --eviction-hard=memory.available<500MB\n;ExecStart=kubelet \
                 --eviction-hard={sound}\n"
            ),
            1,
        ),
        (
            format!("{HEADER}evictionHard:\nmemory.available: 500Mi\n"),
            1,
        ),
        (
            "kubelet:\n  evictionHard: {{ toYaml .Values.hard }}\n".to_owned(),
            3,
        ),
        (
            format!("{HEADER}evictionHard:\n  memory.available: {{{{ .Values.hard }}}}\n"),
            3,
        ),
        (
            format!("{HEADER}---\n{HEADER}evictionHard: {{memory.available: 50Gi}}\n"),
            1,
        ),
        (
            r#"{"name": "Pool #1", "args": "--eviction-hard=memory.available<1Mi"}"#.to_owned(),
            1,
        ),
        (
            "kind: CustomResourceDefinition\n---\nkind: Pool\nevictionHard: {}\n".to_owned(),
            3,
        ),
        (
            "#!/bin/sh\nkubelet \\\n --config=/a \\\n --kube-reserved=memory=1Gi\n".to_owned(),
            3,
        ),
        (
            format!(
                "#!/bin/sh\nkubelet --enforce-node-allocatable=pods,kube-reserved \
                 --kube-reserved-cgroup=/k --kube-reserved=memory=1Gi --eviction-hard='{sound}'\n"
            ),
            0,
        ),
        ("evictionHard: {memory.available: 500MB}\n".to_owned(), 3),
        (
            "kind: CustomResourceDefinition\nspec: {evictionHard: {type: object}}\n".to_owned(),
            0,
        ),
    ] {
        let home = Tree::new().file("/a", &content);
        let outcome = run(&home, "doctor --no-host --skip-unknown a");
        assert_eq!(outcome.code, code, "{content}: {outcome:?}");
    }
}

#[test]
fn a_signal_that_is_not_indented_is_an_ignored_setting() {
    let home = Tree::new().file(
        "/a",
        format!("{HEADER}evictionHard:\nmemory.available: 500Mi\n"),
    );
    let text = run(&home, "doctor --no-host a").stdout;
    assert!(
        text.contains("setting-ignored") && text.contains("indent it under evictionHard"),
        "{text}"
    );
}
