//! `doctor --no-host` on a whole repository.

use evictcast_testkit::tree::{HEADER, Tree};
use serde_json::{Value, json};

use crate::platforms::run;

fn repository() -> Tree {
    let faulty = format!("{HEADER}evictionHard:\n  memory.available: 1GB\n");
    Tree::new()
        .file("/repo/nodes/web pool.yaml", &faulty)
        .file("/repo/nodes/sound.yaml", HEADER)
        .file(
            "/repo/chart/kubelet.yaml",
            "{{- if .on }}\nevictionHard: {{ .hard }}\n{{- end }}\n",
        )
        .file("/repo/app.yaml", "apiVersion: v1\nkind: Service\n")
        .file("/repo/Cargo.toml", "[package]\nname = \"a\"\n")
        .file("/repo/README.md", "Set evictionHard.\n")
        .file("/repo/.terraform/modules/a.yaml", &faulty)
}

#[test]
fn a_folder_gives_a_line_for_each_finding() {
    let home = repository();
    let outcome = run(&home, "doctor --no-host repo");
    insta::assert_snapshot!(outcome.stdout);
    assert_eq!(outcome.code, 3);
    assert_eq!(run(&home, "doctor --no-host repo --exclude chart").code, 1);
    assert_eq!(
        run(
            &home,
            "doctor --no-host repo --exclude repo/chart --exclude nodes"
        )
        .code,
        0
    );
}

#[test]
fn sarif_has_each_findings_file_and_line() {
    let home = repository();
    for _ in 0..2 {
        assert_eq!(
            run(&home, "doctor --no-host repo --sarif out.sarif").code,
            3
        );
    }
    let text = std::fs::read_to_string(home.path().join("out.sarif")).unwrap();
    let sarif: Value = serde_json::from_str(&text).unwrap();
    let results = sarif["runs"][0]["results"].as_array().unwrap().iter();
    let places: Value = results
        .filter(|result| result["level"] != "note")
        .map(|result| {
            let place = &result["locations"][0]["physicalLocation"];
            json!([
                result["ruleId"],
                place["artifactLocation"]["uri"],
                place["region"]["startLine"]
            ])
        })
        .collect();
    let wanted = json!([
        ["settings-unknown", "repo/chart/kubelet.yaml", 2],
        ["config-invalid", "repo/nodes/web%20pool.yaml", 4],
    ]);
    assert_eq!(places, wanted);
}
