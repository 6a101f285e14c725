//! Follows the use of every pod's own limits, and forecasts when each is met.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evictcast_formats::base::log::Log;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::terms::time_left;
use evictcast_node::host::memory_meters::{CgroupMemory, PodPart};
use evictcast_node::pods::limit_watch::{LimitUse, LimitWatch};
use evictcast_node::pods::limits::OwnLimit;
use evictcast_node::pods::{ActivePod, memory_limits};

use crate::death_log::DeathLog;

/// A use that rises by one part in this many of its limit between two rounds is followed closely.
const RISE: i64 = 100;

pub(super) struct Limits {
    /// By pod uid.
    watches: BTreeMap<String, LimitWatch>,
    deaths: DeathLog,
    log: Log,
}

impl Limits {
    pub(super) fn new(deaths: DeathLog, log: Log) -> Self {
        Self {
            deaths,
            watches: BTreeMap::new(),
            log,
        }
    }

    /// Takes all the limits of a round. Returns whether any of them calls for another round soon.
    pub(super) fn follow(
        &mut self,
        at: Duration,
        limits: &mut [OwnLimit],
        cgroups: &BTreeMap<PodPart, CgroupMemory>,
    ) -> bool {
        let uids: BTreeSet<&String> = limits.iter().map(|limit| &limit.pod.uid).collect();
        self.watches.retain(|uid, _| uids.contains(uid));

        let mut is_moving = false;
        for limit in limits {
            let is_from_kernel = memory_limits::take_from_cgroup(limit, cgroups);
            let has_risen = self.observe(at, limit);
            // The cgroups are read between rounds too. The kubelet's figures come only with one.
            if limit.is_threat() || (has_risen && !is_from_kernel) {
                is_moving = true;
            }
        }
        is_moving
    }

    /// Takes only the cgroups' figures, between two rounds. Returns whether a limit is a threat.
    pub(super) fn follow_memory(
        &mut self,
        at: Duration,
        pods: &[ListedPod],
        cgroups: &BTreeMap<PodPart, CgroupMemory>,
    ) -> bool {
        let now = jiff::Timestamp::now();
        let mut has_threat = false;
        for listed in pods {
            let unmeasured = ActivePod {
                listed,
                stats: None,
                usage: None,
            };
            for mut limit in memory_limits::of(&unmeasured, Some(now)) {
                if memory_limits::take_from_cgroup(&mut limit, cgroups) {
                    self.observe(at, &mut limit);
                    has_threat |= limit.is_threat();
                }
            }
        }
        has_threat
    }

    /// Feeds the limit's forecast, and gives the limit what that expects. Returns whether its use
    /// has risen.
    fn observe(&mut self, at: Duration, limit: &mut OwnLimit) -> bool {
        let OwnLimit {
            pod, kind, part, ..
        } = *limit;
        let was_lately_killed = limit.last_kill.is_some_and(|kill| kill.is_recent)
            && !self.deaths.was_killed_for_the_node(&pod.uid, part);
        // A container that waits to be restarted has no use to follow.
        limit.is_warning = was_lately_killed;
        // A working set that rises may be page cache alone.
        let Some(usage) = limit.usage.filter(|_| !limit.includes_cache) else {
            return false;
        };
        let watch = self.watches.entry(pod.uid.clone()).or_default();
        let rise = usage.saturating_sub(watch.last_use(limit).unwrap_or(usage));
        let restarts = pod
            .containers
            .iter()
            .filter(|status| kind.is_memory() && (part.is_empty() || status.name == part))
            .map(|status| i64::from(status.restarts));
        let measured = LimitUse {
            kind,
            part,
            instance: restarts.sum(),
            was_lately_killed,
            usage,
            limit: limit.limit,
        };
        let begun = watch.observe(at, measured);
        if usage < limit.limit
            && let Some(forecast) = begun.and_then(|outlook| outlook.forecast)
        {
            self.log.warn(format!(
                "{pod} meets its {} limit ({}) in {}",
                kind.noun(),
                kind.holder(part),
                time_left(forecast)
            ));
        }
        watch.annotate(at, limit);
        rise > limit.limit / RISE
    }
}
