//! The words for why a pod is left alone.

use evictcast_formats::base::text::{list, span};
use evictcast_node::relief::obstacle::Obstacle;
use evictcast_node::relief::scheduler::{Misfit, NoRoom};

/// To follow the pod's name.
pub fn phrase(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Static => "is a static pod".to_owned(),
        Obstacle::Critical => "has a critical priority".to_owned(),
        Obstacle::DaemonSet => "belongs to a DaemonSet".to_owned(),
        Obstacle::NotReplaced => "has no controller, so nothing would replace it".to_owned(),
        Obstacle::UnknownController(kind) => {
            format!("has a controller of the kind {kind}, which might not replace it")
        }
        Obstacle::Job => "belongs to a Job, and would lose its work".to_owned(),
        Obstacle::OptedOut(key) => format!("has opted out, with the annotation {key}"),
        Obstacle::BudgetSpent(name) => {
            format!(
                "is protected by the disruption budget {name}, which lets no further pod go now"
            )
        }
        Obstacle::SeveralBudgets => {
            "has several disruption budgets, so the API server would refuse to evict it".to_owned()
        }
        Obstacle::Pinned => {
            "has a template that names this node, so its replacement would come back".to_owned()
        }
        Obstacle::MayReturn => {
            "tolerates the taint, so its replacement could come straight back".to_owned()
        }
        Obstacle::WaitsFor(pod) => format!("would not be replaced until {pod} is ready"),
        Obstacle::NoRoom(no_room) => format!("has nowhere to go ({})", misfits(no_room)),
        Obstacle::RoomUnknown(why) => format!("may have nowhere to go ({why})"),
        Obstacle::TooSlow { takes } => format!(
            "may take {} to stop, which is more than the time that is left",
            span(*takes)
        ),
        Obstacle::NoFigures => "has no figures from the kubelet yet".to_owned(),
        Obstacle::Stopping => "is being deleted already, and may not go in time".to_owned(),
        Obstacle::Refused(words) => format!("was refused by the API server ({words})"),
        Obstacle::NotNeeded => "can stay, since the plan works without moving it".to_owned(),
    }
}

fn misfits(NoRoom(counts): &NoRoom) -> String {
    if counts.is_empty() {
        return "there is no other node".to_owned();
    }
    list(counts.iter().map(|(misfit, &nodes)| {
        let fault = match misfit {
            Misfit::Unsound => "not ready or short itself".to_owned(),
            Misfit::Taint => "cordoned or tainted".to_owned(),
            Misfit::NodeAffinity => "ruled out by its node selector or affinity".to_owned(),
            Misfit::Volume => "out of its volume's reach".to_owned(),
            Misfit::Lacks(name) if name == "pods" => "full of pods".to_owned(),
            Misfit::Lacks(name) => format!("short of {name} for it"),
            Misfit::HostPort => "using its host port".to_owned(),
            Misfit::PodAffinity => "ruled out by its pod affinity".to_owned(),
            Misfit::AntiAffinity => "ruled out by pod anti-affinity".to_owned(),
            Misfit::Spread => "ruled out by its topology spread".to_owned(),
        };
        let subject = if nodes == 1 { "node is" } else { "nodes are" };
        format!("{nodes} {subject} {fault}")
    }))
}

/// For JSON.
pub fn name(obstacle: &Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Static => "static",
        Obstacle::Critical => "critical",
        Obstacle::DaemonSet => "daemonset",
        Obstacle::NotReplaced => "not-replaced",
        Obstacle::UnknownController(_) => "unknown-controller",
        Obstacle::Job => "job",
        Obstacle::OptedOut(_) => "opted-out",
        Obstacle::BudgetSpent(_) => "budget",
        Obstacle::SeveralBudgets => "several-budgets",
        Obstacle::Pinned => "pinned",
        Obstacle::MayReturn => "may-return",
        Obstacle::WaitsFor(_) => "waits-for-pod",
        Obstacle::NoRoom(_) => "no-room",
        Obstacle::RoomUnknown(_) => "room-unknown",
        Obstacle::TooSlow { .. } => "too-slow",
        Obstacle::NoFigures => "no-figures",
        Obstacle::Stopping => "stopping",
        Obstacle::Refused(_) => "refused",
        Obstacle::NotNeeded => "not-needed",
    }
}
