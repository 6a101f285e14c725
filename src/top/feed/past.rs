//! Fills the trails of the nodes on the screen with their last hour, one node at a time.

use std::cell::OnceCell;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use evictcast_formats::storage::entry::Entry;
use evictcast_formats::trail::{REACH, Trail};
use evictcast_history::prometheus::{Prometheus, ScrapedNode};
use evictcast_history::replay::from_prometheus;
use evictcast_net::agent::AgentPod;
use evictcast_net::cluster::Cluster;
use evictcast_net::prometheus::series::Grid;
use evictcast_signals::{Observation, Reading, Sample, Signal};
use jiff::Timestamp;

use super::TICK;
use crate::top::board::{Board, NodeRow, Past, SharedBoard};

/// In seconds. It is a usual interval between scrapes.
const STEP: i64 = 30;
const RETRY_PERIOD: Duration = Duration::from_mins(1);

/// Looking for the cluster's Prometheus can take seconds, so the first thread to need it does that.
pub(crate) type LazyPrometheus =
    Arc<LazyLock<Option<Prometheus>, Box<dyn FnOnce() -> Option<Prometheus> + Send>>>;

pub(super) fn fetch_all(cluster: &Cluster, prometheus: &LazyPrometheus, board: &SharedBoard) {
    let mut scraped_nodes = OnceCell::new();
    let mut listed = Instant::now();
    loop {
        std::thread::sleep(TICK);
        let Some((name, agent)) = next_wanted(&board.lock()) else {
            continue;
        };
        // Nodes may have joined.
        if listed.elapsed() > RETRY_PERIOD {
            scraped_nodes.take();
            listed = Instant::now();
        }
        let may_have_agent = board.lock().has_agent_search_failed;
        let of_agent = agent.map(|agent| cluster.wait(agent.history(&cluster.api)));
        let found = match (of_agent, &***prometheus) {
            (Some(Ok(trail)), _) => Ok(Found::Agents(trail)),
            (_, Some(prometheus)) => of_prometheus(prometheus, &scraped_nodes, &name),
            (Some(Err(why)), None) => Err(format!("the agent gave no past: {why}")),
            (None, None) if may_have_agent => {
                Err("the agents' pods could not be listed".to_owned())
            }
            (None, None) => Err("no agent or Prometheus was found".to_owned()),
        };

        let mut board = board.lock();
        let Some(row) = board.nodes.get_mut(&name) else {
            continue;
        };
        row.past_asked = Some(Instant::now());
        row.past = match found {
            Ok(Found::Agents(trail)) => {
                row.trail.extend_back(trail);
                Past::Agent
            }
            Ok(Found::Scraped {
                samples,
                approximate,
            }) => add_scraped(row, samples, approximate),
            Err(why) => Past::Nowhere(why),
        };
    }
}

enum Found {
    Agents(Trail),
    Scraped {
        /// Each with its second.
        samples: Vec<(i64, Sample)>,
        approximate: Vec<Signal>,
    },
}

/// Other exporters count memory a little otherwise than the kubelet does. The step from their
/// figures to ours would look like a fall, so theirs are moved to meet ours.
fn add_scraped(
    row: &mut NodeRow,
    mut samples: Vec<(i64, Sample)>,
    approximate: Vec<Signal>,
) -> Past {
    for &signal in &approximate {
        let offset = offset_of(signal, row, &samples);
        for (_, sample) in &mut samples {
            let moved = sample
                .observation(signal)
                .zip(offset)
                .map(|(seen, offset)| {
                    let available = seen.available.saturating_add(offset);
                    Reading::Known(Observation { available, ..seen })
                });
            sample.set(
                signal,
                moved.unwrap_or(Reading::Unreadable("it does not fit".into())),
            );
        }
    }
    let mut trail = Trail::default();
    for (second, sample) in &samples {
        if sample.observations().next().is_some() {
            trail.push(*second, sample);
        }
    }
    if trail.points().is_empty() {
        return Past::Nowhere("Prometheus's figures do not fit the kubelet's".to_owned());
    }
    row.trail.extend_back(trail);
    Past::Prometheus(approximate)
}

/// What our first reading has more than Prometheus's of that time. It is `None` if Prometheus has
/// none of that time, or if its figures are of something else, such as another disk.
fn offset_of(signal: Signal, row: &NodeRow, samples: &[(i64, Sample)]) -> Option<i64> {
    let &(second, ours) = row.trail.curve(signal).first()?;
    let capacity = row
        .state
        .as_ref()?
        .signals
        .iter()
        .find(|it| it.signal == signal)?
        .seen
        .capacity;
    let known = samples
        .iter()
        .filter_map(|(at, sample)| Some((*at, sample.observation(signal)?)));
    let (at, theirs) = known.min_by_key(|(at, _)| at.abs_diff(second))?;
    let is_same_thing = theirs.capacity.abs_diff(capacity) <= capacity.unsigned_abs() / 50;
    ((at - second).abs() <= 2 * STEP && is_same_thing)
        .then(|| ours.saturating_sub(theirs.available))
}

fn next_wanted(board: &Board) -> Option<(String, Option<AgentPod>)> {
    board.open.iter().chain(&board.visible).find_map(|name| {
        let row = board.nodes.get(name)?;
        let is_due_again = board.is_open(name)
            && matches!(row.past, Past::Nowhere(_))
            && row.past_asked.is_some_and(|at| at.elapsed() > RETRY_PERIOD);
        let is_wanted = (row.past == Past::NotAskedYet || is_due_again) && row.state.is_some();
        is_wanted.then(|| (name.clone(), row.agent.clone()))
    })
}

fn of_prometheus(
    prometheus: &Prometheus,
    known_nodes: &OnceCell<Vec<ScrapedNode>>,
    name: &str,
) -> Result<Found, String> {
    let failed = |why| format!("Prometheus gave no past: {why}");
    let now = Timestamp::now().as_second();
    let grid = Grid::between(now - REACH, now, STEP);
    if known_nodes.get().is_none() {
        let list = prometheus.nodes(grid).map_err(failed)?;
        known_nodes.get_or_init(|| list.nodes);
    }
    let mut nodes = known_nodes
        .get()
        .into_iter()
        .flatten()
        .filter(|it| it.own_name == name);
    let node = match (nodes.next(), nodes.next()) {
        (Some(only), None) => only,
        (Some(_), Some(_)) => return Err("Prometheus has several nodes of this name".to_owned()),
        (None, _) => return Err("Prometheus does not have this node".to_owned()),
    };
    let mut samples = Vec::new();
    let add = |entry| {
        if let Entry::Sample(timed) = entry {
            samples.push((timed.time.as_second(), timed.sample));
        }
    };
    let trust = from_prometheus::entries(prometheus, node, grid, add).map_err(failed)?;
    Ok(Found::Scraped {
        samples,
        approximate: trust.approximate,
    })
}
