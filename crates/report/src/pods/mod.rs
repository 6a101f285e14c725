//! What `evictcast pods` prints.

mod headline;
mod limits;
pub mod order_json;
pub mod order_text;
pub mod terminating;

use evictcast_formats::base::text::amount;
use evictcast_node::model::ranking::EvictionRanking;
use evictcast_node::pods::order::Row;
use evictcast_signals::Resource;

/// What gives a pod its place, besides its priority.
pub fn why(ranking: &EvictionRanking, row: &Row) -> String {
    let listed = ranking.pod(row);
    let request = row.ranked.request;
    let standing = if row.ranked.is_exempt && listed.pod.is_static {
        "exempt: a static pod".to_owned()
    } else if row.ranked.is_exempt {
        "exempt: a critical priority".to_owned()
    } else {
        match (row.ranked.usage, ranking.resource()) {
            (None, _) => "no figures yet, which puts it ahead".to_owned(),
            (Some(_), _) if ranking.usage(row).is_none() => {
                "this figure is missing, and the kubelet counts it as 0".to_owned()
            }
            (Some(_), Resource::Pids) => "by priority, then by processes".to_owned(),
            (Some(0), Resource::Inodes) => "uses no inodes".to_owned(),
            (Some(_), Resource::Inodes) => "uses inodes, which cannot be requested".to_owned(),
            (Some(0), _) if request == 0 => "uses none".to_owned(),
            (Some(_), _) if request == 0 => "requests none".to_owned(),
            (Some(usage), _) if usage > request => {
                format!(
                    "{} over its request",
                    show(ranking, usage.saturating_sub(request))
                )
            }
            (Some(_), _) => "within its request".to_owned(),
        }
    };
    let tie = if row.ranked.is_tied {
        "; tied with the next"
    } else {
        ""
    };
    format!(
        "{standing}{tie}{}",
        if listed.deadline.is_some() {
            "; terminating"
        } else {
            ""
        }
    )
}

fn show(ranking: &EvictionRanking, value: i64) -> String {
    amount(ranking.resource(), value)
}
