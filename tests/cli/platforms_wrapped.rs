//! Settings that are wrapped in another file, and the platforms' own rules for them.

use evictcast_formats::platform::{self, Spot};
use evictcast_signals::Key;
use evictcast_testkit::tree::Tree;
use serde_json::Value;

use crate::platforms::run;

/// The exit code, and each warning or worse as `id@line`.
pub(crate) fn judged(name: &str, text: &str) -> (i32, Vec<String>) {
    let home = Tree::new().file(format!("/{name}"), text);
    let outcome = run(
        &home,
        &format!("doctor --no-host -o json --kubelet-version=1.34 {name}"),
    );
    if outcome.stdout.is_empty() {
        return (outcome.code, Vec::new());
    }
    let report = outcome.json();
    let findings = report["findings"].as_array().unwrap().iter();
    let named = |it: &Value| format!("{}@{}", it["id"].as_str().unwrap(), it["line"]);
    (
        outcome.code,
        findings
            .filter(|it| it["severity"] != "info")
            .map(named)
            .collect(),
    )
}

pub(crate) fn report(name: &str, text: &str) -> Value {
    let home = Tree::new().file(format!("/{name}"), text);
    run(&home, &format!("doctor --no-host -o json {name}")).json()
}

#[track_caller]
pub(crate) fn assert_finds(name: &str, text: &str, finding: &str) {
    let (code, findings) = judged(name, text);
    assert!(
        code == 1 && findings.iter().any(|it| it == finding),
        "{code} {findings:?}\n{text}"
    );
}

const CLUSTER_API: &str = "apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata: {name: workers}
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            eviction-hard: memory.available<450Mi
";
const NODE_CLASS: &str = "apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: main}
spec:
  amiSelectorTerms: [{alias: al2023@latest}]
  kubelet:
";
const EKSCTL: &str = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: a}\n";
const SOFT_ONLY: &str = "apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    config:
      evictionSoft: {memory.available: 650Mi}
";

fn indented(text: &str, spaces: usize) -> String {
    text.lines()
        .map(|line| " ".repeat(spaces) + line + "\n")
        .collect()
}

#[test]
fn one_document_is_found_in_each_wrapping_with_its_line_in_the_file() {
    let script = format!("#!/bin/bash\nset -e\ncat >/opt/node.yaml <<'END'\n{SOFT_ONLY}END\n");
    let mime = format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n--//\n\
         Content-Type: text/x-shellscript\n\n{script}--//--\n"
    );
    let config_map = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  user-data: |\n{}",
        indented(&mime, 4)
    );
    let cloud_init = format!(
        "#cloud-config\nwrite_files:\n  - path: /etc/node.yaml\n    content: |\n{}",
        indented(SOFT_ONLY, 6)
    );
    for (name, text) in [
        ("plain.yaml", SOFT_ONLY),
        ("up.sh", &script),
        ("user-data", &mime),
        ("map.yaml", &config_map),
        ("init.yaml", &cloud_init),
    ] {
        let line = text
            .lines()
            .position(|line| line.contains("evictionSoft"))
            .unwrap()
            + 1;
        assert_finds(name, text, &format!("config-invalid@{line}"));
        assert_finds(
            name,
            &text.replace('\n', "\r\n"),
            &format!("config-invalid@{line}"),
        );
    }
}

#[test]
fn the_installers_files_are_laid_over_their_defaults() {
    assert_finds("capi.yaml", CLUSTER_API, "defaults-dropped@10");
    let kind = "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\n";
    assert_eq!(judged("kind.yaml", kind), (0, vec![]));
    let patch = "kubeadmConfigPatches:\n  - |\n    kind: KubeletConfiguration\n    \
                 evictionSoft: {pid.available: 5%}\n";
    assert_finds("kind.yaml", &format!("{kind}{patch}"), "config-invalid@6");
    let kubespray = "kube_reserved: true\neviction_hard: {memory.available: 1Gi}\n";
    assert_finds("all.yml", kubespray, "defaults-dropped@2");
    assert_eq!(
        judged("all.yml", "eviction_hard: {}\nsystem_pid_reserved: 1000\n"),
        (0, vec![])
    );

    // Its default soft threshold is 200Mi, and a pool's own block replaces the Shoot's.
    let shoot = "apiVersion: core.gardener.cloud/v1beta1
kind: Shoot
spec:
  kubernetes: {kubelet: {evictionHard: {memoryAvailable: 500Mi}}}
  provider:
    workers:
      - {name: usual}
      - {name: own, kubernetes: {kubelet: {podPidsLimit: 4096}}}
";
    assert_eq!(
        judged("shoot.yaml", shoot),
        (1, vec!["soft-eviction-ineffective@4".to_owned()])
    );
}

