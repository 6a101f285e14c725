//! What `why` is asked about: a pod, an owner, a node, or everything in a namespace.

use std::fmt;

use evictcast_formats::kube::identity::{Owner, PodId};
use evictcast_formats::kube::pod::{is_generated, is_name};
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::Death;

use crate::prometheus::deaths::PodFilter;

/// Each kind, with kubectl's short name for it.
const KINDS: [(&str, &str); 8] = [
    ("Pod", "po"),
    ("Node", "no"),
    ("Deployment", "deploy"),
    ("StatefulSet", "sts"),
    ("DaemonSet", "ds"),
    ("ReplicaSet", "rs"),
    ("Job", "job"),
    ("CronJob", "cj"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Target {
    #[default]
    All,
    Pod(String),
    Owner(Owner),
    Node(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    /// `None` stands for every namespace.
    pub namespace: Option<String>,
    pub target: Target,
}

#[derive(Debug, thiserror::Error)]
#[error("write it like POD, NAMESPACE/POD, deploy/NAME or node/NAME")]
pub struct SubjectError;

impl std::str::FromStr for Subject {
    type Err = SubjectError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, name) = text.trim().split_once('/').unwrap_or(("pod", text.trim()));
        let written = first.split('.').next().unwrap_or(first);
        let is_it = |(kind, short): &(&str, &str)| {
            written == *short
                || [written, written.trim_end_matches('s')]
                    .iter()
                    .any(|word| word.eq_ignore_ascii_case(kind))
        };
        let is_other_kind = written.starts_with(|c: char| c.is_ascii_uppercase())
            && written.chars().all(|c| c.is_ascii_alphanumeric());
        let known_kind = KINDS.iter().find(|kind| is_it(kind)).map(|(kind, _)| *kind);
        let mut namespace = None;
        let target = match known_kind {
            Some("Pod") => Target::Pod(name.to_owned()),
            Some("Node") => Target::Node(name.to_owned()),
            Some(kind) => Target::Owner(Owner::new(kind, name)),
            None if is_other_kind => Target::Owner(Owner::new(written, name)),
            None => {
                namespace = Some(first.to_owned());
                Target::Pod(name.to_owned())
            }
        };
        if !is_name(name) || !namespace.as_deref().is_none_or(is_name) {
            return Err(SubjectError);
        }
        Ok(Self { namespace, target })
    }
}

/// Whether `name` is `stem` and then only parts that a controller makes up.
fn is_made_from(name: &str, stem: &str) -> bool {
    let rest = name
        .strip_prefix(stem)
        .and_then(|rest| rest.strip_prefix('-'));
    rest.is_some_and(|rest| {
        rest.split('-')
            .all(|part| is_generated(part) || part.parse::<u64>().is_ok())
    })
}

impl Subject {
    pub fn covers(&self, death: &Death) -> bool {
        self.includes(&death.pod, death.owner.as_ref(), death.node.as_ref())
    }

    pub(crate) fn covers_pod(&self, pod: &ListedPod) -> bool {
        self.includes(&pod.id(), pod.owner.as_ref(), pod.node.as_ref())
    }

    fn includes(&self, pod: &PodId, owner: Option<&Owner>, node: Option<&String>) -> bool {
        if self
            .namespace
            .as_ref()
            .is_some_and(|namespace| *namespace != pod.namespace)
        {
            return false;
        }
        match (&self.target, owner) {
            (Target::All, _) => true,
            (Target::Pod(name), _) => *name == pod.name,
            (Target::Node(name), _) => node == Some(name),
            (Target::Owner(wanted), Some(owner)) => {
                match (wanted.kind.as_str(), owner.kind.as_str()) {
                    ("CronJob", "Job") | ("Deployment", "ReplicaSet") => {
                        is_made_from(&owner.name, &wanted.name)
                    }
                    ("ReplicaSet", "Deployment") => is_made_from(&pod.name, &wanted.name),
                    _ => wanted == owner,
                }
            }
            // An Event does not name the pod's owner.
            (Target::Owner(wanted), None) => is_made_from(&pod.name, &wanted.name),
        }
    }

    /// Says that the cluster has no pod of it, and what to try.
    pub(crate) fn absence(&self) -> String {
        let advice = match &self.target {
            Target::All => String::new(),
            Target::Pod(name) => {
                format!(" Check the name. For a workload, write deploy/{name} or the like.")
            }
            Target::Owner(..) => " Check the name and the kind.".to_owned(),
            Target::Node(_) => " Check the name with `kubectl get nodes`.".to_owned(),
        };
        let elsewhere = self
            .namespace
            .as_ref()
            .map(|namespace| format!(" Only the namespace {namespace} was searched."));
        format!(
            "The cluster has no pod, dead or alive, {self}.{advice}{}",
            elsewhere.unwrap_or_default()
        )
    }

    /// The pods that it may cover, as far as their names tell.
    pub fn filter(&self) -> PodFilter<'_> {
        let mut filter = PodFilter {
            namespace: self.namespace.as_deref(),
            ..PodFilter::default()
        };
        match &self.target {
            Target::All => {}
            Target::Pod(name) => filter.name = Some(name),
            Target::Owner(owner) => filter.owner_name = Some(&owner.name),
            Target::Node(name) => filter.node = Some(name),
        }
        filter
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let within = self
            .namespace
            .as_ref()
            .map(|namespace| format!("{namespace}/"))
            .unwrap_or_default();
        match (&self.target, &self.namespace) {
            (Target::All, Some(namespace)) => write!(f, "in the namespace {namespace}"),
            (Target::All, None) => f.write_str("in any namespace"),
            (Target::Pod(name), _) => write!(f, "for {within}{name}"),
            (Target::Owner(Owner { kind, name }), _) => write!(f, "for {kind} {within}{name}"),
            (Target::Node(name), _) => write!(f, "on node {name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectls_spellings_are_taken_and_a_neighbour_with_a_like_name_is_not() {
        let covers = |text: &str, name: &str, owner: Option<(&str, &str)>| {
            let owner = owner.map(|(kind, name)| Owner::new(kind, name));
            text.parse::<Subject>().unwrap().covers(&Death {
                pod: PodId::new("shop", name),
                owner,
                node: Some("n1".into()),
                ..Death::default()
            })
        };
        let pod = "cart-7d9f8b6c4-x2k4q";
        let owner = Some(("Deployment", "cart"));
        for text in [
            pod,
            "shop/cart-7d9f8b6c4-x2k4q",
            "pods/cart-7d9f8b6c4-x2k4q",
            "deploy/cart",
            "deployment.apps/cart",
            "Deployment/cart",
            "rs/cart-7d9f8b6c4",
            "node/n1",
        ] {
            assert!(
                covers(text, pod, owner) && covers(text, pod, None),
                "{text}"
            );
        }
        assert!(covers(
            "cj/etl",
            "etl-29012345-q8w7b",
            Some(("Job", "etl-29012345"))
        ));
        assert!(
            !covers("deploy/cart", "cart-cache-x2k4q", None)
                && !covers("sts/cart", pod, owner)
                && !covers("other/cart", "cart", None)
        );
        assert!(
            ["", "a/b/c", "deploy/", "a b", "shop/x,y=z"]
                .iter()
                .all(|text| text.parse::<Subject>().is_err())
        );
    }
}
