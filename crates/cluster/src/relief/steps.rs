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
use evictcast_net::http::retry;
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

    /// The uid is a precondition, so trying again can never take another pod.
    pub(super) async fn evict(&self, planned: &Move) -> Result<Eviction, Failure> {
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
        loop {
            let outcome = self.api.write(Method::POST, &path, &body).await;
            tries += 1;
            let pause = match &outcome {
                Ok(answer) => pause_after(answer),
                Err(_) => Some(EVICTION_PAUSE),
            };
            if let Some(pause) = pause.filter(|_| tries < EVICTION_TRIES) {
                tokio::time::sleep(pause).await;
                continue;
            }
            let answer = outcome.map_err(|error| {
                let what =
                    format!("did not answer, so whether {pod} is evicted is unknown: {error}");
                self.api.failure(what)
            })?;
            return self.meaning_of(&answer, planned);
        }
    }

    fn meaning_of(&self, answer: &Reply, planned: &Move) -> Result<Eviction, Failure> {
        let words = answer.description();
        // This is how RBAC words it. Then no other pod could be evicted either.
        let lacks_right = words.contains("cannot create resource \"pods/eviction\"");
        match answer.status {
            status if status.is_success() => Ok(Eviction::Accepted),
            StatusCode::NOT_FOUND | StatusCode::CONFLICT => Ok(Eviction::PodGone),
            status if lacks_right || status == StatusCode::UNAUTHORIZED || is_outage(answer) => {
                let what = format!("would not evict {}: {words}", planned.pod);
                Err(self.api.failure(what))
            }
            _ => Ok(Eviction::Refused(words)),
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

/// A budget that is spent gives 429 with no `Retry-After`, and waiting would only use up the time.
fn pause_after(answer: &Reply) -> Option<Duration> {
    match answer.retry_after() {
        Some(asked) => Some(asked.min(LONGEST_EVICTION_PAUSE)),
        None if is_outage(answer) => Some(EVICTION_PAUSE),
        None => None,
    }
}

/// Whether the answer is about the server, and not about the pod. A pod with several budgets gets
/// a 500.
fn is_outage(answer: &Reply) -> bool {
    match answer.status {
        StatusCode::INTERNAL_SERVER_ERROR => false,
        StatusCode::TOO_MANY_REQUESTS => {
            let status = answer.json();
            let mut causes = status["details"]["causes"].as_array().into_iter().flatten();
            answer.retry_after().is_some() && !causes.any(|it| it["reason"] == "DisruptionBudget")
        }
        status => retry::may_pass(status),
    }
}