#[test]
fn a_fix_for_cluster_api_has_the_shape_of_its_version() {
    let newer = CLUSTER_API.replace("v1beta1", "v1beta2").replace(
        "eviction-hard: memory.available<450Mi",
        "- {name: eviction-hard, value: memory.available<450Mi}",
    );
    let fix = |text: &str| report("a.yaml", text)["fix"].as_str().unwrap().to_owned();
    assert!(fix(CLUSTER_API).contains("eviction-hard: \"imagefs"));
    assert!(
        fix(&newer).contains("- name: \"eviction-hard\""),
        "{}",
        fix(&newer)
    );
}

#[test]
fn a_bare_configz_is_read() {
    let bare = r#"{"fileCheckFrequency": "20s", "evictionHard": {"memory.available": "1Gi"}}"#;
    assert_finds("configz.json", bare, "defaults-dropped@1");
}

#[test]
fn scripts_and_units_are_split_as_the_shell_and_systemd_split_them() {
    let all = "memory.available<500Mi, nodefs.available<10%, nodefs.inodesFree<5%, \
               imagefs.available<15%, imagefs.inodesFree<5%";
    let spaced = format!(
        "#!/bin/sh\nexec kubelet --eviction-hard \\\n  \"{all}\" # \
                          --eviction-hard=x\n"
    );
    assert_eq!(judged("a.sh", &spaced), (0, vec![]));
    let k3d = "k3d cluster create a \\\n \
               --k3s-arg '--kubelet-arg=eviction-hard=nodefs.available<4%@agent:*'\n";
    assert_finds("up.sh", k3d, "defaults-dropped@2");
    let unit = "[Service]\n\
                Environment=\"KUBELET_EXTRA_ARGS=--eviction-hard=memory.available<1GB\"\n\
                ;Environment=\"KUBELET_EXTRA_ARGS=--eviction-hard=memory.available<1Gi\"\n";
    assert_finds("a.service", unit, "config-invalid@2");
    assert_finds(
        "a.sh",
        "kubelet --eviction-hard=memory.available<1Gi\n",
        "config-invalid@1",
    );
}

#[test]
fn what_is_computed_is_unknown_and_no_fault() {
    let soft = "--eviction-soft='memory.available<1Gi'";
    let grace = "    evictionSoft: {memory.available: 1Gi}\n    evictionSoftGracePeriod: \
                 ${GRACE}\n";
    for (name, text) in [
        (
            "a.sh",
            format!("#!/bin/sh\nkubelet {soft} --eviction-soft-grace-period=$GRACE\n"),
        ),
        (
            "a.sh",
            format!("#!/bin/sh\nkubelet {soft} $(cat /etc/more)\n"),
        ),
        ("a.yaml", format!("{NODE_CLASS}{grace}")),
        ("a.yaml", CLUSTER_API.replace("450Mi", "${HEADROOM}")),
    ] {
        assert_eq!(judged(name, &text), (3, vec![]), "{text}");
    }
}

#[test]
fn only_a_command_that_starts_the_kubelet_gives_it_flags() {
    let kubelet = "kubelet --kube-reserved=memory=1Gi";
    for (script, code) in [
        (format!("( {kubelet} )"), 0),
        (format!("{kubelet} --node-ip $IP >/var/log/k 2>&1"), 0),
        (format!("MORE=--v=2\n{kubelet} $MORE"), 0),
        (format!("{kubelet} --rotate-certificates $MORE"), 3),
        (format!("MORE=\nMORE=$(cat a)\n{kubelet} $MORE"), 3),
        (format!("{kubelet} 2>&1 $MORE"), 3),
        ("KUBELET_ARGS=\"$KUBELET_ARGS --v=2\"".to_owned(), 3),
        (
            "/etc/eks/bootstrap.sh $NAME --kubelet-extra-args '--pod-max-pids=9999' \
          $MORE"
                .to_owned(),
            3,
        ),
        (
            "grep -q -- '--eviction-hard=memory.available<1Gi' /etc/default/kubelet".to_owned(),
            3,
        ),
        (
            "k3s server '--eviction-hard=memory.available<1Gi'".to_owned(),
            3,
        ),
        (
            "printf 'KUBELET_EXTRA_ARGS=--eviction-hard=nodefs.available<5%%\\n' >a".to_owned(),
            3,
        ),
        (
            "if a; then kubelet --image-gc-high-threshold=60\nelse kubelet \
             --image-gc-low-threshold=70; fi"
                .to_owned(),
            3,
        ),
    ] {
        assert_eq!(
            judged("a.sh", &format!("#!/bin/sh\n{script}\n")),
            (code, vec![]),
            "{script}"
        );
    }
}

