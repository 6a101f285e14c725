//! The annotations by which a pod asks not to be moved.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

pub const DO_NOT_MOVE: &str = "evictcast/do-not-move";

#[derive(Clone, Debug, Default, Deserialize)]
pub struct OptOuts {
    #[serde(rename = "evictcast/do-not-move")]
    ours: Option<String>,
    #[serde(rename = "karpenter.sh/do-not-disrupt")]
    karpenter: Option<String>,
    #[serde(rename = "karpenter.sh/do-not-evict")]
    early_karpenter: Option<String>,
    #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict")]
    autoscaler: Option<String>,
    #[serde(rename = "descheduler.alpha.kubernetes.io/prefer-no-eviction")]
    descheduler: Option<String>,
}

impl OptOuts {
    pub fn do_not_move() -> Self {
        Self {
            ours: Some("true".to_owned()),
            ..Self::default()
        }
    }

    /// The annotation that protects the pod now. Whoever wrote `True` or `yes` meant to protect it,
    /// so any value counts unless it plainly allows the move.
    pub fn in_force(&self, started: Option<Timestamp>, now: Timestamp) -> Option<&'static str> {
        let is_not = |value: &Option<String>, allowing: &str| {
            value
                .as_ref()
                .is_some_and(|value| !value.trim().eq_ignore_ascii_case(allowing))
        };
        // Karpenter's value may also be a duration, counted from the pod's start.
        let has_lapsed = || {
            let period: SignedDuration = self.karpenter.as_ref()?.parse().ok()?;
            Some(now.duration_since(started?) > period)
        };
        if is_not(&self.ours, "false") {
            Some(DO_NOT_MOVE)
        } else if is_not(&self.karpenter, "false") && has_lapsed() != Some(true) {
            Some("karpenter.sh/do-not-disrupt")
        } else if is_not(&self.early_karpenter, "false") {
            Some("karpenter.sh/do-not-evict")
        } else if is_not(&self.autoscaler, "true") {
            Some("cluster-autoscaler.kubernetes.io/safe-to-evict")
        } else if self.descheduler.is_some() {
            // The descheduler does not look at the value.
            Some("descheduler.alpha.kubernetes.io/prefer-no-eviction")
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_protects_unless_it_plainly_allows_the_move() {
        let started = Timestamp::UNIX_EPOCH;
        let now = started + SignedDuration::from_hours(1);
        for (key, value, protects) in [
            (DO_NOT_MOVE, "true", true),
            (DO_NOT_MOVE, "Yes", true),
            (DO_NOT_MOVE, "False", false),
            ("karpenter.sh/do-not-disrupt", "true", true),
            ("karpenter.sh/do-not-disrupt", "1h30m", true),
            ("karpenter.sh/do-not-disrupt", "5m", false),
            (
                "cluster-autoscaler.kubernetes.io/safe-to-evict",
                "false",
                true,
            ),
            (
                "cluster-autoscaler.kubernetes.io/safe-to-evict",
                "true",
                false,
            ),
            (
                "descheduler.alpha.kubernetes.io/prefer-no-eviction",
                "",
                true,
            ),
        ] {
            let opt_outs = OptOuts::deserialize(json!({key: value})).unwrap();
            let expected = protects.then_some(key);
            assert_eq!(opt_outs.in_force(Some(started), now), expected, "{value}");
        }
    }
}
