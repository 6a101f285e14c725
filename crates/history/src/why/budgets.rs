//! Which deaths broke a disruption budget, and what protects a workload that was moved.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use evictcast_formats::base::text::count;
use evictcast_formats::kube::budget::Budget;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::advice::Protection;
use evictcast_node::deaths::{LEAD_TIME, SKEW};

use super::case::Case;
use super::concern::workload_of;
use super::facts::Facts;
use super::sources::Sources;
use crate::prometheus::workloads::ShortBudget;

#[derive(Clone, Debug)]
pub struct BrokenBudget {
    pub namespace: String,
    pub name: String,
    sign: BreakSign,
}

#[derive(Clone, Copy, Debug)]
enum BreakSign {
    /// Prometheus has it with too few healthy pods.
    Measured,
    /// More of its pods died at once than it allows now.
    Counted { most_down: usize },
}

/// The kubelet and the kernel heed no budget.
fn ignores_budgets(case: &Case) -> bool {
    case.death.cause.is_eviction() || case.death.cause == DeathCause::OomNode
}

fn is_move(case: &Case) -> bool {
    matches!(
        case.death.cause,
        DeathCause::Drained | DeathCause::NodeShutdown
    )
}

/// The budgets that select the pod, if that is known.
fn budgets_of<'a>(case: &Case, facts: &'a Facts) -> Option<Vec<&'a Budget>> {
    let pod = &case.death.pod;
    let budgets = facts.budgets(&pod.namespace)?;
    if budgets.is_empty() {
        return Some(Vec::new());
    }
    let (workload, _) = workload_of(case, pod, facts);
    let own = case.object.as_ref().map(|object| &object.labels);
    let labels = own.or(facts.workload(&workload).map(|now| &now.labels))?;
    Some(budgets.iter().filter(|it| it.selects(labels)).collect())
}

/// The newest case comes first.
pub(super) fn add(sources: &Sources, facts: &mut Facts, cases: &mut [Case]) {
    if let Some(cluster) = sources.cluster {
        let concerned = cases.iter().filter(|it| ignores_budgets(it) || is_move(it));
        let namespaces: BTreeSet<_> = concerned.map(|it| it.death.pod.namespace.clone()).collect();
        facts.ask_for_pods(cluster, namespaces.clone());
        facts.ask_for_budgets(cluster, namespaces);
    }
    let measured = measure(sources, cases);

    // By budget, the Unix seconds of its pods' deaths so far.
    let mut deaths: BTreeMap<(&str, &str), Vec<i64>> = BTreeMap::new();
    for case in cases.iter_mut().rev() {
        let selecting = budgets_of(case, facts);
        if is_move(case) {
            let (workload, _) = workload_of(case, &case.death.pod, facts);
            case.protection = Protection {
                has_budget: selecting.as_ref().map(|budgets| !budgets.is_empty()),
                replicas: facts.replicas(&workload),
            };
        }
        if !ignores_budgets(case) {
            continue;
        }
        let mut broken = measured
            .iter()
            .find(|short| was_broken_by(short, case, selecting.as_deref()))
            .map(|short| (short.name.as_str(), BreakSign::Measured));
        for budget in selecting.into_iter().flatten() {
            // A replacement takes longer than this to become ready.
            let mut at_once = 1;
            if let Some(died) = case.death.second() {
                let earlier = deaths
                    .entry((budget.namespace(), budget.name()))
                    .or_default();
                at_once += earlier
                    .iter()
                    .rev()
                    .take_while(|at| died - **at <= SKEW)
                    .count();
                earlier.push(died);
            }
            if let Some(most_down) = budget.most_down().and_then(|it| it.try_into().ok())
                && at_once > most_down
            {
                broken.get_or_insert((budget.name(), BreakSign::Counted { most_down }));
            }
        }
        case.broken_budget = broken.map(|(name, sign)| {
            Box::new(BrokenBudget {
                namespace: case.death.pod.namespace.clone(),
                name: name.to_owned(),
                sign,
            })
        });
    }
}

/// Nothing is said of a budget unless it is seen to be broken, so a failure here costs only that.
fn measure(sources: &Sources, cases: &[Case]) -> Vec<ShortBudget> {
    let concerned = || cases.iter().filter(|case| ignores_budgets(case));
    let seconds = || concerned().filter_map(|case| case.death.second());
    match (
        sources.working_prometheus(),
        seconds().min(),
        seconds().max(),
    ) {
        (Some(prometheus), Some(first), Some(last)) => prometheus
            .short_budgets(Grid::between(
                first - 4 * LEAD_TIME,
                last + 2 * LEAD_TIME,
                1,
            ))
            .unwrap_or_default(),
        _ => Vec::new(),
    }
}

fn was_broken_by(short: &ShortBudget, case: &Case, selecting: Option<&[&Budget]>) -> bool {
    let pod = &case.death.pod;
    let Some(died) = case.death.second() else {
        return false;
    };
    if short.namespace != pod.namespace || short.cluster != case.cluster {
        return false;
    }
    // Prometheus dates a death at the scrape after it, and the pod was unready before that.
    let from = died - 2 * SKEW;
    let is_short_then = short
        .times
        .range(from..=died + 2 * SKEW + short.step)
        .next()
        .is_some();
    if let Some(budgets) = selecting {
        return is_short_then && budgets.iter().any(|it| it.name() == short.name);
    }
    // Prometheus has no selectors. The budget must have the workload's name, and have been whole
    // until then.
    let workload = case.death.workload().name;
    let was_short = short
        .times
        .range(from - 2 * short.step..from)
        .next()
        .is_some();
    let stem = short
        .name
        .trim_end_matches("-pdb")
        .trim_start_matches("pdb-");
    is_short_then && !was_short && stem == workload
}

impl fmt::Display for BrokenBudget {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            namespace, name, ..
        } = self;
        write!(out, "This broke the PodDisruptionBudget {namespace}/{name}")?;
        match self.sign {
            BreakSign::Measured => out.write_str(", which had too few healthy pods then."),
            BreakSign::Counted { most_down: 0 } => {
                out.write_str(", which as it is now lets no pod be down.")
            }
            BreakSign::Counted { most_down } => write!(
                out,
                ", which as it is now lets only {} be down.",
                count(most_down, "pod")
            ),
        }
    }
}