#[test]
fn a_template_is_refused_with_the_command_that_renders_it() {
    let text = format!(
        "{NODE_CLASS}    evictionHard: {{memory.available: 1Gi}}\n@@DISKS@@\n  \
                        role: a\n"
    );
    let outcome = run(
        &Tree::new().file("/a.yaml", &text),
        "doctor --no-host a.yaml",
    );
    assert_eq!(outcome.code, 3);
    assert!(
        outcome.stderr.contains("line 8 has a placeholder") && outcome.stderr.contains("sed '")
    );
}

#[test]
fn karpenter_takes_more_on_amazon_linux_2023() {
    let newer = format!("{NODE_CLASS}    containerLogMaxSize: 50Mi\n");
    assert_eq!(judged("a.yaml", &newer), (0, vec![]));
    assert!(
        report("a.yaml", &newer)["notes"]
            .to_string()
            .contains("Karpenter 1.15")
    );
    assert_finds(
        "a.yaml",
        &newer.replace("al2023@", "bottlerocket@"),
        "config-invalid@7",
    );

    let expression = format!(
        "{NODE_CLASS}    kubeReserved: {{memory: \"max(1024, memory / \
                              10)\"}}\n"
    );
    assert_eq!(judged("a.yaml", &expression), (0, vec![]));
    let skipped = report("a.yaml", &expression)["skipped"].to_string();
    assert!(skipped.contains("kubeReserved is unknown"), "{skipped}");
    assert_finds(
        "a.yaml",
        &format!("{NODE_CLASS}    kubeReserved: {{memory: 1GB}}\n"),
        "config-invalid@7",
    );

    let ages = "  userData: |\n    [settings.kubernetes]\n    image-maximum-gc-age = \"1h\"\n";
    let class = NODE_CLASS.replace("al2023@", "bottlerocket@");
    assert_finds("a.yaml", &format!("{class}{ages}"), "setting-ignored@9");
}

#[test]
fn a_node_pool_of_karpenter_1_has_no_kubelet_block() {
    let pool = "apiVersion: karpenter.sh/v1\nkind: NodePool\nspec:\n  template:\n    spec:\n      \
                kubelet: {evictionHard: {memory.available: 1Gi}}\n";
    assert_finds("a.yaml", pool, "setting-ignored@6");
    assert_eq!(
        judged("a.yaml", &pool.replace("v1", "v1beta1")),
        (0, vec![])
    );
}

#[test]
fn a_config_file_that_the_same_document_writes_is_known() {
    let butane = "variant: fcos
systemd:
  units:
    - contents: |
        [Service]
        ExecStart=/bin/kubelet --config=/etc/k.yaml
storage:
  files:
    - path: /etc/k.yaml
      contents:
        inline: |
          apiVersion: kubelet.config.k8s.io/v1beta1
          kind: KubeletConfiguration
          podPidsLimit: 4096
";
    assert_eq!(judged("a.yaml", butane), (0, vec![]));
    assert_eq!(
        judged(
            "a.yaml",
            &butane.replace("path: /etc/k", "path: /etc/other")
        ),
        (3, vec![])
    );
}

