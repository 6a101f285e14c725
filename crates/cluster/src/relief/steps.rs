//! The only writes that relief makes: our taint, an eviction, and the Events that tell of them.

use std::time::Duration;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::new_event::NewEvent;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod::is_name;
use evictcast_formats::kube::relief::{TAINT_LIFE, expiry_of, is_our_taint, taint_until};
use evictcast_formats::kube::taint::Taint;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::objects;
use evictcast_net::http::reply::Reply;
use evictcast_node::relief::plan::{Move, ReliefPlan};
use evictcast_report::relief::words;
use hyper::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::json;

/// The kubelet and the controllers write to a Node all the time, so a conflict is usual.
const TAINT_TRIES: usize = 8;
const EVICTION_TRIES: usize = 3;
const EVICTION_PAUSE: Duration = Duration::from_secs(1);
/// A budget whose status is out of date asks for this long.
const LONGEST_EVICTION_PAUSE: Duration = Duration::from_secs(10);
/// A taint with less than this left is renewed, since the replacement has yet to be placed.
const LEAST_TAINT_LEFT: Duration = Duration::from_mins(15);

pub(super) enum Eviction {
    Accepted,
    /// The pod has gone, or another has taken its name.
    PodGone,
    /// A budget or an admission rule protects it. With the server's words.
    Refused(String),
}

pub(super) struct Steps<'a> {
    pub api: &'a Api,
    /// Who takes them, as Events should name it.
    pub actor: &'static str,
}

impl Steps<'_> {
    /// Whether our taint must be added or renewed before a pod is moved.
    pub(super) fn needs_taint(node: &NodeObject) -> bool {
        let soon = Timestamp::now() + LEAST_TAINT_LEFT;
        let mut ours = node.taints().iter().filter(|taint| is_our_taint(taint));
        !ours.any(|taint| taint.keeps_pods_off() && expiry_of(taint) > Some(soon))
    }

    /// Gives the time at which it expires.
    pub(super) async fn taint(&self, node: &str) -> Result<Timestamp, Failure> {
        let expiry = Timestamp::now() + TAINT_LIFE;
        self.edit_taints(node, |taints| {
            taints.retain(|taint| !is_our_taint(taint));
            taints.push(taint_until(expiry));
        })
        .await?;
        Ok(expiry)
    }

    /// Removes our taint if it is one that `should_go`. Returns whether there was such a one.
    pub(super) async fn untaint(
        &self,
        node: &str,
        should_go: impl Fn(&Taint) -> bool,
    ) -> Result<bool, Failure> {
        self.edit_taints(node, |taints| {
            taints.retain(|taint| !(is_our_taint(taint) && should_go(taint)));
        })
        .await
    }

    /// A patch replaces the whole list. So it names the version that it was made from, and loses no
    /// taint that another writer has added meanwhile. Returns whether anything changed.
    async fn edit_taints(
        &self,
        name: &str,
        edit: impl Fn(&mut Vec<Taint>),
    ) -> Result<bool, Failure> {
        let mut tries = 0;
        loop {
            let node = objects::node(self.api, name).await?;
            let mut taints = node.taints().to_vec();
            edit(&mut taints);
            if taints == node.taints() {
                return Ok(false);
            }
            let patch = json!({
                "metadata": {"resourceVersion": node.metadata.resource_version},
                "spec": {"taints": taints},
            });
            let path = format!("/api/v1/nodes/{}", node.metadata.name);
            let answer = self.api.patch(&path, &patch).await?;
            tries += 1;
            if answer.status.is_success() {
                return Ok(true);
            } else if answer.status != StatusCode::CONFLICT || tries == TAINT_TRIES {
                let words = answer.description();
                let what = format!("would not change the taints of {name}: {words}");
                return Err(self.api.failure(what));
            }
        }
    }

    /// The uid is a precondition, so trying again can never take another pod. It is tried again
    /// only while `may_go_on` holds.
    pub(super) async fn evict(
        &self,
        planned: &Move,
        may_go_on: impl Fn() -> bool,
    ) -> Result<Eviction, Failure> {
        let pod = &planned.pod;
        if !is_name(&pod.namespace) || !is_name(&pod.name) || planned.uid.is_empty() {
            return Err(self.api.failure(format!("gave {pod} no valid name or uid")));
        }
        let path = format!(
            "/api/v1/namespaces/{}/pods/{}/eviction",
            pod.namespace, pod.name
        );
        let body = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": {"preconditions": {"uid": planned.uid}},
        });
        let mut tries = 0;
        let mut may_have_arrived = false;
        loop {
            let outcome = self.api.write(Method::POST, &path, &body).await;
            tries += 1;
            let (answer, words) = match &outcome {
                Ok(reply) => (Answer::of(reply), reply.description()),
                Err(error) => (Answer::Lost, error.to_string()),
            };
            may_have_arrived |= answer == Answer::Lost;
            let asked_pause = outcome.ok().and_then(|reply| reply.retry_after());
            let may_pass = matches!(answer, Answer::Lost | Answer::Busy) || asked_pause.is_some();
            if may_pass && tries < EVICTION_TRIES {
                let pause = asked_pause.unwrap_or(EVICTION_PAUSE);
                tokio::time::sleep(pause.min(LONGEST_EVICTION_PAUSE)).await;
                if may_go_on() {
                    continue;
                }
            }
            return match answer {
                Answer::Accepted => Ok(Eviction::Accepted),
                Answer::PodGone if may_have_arrived => Ok(Eviction::Accepted),
                Answer::PodGone => Ok(Eviction::PodGone),
                Answer::Protected => Ok(Eviction::Refused(words)),
                Answer::Lost => Err(self.api.failure(format!(
                    "gave no clear answer, so whether {pod} is evicted is unknown: {words}"
                ))),
                Answer::Busy | Answer::NotAllowed => {
                    Err(self.api.failure(format!("would not evict {pod}: {words}")))
                }
            };
        }
    }

    /// The Eviction API writes no Event, so this is all that tells `why` who did it.
    pub(super) async fn tell_of_move(
        &self,
        plan: &ReliefPlan,
        planned: &Move,
    ) -> Result<(), Failure> {
        let reason = words::reason_for(plan, planned);
        self.tell(NewEvent {
            node: &plan.node,
            pod: Some((&planned.pod, &planned.uid)),
            reason: planned.role.event_reason(),
            message: &format!("{} moved this pod. {reason}", self.actor),
            is_warning: true,
        })
        .await
    }

    pub(super) async fn tell_of_taint(
        &self,
        plan: &ReliefPlan,
        expiry: Timestamp,
    ) -> Result<(), Failure> {
        let situation = words::situation(plan);
        let message = format!(
            "{} keeps new pods off until {expiry:.0}. {situation}",
            self.actor
        );
        self.tell(node_event(&plan.node, "ReliefTaintAdded", &message))
            .await
    }

    pub(super) async fn tell_of_untaint(&self, node: &str) -> Result<(), Failure> {
        let message = format!("{} has removed the taint.", self.actor);
        self.tell(NewEvent {
            is_warning: false,
            ..node_event(node, "ReliefTaintRemoved", &message)
        })
        .await
    }

    pub(super) async fn tell(&self, event: NewEvent<'_>) -> Result<(), Failure> {
        let path = format!("/api/v1/namespaces/{}/events", event.namespace());
        let body = event.to_json(Timestamp::now(), 0);
        let fault = match self.api.write(Method::POST, &path, &body).await {
            Ok(answer) if answer.status.is_success() => return Ok(()),
            Ok(answer) => answer.description(),
            Err(error) => error.to_string(),
        };
        let what = format!("did not take the Event {}: {fault}", event.reason);
        Err(self.api.failure(what))
    }
}

