//! What `why` is asked about: a pod, an owner, a node, or everything in a namespace.

use std::fmt;

use evictcast_formats::kube::pod::is_generated;
use evictcast_formats::kube::pod::is_name;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::Death;
use evictcast_net::prometheus::matcher::any_of;
use evictcast_net::prometheus::matcher::quoted;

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
    /// Its kind and name.
    Owner(String, String),
    Node(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    /// `None` stands for every namespace.
    pub namespace: Option<String>,
    pub target: Target,
}

impl std::str::FromStr for Subject {
    type Err = &'static str;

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
        let (namespace, target) = match KINDS
            .iter()
            .find(|kind| is_it(kind))
            .map(|(kind, _)| *kind)
            .or(is_other_kind.then_some(written))
        {
            Some("Pod") => (None, Target::Pod(name.to_owned())),
            Some("Node") => (None, Target::Node(name.to_owned())),
            Some(kind) => (None, Target::Owner(kind.to_owned(), name.to_owned())),
            None => (Some(first.to_owned()), Target::Pod(name.to_owned())),
        };
        let is_sound = is_name(name) && namespace.as_deref().is_none_or(is_name);
        is_sound
            .then_some(Self { namespace, target })
            .ok_or("write it like POD, NAMESPACE/POD, deploy/NAME or node/NAME")
    }
}

/// Whether `name` is `stem` and then only parts that a controller makes up.
fn is_made_from(name: &str, stem: &str) -> bool {
    let rest = name.strip_prefix(stem).and_then(|rest| rest.strip_prefix('-'));
    rest.is_some_and(|rest| {
        rest.split('-').all(|part| is_generated(part) || part.parse::<u64>().is_ok())
    })
}

impl Subject {
    pub fn covers(&self, death: &Death) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == death.namespace)
            && match (&self.target, &death.owner) {
                (Target::All, _) => true,
                (Target::Pod(name), _) => *name == death.name,
                (Target::Node(name), _) => death.node.as_ref() == Some(name),
                (Target::Owner(kind, name), Some((own_kind, own))) => {
                    match (kind.as_str(), own_kind.as_str()) {
                        ("CronJob", "Job") | ("Deployment", "ReplicaSet") => {
                            is_made_from(own, name)
                        }
                        ("ReplicaSet", "Deployment") => is_made_from(&death.name, name),
                        _ => (kind, name) == (own_kind, own),
                    }
                }
                // An Event does not name the pod's owner.
                (Target::Owner(_, name), None) => is_made_from(&death.name, name),
            }
    }

    pub fn covers_pod(&self, pod: &ListedPod) -> bool {
        let ListedPod { namespace, name, node, owner, .. } = pod;
        let (namespace, name, node, owner) =
            (namespace.clone(), name.clone(), node.clone(), owner.clone());
        self.covers(&Death { namespace, name, node, owner, ..Death::default() })
    }

    /// Says that the cluster has no pod of it, and what to try.
    pub fn absence(&self) -> String {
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

    /// Prometheus's matchers for the pods that it may cover, whatever their node.
    pub fn matchers(&self) -> String {
        let namespace = self
            .namespace
            .as_deref()
            .map_or(r#"namespace!="""#.to_owned(), |namespace| any_of("namespace", [namespace]));
        match &self.target {
            Target::Pod(name) => format!("{namespace},{}", any_of("pod", [name.as_str()])),
            Target::Owner(_, name) => {
                format!("{namespace},pod=~{}", quoted(&format!("{}-.*", regex::escape(name))))
            }
            Target::All | Target::Node(_) => namespace,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let within =
            self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        match (&self.target, &self.namespace) {
            (Target::All, Some(namespace)) => write!(f, "in the namespace {namespace}"),
            (Target::All, None) => f.write_str("in any namespace"),
            (Target::Pod(name), _) => write!(f, "for {within}{name}"),
            (Target::Owner(kind, name), _) => write!(f, "for {kind} {within}{name}"),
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
            let owner = owner.map(|(kind, name)| (kind.to_owned(), name.to_owned()));
            text.parse::<Subject>().unwrap().covers(&Death {
                namespace: "shop".into(),
                name: name.into(),
                owner,
                node: Some("n1".into()),
                ..Death::default()
            })
        };
        let (pod, owner) = ("cart-7d9f8b6c4-x2k4q", Some(("Deployment", "cart")));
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
            assert!(covers(text, pod, owner) && covers(text, pod, None), "{text}");
        }
        assert!(covers("cj/etl", "etl-29012345-q8w7b", Some(("Job", "etl-29012345"))));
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
