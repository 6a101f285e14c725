//! Reads from the kubelet's `/metrics` how many pods it has evicted and turned away.

use std::collections::BTreeMap;

/// Each count is since the kubelet started.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KubeletCounters {
    /// When that was, in Unix seconds.
    started: Option<f64>,
    /// By the label `eviction_signal`, which is a signal or a kind of storage limit.
    pub evictions: BTreeMap<String, u64>,
    /// Kubelets before 1.32 count none.
    pub rejections: u64,
}

impl KubeletCounters {
    pub fn parse(metrics: &str) -> Self {
        let mut counters = Self::default();
        for line in metrics.lines() {
            if let Some(time) = line.strip_prefix("process_start_time_seconds ") {
                counters.started = time.trim().parse().ok();
            } else if let Some((label, count)) = series(line, "kubelet_evictions{eviction_signal=")
            {
                counters.evictions.insert(label.to_owned(), count);
            } else if let Some((_, count)) =
                series(line, "kubelet_admission_rejections_total{reason=")
            {
                counters.rejections = counters.rejections.saturating_add(count);
            }
        }
        counters
    }

    /// How far each count has risen. A kubelet that has restarted in between began again at zero.
    #[must_use]
    pub fn since(&self, before: &Self) -> Self {
        let mut rise = self.clone();
        if self.has_restarted_since(before) {
            return rise;
        }
        rise.rejections -= before.rejections;
        for (label, count) in &mut rise.evictions {
            *count -= before.evictions_for(label);
        }
        rise
    }

    fn has_restarted_since(&self, before: &Self) -> bool {
        // The start is worked out from the time of boot, which moves a little with the clock.
        let starts = self.started.zip(before.started);
        starts.is_some_and(|(now, then)| (now - then).abs() > 5.0)
            || self.rejections < before.rejections
            || before
                .evictions
                .iter()
                .any(|(label, count)| self.evictions_for(label) < *count)
    }

    fn evictions_for(&self, label: &str) -> u64 {
        self.evictions.get(label).copied().unwrap_or(0)
    }
}

/// The value of a series' only label, and its count.
fn series<'a>(line: &'a str, start: &str) -> Option<(&'a str, u64)> {
    let (label, count) = line
        .strip_prefix(start)?
        .strip_prefix('"')?
        .split_once("\"} ")?;
    Some((label, count.trim().parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counters(started: &str, evictions: u64) -> KubeletCounters {
        KubeletCounters::parse(&format!(
            "process_start_time_seconds \
             {started}\nkubelet_evictions{{eviction_signal=\"memory.available\"}} \
             {evictions}\nkubelet_admission_rejections_total{{reason=\"Evicted\"}} \
             2\nkubelet_admission_rejections_total{{reason=\"OutOfcpu\"}} 1\n"
        ))
    }

    #[test]
    fn a_restart_hides_no_eviction() {
        let before = counters("1.7987e+09", 3);
        let rise = |now: KubeletCounters| {
            let rise = now.since(&before);
            (rise.evictions["memory.available"], rise.rejections)
        };
        assert_eq!(rise(counters("1.7987e+09", 4)), (1, 0));
        assert_eq!(rise(counters("1.7987e+09", 1)), (1, 3));
        assert_eq!(rise(counters("1.7988e+09", 3)), (3, 3));
    }
}