pub(super) fn node_event<'a>(node: &'a str, reason: &'a str, message: &'a str) -> NewEvent<'a> {
    NewEvent {
        node,
        pod: None,
        reason,
        message,
        is_warning: true,
    }
}

/// What the answer to one request for an eviction means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Accepted,
    PodGone,
    /// By a budget, or by an admission rule.
    Protected,
    /// We may evict no pod at all.
    NotAllowed,
    Busy,
    /// The pod may or may not have been evicted.
    Lost,
}

impl Answer {
    /// Several cases share a status, and only the API server's words tell them apart.
    fn of(reply: &Reply) -> Self {
        let words = reply.description();
        let status = reply.json();
        let mut causes = status["details"]["causes"].as_array().into_iter().flatten();
        let is_of_budget = causes.any(|cause| cause["reason"] == "DisruptionBudget");
        match reply.status {
            status if status.is_success() => Self::Accepted,
            // Other evictions kept changing the budget's status.
            StatusCode::CONFLICT if words.contains("poddisruptionbudget") => Self::Busy,
            StatusCode::NOT_FOUND | StatusCode::CONFLICT => Self::PodGone,
            StatusCode::UNAUTHORIZED => Self::NotAllowed,
            StatusCode::FORBIDDEN if words.contains("cannot create resource") => Self::NotAllowed,
            StatusCode::TOO_MANY_REQUESTS if reply.retry_after().is_some() && !is_of_budget => {
                Self::Busy
            }
            _ if words.contains("more than one PodDisruptionBudget") => Self::Protected,
            status if status.is_server_error() => Self::Lost,
            _ => Self::Protected,
        }
    }
}