#[test]
fn eksctl_goes_by_the_family_of_the_image() {
    let group = |keys: &str| format!("{EKSCTL}managedNodeGroups:\n  - {{name: a, {keys}}}\n");
    let fix = |keys: &str| {
        report("a.yaml", &group(keys))["fix"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    for family in ["Ubuntu2404", "AmazonLinux2"] {
        let fix = fix(&format!("amiFamily: {family}"));
        assert!(
            fix.contains("--kubelet-extra-args '--") && !fix.contains("NodeConfig"),
            "{fix}"
        );
    }
    let usual = fix("amiFamily: AmazonLinux2023");
    assert!(
        usual.contains("NodeConfig") && !usual.contains("MIME"),
        "{usual}"
    );
    assert!(!fix("amiFamily: WindowsServer2022CoreContainer").contains("kubeletExtraConfig"));

    let fips = "amiFamily: BottlerocketFips, bottlerocket: {settings: {kubernetes: \
                {pod-pids-limit: 99999}}}";
    assert_eq!(judged("a.yaml", &group(fips)), (0, vec![]));
    let script = "overrideBootstrapCommand: /etc/eks/bootstrap.sh a";
    assert_finds("a.yaml", &group(script), "config-invalid@5");
    assert_eq!(
        judged(
            "a.yaml",
            &group(&format!("amiFamily: Ubuntu2204, {script}"))
        ),
        (0, vec![])
    );
}

#[test]
fn a_reservation_below_the_platforms_own_is_noted() {
    let with = |memory: &str| {
        let keys = format!(
            "maxPodsPerNode: 58, kubeletExtraConfig: {{kubeReserved: {{memory: \
                            {memory}}}}}"
        );
        report(
            "a.yaml",
            &format!("{EKSCTL}nodeGroups: [{{name: a, {keys}}}]\n"),
        )["findings"]
            .to_string()
    };
    assert!(
        with("300Mi").contains("less than the 893Mi"),
        "{}",
        with("300Mi")
    );
    assert!(!with("893Mi").contains("memory-unreserved"));

    let any_size = format!("{NODE_CLASS}    kubeReserved: {{memory: 100Mi}}\n");
    let findings = report("a.yaml", &any_size)["findings"].to_string();
    assert!(findings.contains("less than the 255Mi"), "{findings}");
}

#[test]
fn the_stand_in_for_a_hard_threshold_needs_no_time_for_its_victims() {
    let gke = |grace: &str| {
        format!(
            "kubeletConfig:\n  evictionSoft: {{memoryAvailable: 1Gi}}\n  \
             evictionSoftGracePeriod: {{memoryAvailable: {grace}}}\n"
        )
    };
    assert_eq!(judged("a.yaml", &gke("1s")), (0, vec![]));
    assert_finds("a.yaml", &gke("30s"), "soft-eviction-ineffective@2");
}

/// A rule that was passed over in silence would show by firing once more is known.
#[test]
fn on_each_platform_every_rule_runs_or_is_listed_as_skipped() {
    let ids = |report: &Value, list: &str| -> Vec<String> {
        let items = report[list].as_array().unwrap().iter();
        items
            .map(|it| it["id"].as_str().unwrap().to_owned())
            .collect()
    };
    let home = Tree::new();
    let mut fired_with_a_size = 0;
    for platform in platform::names() {
        let entry = platform::named(platform).unwrap();
        let settings = [
            (Key::PodPidsLimit, "4096".to_owned()),
            (Key::ImageGcLow, "70".to_owned()),
        ];
        let written = platform::write(entry, &Spot::default(), &settings);
        let text = format!("{}{}", entry.header, written.body);
        std::fs::write(home.path().join("settings"), text).unwrap();
        for flags in [
            "--image-gc-high-threshold=99 --image-gc-low-threshold=90",
            "--eviction-hard=memory.available<3Gi,nodefs.available<30%,nodefs.inodesFree<5%",
            "--system-reserved=memory=3Gi,ephemeral-storage=90Gi",
        ] {
            let words = format!("doctor --no-host -o json --platform={platform} {flags} settings");
            let alone = run(&home, &words).json();
            let accounted = [ids(&alone, "findings"), ids(&alone, "skipped")].concat();

            for size in [
                "memory=4Gi,nodefs=100Gi",
                "memory=512Gi,nodefs=4Ti,imagefs=4Ti",
            ] {
                for id in ids(
                    &run(&home, &format!("{words} --node-size={size}")).json(),
                    "findings",
                ) {
                    assert!(
                        accounted.contains(&id),
                        "{platform} {flags}: {id} with {size}"
                    );
                    fired_with_a_size += usize::from(!ids(&alone, "findings").contains(&id));
                }
            }
        }
    }
    assert!(fired_with_a_size > 0);
}
