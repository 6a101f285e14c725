//! What `pods` says of the limits of a pod's own.

use evictcast_formats::base::text::{bytes, count, date, list, span};
use evictcast_formats::terms::roughly;
use evictcast_node::advice;
use evictcast_node::pods::limits::{Holder, LimitKind, OwnLimit, PastKill, TimeLeft};
use serde_json::{Value, json};

use crate::pods::headline::Headline;
use crate::table::{BAD, CAUTION, DIM, PLAIN, Table, cell};

pub(crate) fn holder_name(holder: Holder) -> String {
    match holder {
        Holder::Volume(name) => format!("the volume {name}"),
        Holder::Layer(name) => format!("the writable layer of {name}"),
        Holder::Logs(name) => format!("the logs of {name}"),
    }
}

/// What is said of a limit of one kind.
struct LimitText {
    first_line: String,
    /// Where the limit and the figure come from.
    background: Vec<String>,
}

pub(super) fn headline(near: &OwnLimit) -> Headline {
    let text = if near.kind.is_memory() {
        memory(near)
    } else {
        storage(near)
    };
    let mut details = Vec::new();
    if !near.is_over()
        && let Some(left) = near.time_left
    {
        details.push(match left {
            TimeLeft::Forecast(left) => {
                format!(
                    "The agent expects it to meet the limit in {}.",
                    roughly(left)
                )
            }
            TimeLeft::AtRate { left, over } => format!(
                "At the rate of the last {} it meets the limit in {}.",
                span(over),
                roughly(left)
            ),
        });
    }
    details.extend(text.background);
    if let Some((holder, held)) = near.holder {
        details.push(format!(
            "The largest part is {}, with {}.",
            holder_name(holder),
            bytes(held)
        ));
    }
    details.push(advice::for_own_limit(near).to_string());
    Headline {
        first_line: text.first_line,
        details,
    }
}

fn memory(near: &OwnLimit) -> LimitText {
    let pod = near.pod;
    let limit = bytes(near.limit);
    let whose = if near.part.is_empty() {
        "its own memory limit".to_owned()
    } else {
        format!("the memory limit of its container {}", near.part)
    };
    let fate = match near.throttled_at {
        Some(level) => format!("is throttled from {} on", bytes(level)),
        None => "is OOM-killed if it reaches that".to_owned(),
    };
    let first_line = match near.usage {
        Some(used) => format!(
            "{pod} uses {} of {limit}, {whose}, and {fate}.",
            bytes(used)
        ),
        None => format!("{pod} was OOM-killed, and is not running. {limit} is {whose}."),
    };
    let mut background = Vec::new();
    if let Some(PastKill { restarts, time, .. }) = near.last_kill {
        let when = time
            .map(|time| format!(", at {} UTC", date(time)))
            .unwrap_or_default();
        background.push(format!(
            "It has restarted {}, and its last exit was an OOM kill{when}. That is no eviction.",
            count(restarts as usize, "time")
        ));
    }
    if near.includes_cache {
        background.push(
            "The summary has no RSS, so this is the working set, which includes page cache."
                .to_owned(),
        );
    }
    LimitText {
        first_line,
        background,
    }
}

fn storage(near: &OwnLimit) -> LimitText {
    let pod = near.pod;
    let used = bytes(near.usage.unwrap_or(0));
    let limit = bytes(near.limit);
    let first_line = if near.is_over() {
        format!(
            "{pod} is evicted at the next pass: it uses {used} of storage, over its own limit of \
             {limit}."
        )
    } else {
        format!(
            "{pod} uses {used} of its own storage limit of {limit}, and is evicted if it passes \
             that."
        )
    };
    let origin = match (near.kind, &near.set_by()[..]) {
        (LimitKind::EmptyDir, _) => {
            format!("The limit is the sizeLimit of the emptyDir {}.", near.part)
        }
        (LimitKind::Container, names) => format!("The container {} sets the limit.", list(names)),
        (_, [name]) => format!(
            "The container {name} sets the limit, and the whole pod's use counts against it."
        ),
        (_, names) => format!(
            "The limit is the sum of those of the containers {}.",
            list(names)
        ),
    };
    LimitText {
        first_line,
        background: vec![origin],
    }
}

pub(super) fn table(limits: &[OwnLimit]) -> String {
    if limits.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&["POD", "RESOURCE", "OF", ">USE", ">LIMIT", ">TIME LEFT", ""]);
    for near in limits {
        let share = near.share().map(|share| {
            format!(
                "{:.0}% used{}",
                (share * 100.0).floor(),
                if near.includes_cache {
                    ", with page cache"
                } else {
                    ""
                }
            )
        });
        let kill = near
            .last_kill
            .map(|kill| format!("OOM-killed, {}", count(kill.restarts as usize, "restart")));
        let state = if near.is_over() {
            cell(BAD, "over: evicted at the next pass")
        } else {
            cell(
                if near.is_threat() { CAUTION } else { DIM },
                share.into_iter().chain(kill).collect::<Vec<_>>().join("; "),
            )
        };
        let left = match near.time_left {
            Some(left) if !near.is_over() => roughly(left.get()),
            _ => "-".to_owned(),
        };
        let texts = [
            near.pod.to_string(),
            near.kind.noun().to_owned(),
            near.kind.holder(near.part),
            near.usage.map_or("unknown".to_owned(), bytes),
            bytes(near.limit),
            left,
        ];
        table.row(
            texts
                .into_iter()
                .map(|text| cell(PLAIN, text))
                .chain([state]),
        );
    }
    format!(
        "Near a limit of their own, which needs no node pressure:\n{}",
        table.render()
    )
}

pub(super) fn json(near: &OwnLimit) -> Value {
    let mut value = json!(near.to_status());
    value["resource"] = near.kind.noun().into();
    value["threat"] = near.is_threat().into();
    value["last_oom_kill"] = json!(
        near.last_kill
            .map(|kill| json!({"time": kill.time, "restarts": kill.restarts}))
    );
    value
}
