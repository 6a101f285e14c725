//! Containers that the kubelet killed for a failed probe. Their exits look like any other kill.

use std::collections::BTreeMap;

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::Death;
use evictcast_node::deaths::oom::KILLED;
use jiff::Timestamp;

use super::case::{Case, CaseGap};
use super::cases::Cases;
use super::evidence::{EvidenceSource, Statement};
use super::explain::TERMINATED;
use super::rough_time::RoughTime;

/// The seconds that a pod has to stop, if its spec is not known.
const USUAL_GRACE: i64 = 30;
/// The seconds by which an exit may come after its grace period, or seem to come before its Event.
const SLACK: i64 = 5;
/// The kubelet folds the repeats of an Event into one, so a pod has only a few.
const MOST_KILLINGS_OF_POD: usize = 64;

#[derive(Clone, Debug)]
pub struct ProbeKill {
    /// Otherwise the exit has a kill's code, and the times cannot be compared.
    pub is_certain: bool,
    pub is_startup: bool,
    /// What the probe last reported.
    pub error: Option<String>,
    /// How many seconds later the container exited.
    pub took: Option<i64>,
}

/// The kubelet's `Killing` Event, which stands for all its repeats.
struct Killing {
    pod: ListedPod,
    container: String,
    is_startup: bool,
    message: String,
    /// The first time and the last.
    times: Vec<Timestamp>,
    age: Option<i64>,
}

/// The pod, the container and whether it is a startup probe. A table does not name the container.
type ProbeId = (PodId, Option<String>, bool);

#[derive(Default)]
pub(super) struct Probes {
    killings: BTreeMap<PodId, Vec<Killing>>,
    errors: BTreeMap<ProbeId, (Option<Timestamp>, String)>,
}

impl Probes {
    pub(super) fn add(&mut self, pod: &ListedPod, event: &EventObject) {
        let message = event.message.as_str();
        if event.reason == "Unhealthy"
            && let Some((probe, error)) = message.split_once(" probe failed:")
            && matches!(probe, "Liveness" | "Startup")
        {
            let container = event.involved_object.container().map(str::to_owned);
            let key = (pod.id(), container, probe == "Startup");
            let newest = self.errors.entry(key).or_default();
            if event.last_time() >= newest.0 {
                *newest = (event.last_time(), format!("{:.300}", error.trim()));
            }
        }

        let named = message.strip_prefix("Container ");
        let named = named.or(message.strip_prefix("Init container "));
        if event.reason == "Killing"
            && let Some((container, probe)) = named.and_then(|rest| rest.split_once(" failed "))
            && probe.contains("probe")
        {
            let of_pod = self.killings.entry(pod.id()).or_default();
            if of_pod.len() == MOST_KILLINGS_OF_POD {
                of_pod.remove(0);
            }
            of_pod.push(Killing {
                pod: pod.clone(),
                container: format!("{container:.253}"),
                is_startup: probe.starts_with("startup"),
                message: format!("{message:.300}"),
                times: event.time().into_iter().chain(event.last_time()).collect(),
                age: event.age.map(|age| age.last),
            });
        }
    }

    /// Marks the exits that the probes account for. A kill whose exit no source has is a death too.
    pub(super) fn apply(&self, cases: &mut Cases) {
        for killing in self.killings.values().flatten() {
            let statement = || Statement::Message(killing.message.clone());
            let mut is_known = false;
            for case in cases.of_pod(&killing.pod.id()) {
                if killing.explains(case) {
                    let kill = ProbeKill {
                        is_certain: killing.can_be_compared_with(case),
                        ..self.kill(killing, killing.took(case))
                    };
                    case.probe_kill = Some(kill.into());
                    case.note(EvidenceSource::Event, statement());
                    is_known = true;
                } else if killing.is_of_container_of(case)
                    && !killing.can_be_compared_with(case)
                    && case.probe_kill.is_none()
                {
                    case.gaps.push(CaseGap::MayBeProbeKill);
                    is_known = true;
                }
                // The runtime also says OOMKilled if the kernel had killed a child before.
                is_known |= case.death.cause.is_oom() && killing.took(case).is_some();
            }
            if !is_known {
                let death = Death {
                    container: Some(killing.container.clone()),
                    ..Death::of(
                        &killing.pod,
                        DeathCause::Other,
                        killing.times.last().copied(),
                    )
                };
                cases.add(Case {
                    probe_kill: Some(self.kill(killing, None).into()),
                    rough_time: killing.age.map(RoughTime::Age),
                    ..Case::new(death, EvidenceSource::Event, statement())
                });
            }
        }
    }

    fn kill(&self, killing: &Killing, took: Option<i64>) -> ProbeKill {
        let error_of = |container| {
            let key = (killing.pod.id(), container, killing.is_startup);
            self.errors.get(&key).map(|(_, error)| error.clone())
        };
        let error = error_of(Some(killing.container.clone())).or_else(|| error_of(None));
        ProbeKill {
            is_certain: true,
            is_startup: killing.is_startup,
            error: error.filter(|error| !error.is_empty()),
            took,
        }
    }
}

impl Killing {
    fn is_of_container_of(&self, case: &Case) -> bool {
        case.death.container.as_ref() == Some(&self.container)
    }

    /// An age cannot be compared with a time.
    fn can_be_compared_with(&self, case: &Case) -> bool {
        !self.times.is_empty() && case.death.time.is_some()
    }
    /// The seconds from this kill to the exit, if it came within the pod's grace period.
    fn took(&self, case: &Case) -> Option<i64> {
        if !self.is_of_container_of(case) {
            return None;
        }
        let grace = case.object.as_ref().map_or(USUAL_GRACE, |object| {
            object.pod.grace_period.as_secs().cast_signed()
        });
        let died = case.death.second()?;
        let delays = self.times.iter().map(|time| died - time.as_second());
        let within = delays.filter(|delay| (-SLACK..=grace + SLACK).contains(delay));
        within.min().map(|delay| delay.max(0))
    }

    fn explains(&self, case: &Case) -> bool {
        if case.death.cause != DeathCause::Other || !self.is_of_container_of(case) {
            return false;
        }
        if !self.can_be_compared_with(case) {
            return matches!(case.exit_code, Some(KILLED | TERMINATED));
        }
        self.took(case).is_some()
    }
}
