//! The rules that are compared: ours as shipped, the standard ones, and two baselines.

use std::path::Path;

use serde::Deserialize;

pub const PAGE: &str = "EvictionImminent";
pub const TICKET: &str = "EvictionForecast";

#[derive(Clone, Deserialize)]
pub struct Rule {
    /// A recording rule has none.
    #[serde(default)]
    pub alert: String,
    pub expr: String,
    #[serde(rename = "for")]
    wait: Option<String>,
}

/// The alerting rules of a file in this project.
pub fn read(path: &str) -> Vec<Rule> {
    #[derive(Deserialize)]
    struct File {
        groups: Vec<Group>,
    }
    #[derive(Deserialize)]
    struct Group {
        rules: Vec<Rule>,
    }
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
    let file: File = serde_saphyr::from_str(&text).unwrap();
    file.groups.into_iter().flat_map(|group| group.rules).collect()
}

pub fn seconds(span: &str) -> i64 {
    humantime::parse_duration(span).unwrap().as_secs().cast_signed()
}

impl Rule {
    pub fn wait(&self) -> i64 {
        self.wait.as_deref().map_or(0, seconds)
    }

    /// `predict_linear` aimed at each of the kubelet's thresholds, and at a full disk.
    pub fn linear(window: &str, ahead: &str, wait: &str) -> Self {
        Self::baseline(&format!("predict_linear over {window}, {ahead} ahead"), wait, |left, _| {
            format!("predict_linear({left}[{window}], {}) < 0", seconds(ahead))
        })
    }

    /// Less than a share of capacity above one of them.
    pub fn margin(percent: f64, wait: &str) -> Self {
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
            expr: format!("{} or {full}", guarded.join(" or ")),
            wait: Some(wait.to_owned()),
        }
    }
}
