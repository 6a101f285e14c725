//! `drill`: real, bounded pressure on one signal.
//!
//! The plan and the regulator are pure, and make every decision. The rest reads the node and
//! carries the decisions out.

mod ballast;
mod cgroup;
mod error;
mod holder;
mod meter;
mod plan;
mod regulator;
pub(crate) mod report;
mod request;
mod site;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ballast::Ballast;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::say;
use evictcast_node::host::Host;
use evictcast_node::model::node::Node;
pub(crate) use holder::serve as serve_as_holder;
use plan::Plan;
use regulator::{DrillEnd, DrillProgress, Fault, Regulator};
pub(crate) use request::{Aim, LONGEST, Request, SIGNALS, Size};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::drill::error::CgroupError;

/// The hidden command by which the binary starts itself to hold ballast.
pub(crate) const HOLDER_COMMAND: &str = "drill-holder";

/// Short against a pass, so that the drill lets go before the kubelet sees a line crossed.
const TICK: Duration = Duration::from_millis(200);
const PROGRESS_PERIOD: Duration = Duration::from_secs(10);

pub(crate) struct DrillResult {
    pub ending: DrillEnd,
    took: Duration,
    progress: DrillProgress,
    /// For memory and PIDs: the cgroup's name, or why there was none.
    cgroup: Option<Result<String, CgroupError>>,
}

pub(crate) fn plan(host: &Host, node: &Node, request: &Request) -> Result<Plan, Failure> {
    Plan::new(request, &site::survey(host, node, request.signal)?)
}

/// Applies the pressure. It has been released by the time this returns.
pub(crate) fn run(host: &Host, node: &Node, plan: &Plan) -> Result<DrillResult, Failure> {
    let kind = site::ballast_kind(host, node, plan).map_err(Failure::environment)?;
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&interrupted))
            .map_err(Failure::no_signal_handler)?;
    }

    let mut ballast = Ballast::new(kind, plan);
    let cgroup = ballast.cgroup();
    if let Some(Err(why)) = &cgroup {
        say(format!("The ballast has no cgroup of its own: {why}"));
    }

    let began = Instant::now();
    let mut regulator = Regulator::new(plan);
    let mut next_line = Duration::ZERO;
    let ending = loop {
        if interrupted.load(Ordering::Relaxed) {
            break DrillEnd::Interrupted;
        }
        if node
            .kubelet_process()
            .is_some_and(|kubelet| !kubelet.is_running(host))
        {
            break DrillEnd::Fault(Fault::KubeletStopped);
        }
        let readings = meter::read(host, node);
        let now = began.elapsed();
        let step = regulator.step(now, &readings);
        if let Err(ending) = step.and_then(|held| {
            ballast
                .resize(held)
                .map_err(|error| DrillEnd::Fault(Fault::Ballast(error)))
        }) {
            break ending;
        }
        if now >= next_line || regulator.progress.arrived == Some(now) {
            // If stderr blocks, so does the drill. The holders' leases then run out, which is safe.
            say(report::progress_line(plan, now, &regulator.progress));
            next_line = now + PROGRESS_PERIOD;
        }
        std::thread::sleep(TICK);
    };
    drop(ballast);
    Ok(DrillResult {
        ending,
        took: began.elapsed(),
        progress: regulator.progress,
        cgroup,
    })
}
