//! The rules that are compared: ours as shipped, the standard ones, and two baselines.

use std::path::Path;

use serde::Deserialize;

pub(crate) const PAGE: &str = "EvictionImminent";
pub(crate) const TICKET: &str = "EvictionForecast";

#[derive(Clone, Deserialize)]
pub(crate) struct Rule {
    /// A recording rule has none.
    #[serde(default)]
    pub alert: String,
    #[serde(default)]
    record: String,
    pub expr: String,
    #[serde(rename = "for")]
    wait: Option<String>,
}

/// The page and the ticket. The page's rule only folds the nodes of one incident together, and each
/// node is scored alone here, so its gauge stands for it.
pub(crate) fn ours() -> Vec<Rule> {
    let mut ours = read(&[
        "deploy/prometheus/evictcast.rules.yaml",
        "deploy/prometheus/evictcast-extra.rules.yaml",
    ]);
    ours.retain(|rule| rule.alert == TICKET);
    for ticket in &mut ours {
        // The rest only joins the tickets of one disk, and those of a node count as one here.
        let (condition, _) = ticket.expr.split_once(" unless ").unwrap();
        ticket.expr = condition.to_owned();
    }
    let page = Rule {
        alert: PAGE.to_owned(),
        record: String::new(),
        expr: "evictcast_eviction_imminent == 1".to_owned(),
        wait: None,
    };
    ours.insert(0, page);
    ours
}

/// The rules of some files in this project. Prometheus records nothing over the past, so each name
/// of a
/// recording rule is replaced with its expression.
pub(crate) fn read(paths: &[&str]) -> Vec<Rule> {
    #[derive(Deserialize)]
    struct File {
        groups: Vec<Group>,
    }
    #[derive(Deserialize)]
    struct Group {
        rules: Vec<Rule>,
    }
    let groups = |path: &&str| {
        let text =
            std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
        serde_saphyr::from_str::<File>(&text).unwrap().groups
    };
    let (records, mut alerts): (Vec<_>, Vec<_>) = paths
        .iter()
        .flat_map(groups)
        .flat_map(|group| group.rules)
        .partition(|rule| rule.alert.is_empty());
    for alert in &mut alerts {
        for record in records.iter().rev() {
            alert.expr = inlined(&alert.expr, record);
        }
    }
    alerts
}

/// The expression with each use of a recording rule spelled out. Matchers on a use go into the
/// rule's first selector.
fn inlined(expr: &str, record: &Rule) -> String {
    let mut pieces = expr.split(&record.record);
    let first = pieces.next().unwrap().to_owned();
    pieces.fold(first, |before, after| {
        match after
            .strip_prefix('{')
            .and_then(|rest| rest.split_once('}'))
        {
            Some((matchers, after)) => format!(
                "{before}({}){after}",
                record.expr.replacen('{', &format!("{{{matchers},"), 1)
            ),
            None => format!("{before}({}){after}", record.expr),
        }
    })
}

pub(crate) fn seconds(span: &str) -> i64 {
    humantime::parse_duration(span)
        .unwrap()
        .as_secs()
        .cast_signed()
}

impl Rule {
    pub(crate) fn wait(&self) -> i64 {
        self.wait.as_deref().map_or(0, seconds)
    }

    /// `predict_linear` aimed at each of the kubelet's thresholds, and at a full disk.
    pub(crate) fn linear(window: &str, ahead: &str, wait: &str) -> Self {
        Self::baseline(
            &format!("predict_linear over {window}, {ahead} ahead"),
            wait,
            |left, _| format!("predict_linear({left}[{window}], {}) < 0", seconds(ahead)),
        )
    }

    /// Less than a share of capacity above one of them.
    pub(crate) fn margin(percent: f64, wait: &str) -> Self {
        Self::baseline(&format!("Margin of {percent}%"), wait, |left, capacity| {
            format!("{left} / ignoring (kind) group_left {capacity} < {percent} / 100")
        })
    }

    fn baseline(name: &str, wait: &str, test: impl Fn(&str, &str) -> String) -> Self {
        let guarded = ["bytes", "inodes", "pids"].map(|unit| {
            let left = format!("evictcast_threshold_headroom_{unit}");
            test(&left, &format!("evictcast_signal_capacity_{unit}"))
        });
        let full = test("node_filesystem_avail_bytes", "node_filesystem_size_bytes");
        Self {
            alert: format!("{name}, for {wait}"),
            record: String::new(),
            expr: format!("{} or {full}", guarded.join(" or ")),
            wait: Some(wait.to_owned()),
        }
    }
}
