//! What `evictcast pods` prints.

mod order_json;
mod order_text;
pub mod terminating;

use evictcast_signals::{Layout, Qos, Resource};

use crate::pods::advice::Advice;
use crate::pods::growth::Fastest;
use crate::pods::order::{Order, Row};
use crate::pods::summary::Summary;
use crate::pods::{Active, NearLimit};
use crate::text::amount;

/// One signal's order of eviction, with all that is said about it.
pub struct Lineup<'a> {
    pub summary: &'a Summary,
    pub layout: Layout,
    pub order: Order,
    pub pods: &'a [Active<'a>],
    pub rows: Vec<Row>,
    pub fastest: Fastest,
    pub near_limits: Vec<NearLimit<'a>>,
    pub advice: Option<Advice>,
    pub notes: Vec<String>,
}

impl Lineup<'_> {
    fn resource(&self) -> Resource {
        self.order.signal.resource()
    }

    fn amount(&self, value: i64) -> String {
        amount(self.resource(), value)
    }

    fn active(&self, row: &Row) -> &Active<'_> {
        &self.pods[row.ranked.index]
    }

    /// Whether use is compared with a request under this signal.
    fn has_requests(&self) -> bool {
        matches!(self.resource(), Resource::Memory | Resource::Storage)
    }

    /// What gives a pod its place, besides its priority.
    fn why(&self, row: &Row) -> String {
        let (listed, request) = (self.active(row).listed, row.ranked.request);
        let standing = match (row.ranked.usage, self.resource()) {
            _ if row.ranked.is_exempt && listed.pod.is_static => "exempt: a static pod".to_owned(),
            _ if row.ranked.is_exempt => "exempt: a critical priority".to_owned(),
            (None, _) => "no figures yet, which puts it ahead".to_owned(),
            (Some(_), Resource::Pids) => "by priority, then by processes".to_owned(),
            (Some(0), Resource::Inodes) => "uses no inodes".to_owned(),
            (Some(_), Resource::Inodes) => "uses inodes, which cannot be requested".to_owned(),
            (Some(0), _) if request == 0 => "uses none".to_owned(),
            (Some(_), _) if request == 0 => "requests none".to_owned(),
            (Some(usage), _) if usage > request => {
                format!("{} over its request", self.amount(usage.saturating_sub(request)))
            }
            (Some(_), _) => "within its request".to_owned(),
        };
        let tie = if row.ranked.is_tied { "; tied with the next" } else { "" };
        format!("{standing}{tie}{}", if listed.deadline.is_some() { "; terminating" } else { "" })
    }
}

fn qos_name(qos: Qos) -> &'static str {
    match qos {
        Qos::Guaranteed => "Guaranteed",
        Qos::Burstable => "Burstable",
        Qos::BestEffort => "BestEffort",
    }
}
