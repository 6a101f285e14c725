//! Turns what a node's kubelet has sent into a snapshot. `nodes` and `top` both read a node so.

use std::time::SystemTime;

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod_list::{ListedPod, evicted_by_owner};
use evictcast_formats::kube::summary::Summary;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::proxy::ask_kubelet;
use evictcast_net::kubelet::{KubeletError, SUMMARY, parse_configz, parse_pods, parse_summary};
use evictcast_node::discover::reported::{self, Reports};
use evictcast_node::model::node::{KubeletRoute, Node};
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::verdict::unread_signal;
use evictcast_signals::Signal;
use hyper::body::Bytes;

use super::Options;

/// What a node's kubelet sent.
pub struct Answers {
    pub summary: Result<Bytes, KubeletError>,
    pub configz: Result<Bytes, KubeletError>,
    pub pods: Result<Bytes, KubeletError>,
}

/// Why a node, or a part of it, could not be read.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadFault {
    #[error(transparent)]
    Kubelet(#[from] KubeletError),
    #[error(transparent)]
    Part(#[from] Unknown),
    #[error("{signal}: {why}")]
    Signal { signal: Signal, why: String },
    #[error("the sweep was interrupted")]
    Interrupted,
}

pub struct NodeReading {
    pub snapshot: Snapshot,
    pub summary: Result<Summary, Unknown>,
    pub listed: Result<Vec<ListedPod>, Unknown>,
}

/// The outer error means that there is no point in asking this kubelet anything else.
pub async fn ask_summary(
    api: &Api,
    node: &NodeObject,
) -> Result<Result<Bytes, KubeletError>, KubeletError> {
    if let Some(why) = node.why_unsupported() {
        return Err(KubeletError::Unsupported(why));
    }
    match ask_kubelet(api, node, SUMMARY).await {
        Ok(summary) => Ok(Ok(summary)),
        // A kubelet that cannot find its imagefs says so here, and that is a finding.
        Err(
            error @ KubeletError::Proxy {
                missing_imagefs: Some(_),
                ..
            },
        ) => Ok(Err(error)),
        Err(error) => Err(error),
    }
}

impl NodeReading {
    /// It fails if the summary is malformed.
    pub fn of(
        object: &NodeObject,
        answers: Answers,
        options: &Options,
    ) -> Result<Self, KubeletError> {
        let summary = match answers.summary {
            Ok(body) => Ok(parse_summary(&body)?),
            Err(refused) => Err(Unknown::from(refused)),
        };
        let listed = answers
            .pods
            .and_then(|body| parse_pods(&body))
            .map_err(Unknown::from);
        let reports = Reports {
            route: KubeletRoute::ApiServer {
                node: object.metadata.name.clone(),
            },
            object: Some(object),
            answers: KubeletAnswers {
                configz: answers
                    .configz
                    .and_then(parse_configz)
                    .map_err(Unknown::from),
                version: object.version(),
                evicted: listed
                    .as_deref()
                    .map(evicted_by_owner)
                    .map_err(Unknown::clone),
            },
            summary: summary.as_ref(),
        };
        let node = Node::of_reports(reports, &options.overrides);
        let sample = reported::sample(summary.as_ref());
        let now = SystemTime::now();
        Ok(Self {
            snapshot: Snapshot::first(node.into(), sample.into(), now, &options.silence),
            summary,
            listed,
        })
    }

    pub fn fault(&self) -> Option<ReadFault> {
        first_fault(
            &self.snapshot,
            self.summary.as_ref().err(),
            self.listed.as_ref().err(),
        )
    }
}

pub(super) fn first_fault(
    snapshot: &Snapshot,
    summary: Option<&Unknown>,
    pods: Option<&Unknown>,
) -> Option<ReadFault> {
    if let Some(why) = summary {
        return Some(why.clone().into());
    }
    if let Some(why) = snapshot.node.policy().doubt() {
        return Some(Unknown::unreadable(why).into());
    }
    if let Some(why) = pods {
        return Some(why.clone().into());
    }
    let (signal, why) = unread_signal(&snapshot.sample, &snapshot.assessment)?;
    Some(ReadFault::Signal {
        signal,
        why: why.to_owned(),
    })
}
