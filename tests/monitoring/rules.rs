//! The rule file: its unit tests, its copy for the operator, its runbooks and its metrics.

use std::collections::BTreeSet;
use std::process::Command;

use evictcast_testkit::run::{Outcome, program};
use serde_json::Value;

use crate::shipped::{
    CONTROLLER_RULES, DASHBOARDS, EXTRA_RULES, RULES, items, parsed, path, queries, rules,
    rules_of, text, word,
};

const CASES: &str = "tests/monitoring/alerts.test.yaml";
/// Each rule file, its copy for the operator, and that object's name.
const RESOURCES: [(&str, &str, &str); 2] = [
    (RULES, "deploy/prometheus/prometheusrule.yaml", "evictcast"),
    (
        EXTRA_RULES,
        "deploy/prometheus/prometheusrule-extra.yaml",
        "evictcast-extra",
    ),
];

fn resource_head(name: &str) -> String {
    format!(
        "\
# Made from {name}.rules.yaml by `INSTA_UPDATE=always cargo test --test monitoring prometheusrule`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {name}
  labels:
    app.kubernetes.io/name: evictcast
spec:
"
    )
}

fn alerts() -> Vec<Value> {
    rules()
        .into_iter()
        .filter(|rule| rule["alert"].is_string())
        .collect()
}

#[test]
fn promtool_accepts_the_rules_and_their_unit_tests_pass() {
    let Some(promtool) = program("promtool") else {
        return;
    };
    for (command, file) in [
        ("check", RULES),
        ("check", EXTRA_RULES),
        ("check", CONTROLLER_RULES),
        ("test", CASES),
    ] {
        let outcome = Outcome::of(
            Command::new(&promtool)
                .args([command, "rules"])
                .arg(path(file)),
        );
        assert_eq!(outcome.code, 0, "{}{}", outcome.stdout, outcome.stderr);
    }
}

#[test]
fn every_alert_has_a_case_in_which_it_fires_and_one_in_which_it_stays_quiet() {
    let file = parsed(CASES);
    let cases = items(&file["tests"])
        .iter()
        .flat_map(|test| items(&test["alert_rule_test"]));
    let tested: BTreeSet<_> = cases
        .map(|case| {
            (
                word(&case["alertname"]),
                items(&case["exp_alerts"]).is_empty(),
            )
        })
        .collect();
    let alerts = alerts();
    let wanted = alerts
        .iter()
        .flat_map(|rule| [true, false].map(|fires| (word(&rule["alert"]), fires)));
    assert_eq!(tested, wanted.collect());
}

#[test]
fn each_prometheusrule_is_its_rule_file() {
    for (file, resource, name) in RESOURCES {
        let source = text(file);
        let lines = source.lines().skip_while(|line| line.starts_with('#'));
        let body: String = lines
            .map(|line| format!("  {line}").trim_end().to_owned() + "\n")
            .collect();
        let made = resource_head(name) + &body;
        if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
            std::fs::write(path(resource), &made).unwrap();
        }
        assert!(
            text(resource) == made,
            "{resource} has drifted; its first line says how to make it"
        );
        assert_eq!(parsed(resource)["spec"], parsed(file));
    }
}

#[test]
fn the_usual_rules_and_the_dashboards_need_none_of_the_extra_ones() {
    let usual = [RULES, DASHBOARDS[0], DASHBOARDS[1]].map(text).concat();
    for rule in rules_of(&[EXTRA_RULES]) {
        if let Some(name) = rule["record"].as_str() {
            assert!(!usual.contains(name), "{name}");
        }
    }
}

#[test]
fn a_runbook_uses_only_labels_that_its_alert_has() {
    let runbooks = text("docs/runbooks.md");
    let file = parsed(CASES);
    let cases = items(&file["tests"])
        .iter()
        .flat_map(|test| items(&test["alert_rule_test"]));
    let mut used = 0;
    for case in cases {
        let name = word(&case["alertname"]);
        let (_, rest) = runbooks.split_once(&format!("\n## {name}\n")).unwrap();
        let runbook = rest.split("\n## ").next().unwrap();
        for alert in items(&case["exp_alerts"]) {
            for label in ["node", "signal", "namespace", "pod"] {
                if runbook.contains(&format!("${}", label.to_uppercase())) {
                    assert!(
                        alert["exp_labels"][label].is_string(),
                        "{name} lacks {label}"
                    );
                    used += 1;
                }
            }
        }
    }
    assert!(used > 10, "{used}");
}

#[test]
fn every_alert_links_its_runbook_and_is_in_the_manual() {
    let runbooks = text("docs/runbooks.md");
    let manual = text("docs/alerts.md");
    let alerts = alerts();
    for rule in &alerts {
        let name = word(&rule["alert"]);
        let anchor = format!("runbooks.md#{}", name.to_lowercase());
        assert_eq!(rule["annotations"]["runbook_url"], format!("docs/{anchor}"));
        let waits = rule["for"].as_str().unwrap_or("-");
        let row = format!(
            "| [{name}]({anchor}) | {} | {waits} |",
            word(&rule["labels"]["severity"])
        );
        assert!(manual.contains(&row), "docs/alerts.md lacks {row}");
    }
    let headings: BTreeSet<_> = runbooks
        .lines()
        .filter_map(|line| line.strip_prefix("## "))
        .collect();
    assert_eq!(
        headings,
        alerts.iter().map(|rule| word(&rule["alert"])).collect()
    );
}

/// The names of our metrics in a query or a template.
fn metrics_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c));
    words.filter(|word| word.contains("evictcast_"))
}

#[test]
fn every_metric_in_a_rule_or_a_dashboard_is_in_the_manual_or_recorded() {
    let manual = text("docs/reference/metrics.md");
    let rules = rules();
    let rows = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next())
        .filter(|name| name.starts_with("evictcast_"));
    let mut known: BTreeSet<String> = rows
        .flat_map(|name| {
            // A template fills the unit in, so there the name breaks off before it.
            let stem = name.split("UNIT").take(1).map(str::to_owned);
            stem.chain(["bytes", "inodes", "pids"].map(|unit| name.replace("UNIT", unit)))
        })
        .collect();
    let recorded: Vec<_> = rules
        .iter()
        .filter_map(|rule| rule["record"].as_str())
        .collect();
    known.extend(recorded.iter().map(|&name| name.to_owned()));

    let dashboards = DASHBOARDS.map(parsed);
    let of_rules = rules.iter().flat_map(|rule| {
        [
            &rule["expr"],
            &rule["annotations"]["summary"],
            &rule["annotations"]["description"],
        ]
    });
    let of_panels = dashboards
        .iter()
        .flat_map(queries)
        .map(|(_, target)| &target["expr"]);
    let used: BTreeSet<_> = of_rules
        .chain(of_panels)
        .map(word)
        .flat_map(metrics_in)
        .collect();
    let unknown: Vec<_> = used.iter().filter(|&&name| !known.contains(name)).collect();
    assert!(unknown.is_empty(), "{unknown:?}");

    // The manual offers these totals for users' own panels. Ours go by pool.
    let for_users = [
        "cluster_condition:evictcast_node_condition:sum",
        "cluster_signal:evictcast_headroom:min_ratio",
    ];
    for name in recorded {
        assert!(
            used.contains(name) || for_users.contains(&name),
            "nothing reads {name}"
        );
        assert!(
            manual.contains(&format!("| `{name}` |")),
            "the manual lacks {name}"
        );
    }
}
