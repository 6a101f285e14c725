//! What `why` is asked about: a pod, an owner, a node, or everything in a namespace.

use std::fmt;

use evictcast_formats::kube::identity::{Owner, PodId, is_schedule_time};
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
    /// `jobs/export` is the Job `export`, or else the pod of that name in the namespace `jobs`.
    pub or_pod: Option<PodId>,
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
        let could_be_namespace =
            known_kind.is_some() && text.contains('/') && is_name(first) && written == first;
        let or_pod = could_be_namespace.then(|| PodId::new(first, name));
        Ok(Self {
            namespace,
            target,
            or_pod,
        })
    }
}

/// The parts that a controller has added to `stem` to make this name.
fn added_parts<'a>(name: &'a str, stem: &str) -> Vec<&'a str> {
    let rest = name
        .strip_prefix(stem)
        .and_then(|rest| rest.strip_prefix('-'));
    rest.map(|rest| rest.split('-').collect())
        .unwrap_or_default()
}

fn is_number(part: &str) -> bool {
    part.parse::<u64>().is_ok()
}

/// The API server cuts a long prefix to 58 characters, and then adds five of its own with no dash.
fn is_cut_from(pod: &str, stem: &str) -> bool {
    let Some((prefix, suffix)) = pod.split_at_checked(58) else {
        return false;
    };
    if suffix.len() != 5 || !is_generated(suffix) {
        return false;
    }
    if prefix.strip_suffix('-') == Some(stem) {
        return true;
    }
    match added_parts(prefix, stem)[..] {
        // What is left of a hash or of a time may be of any length.
        [part] => !part.contains(['a', 'e', 'i', 'o', 'u']),
        [hash, ""] => is_generated(hash) || is_number(hash),
        _ => stem.starts_with(prefix),
    }
}

/// Whether the pod has the name that this owner would have given it.
pub(crate) fn is_named_by(pod: &str, owner: &Owner) -> bool {
    let is_suffix = |part: &str| part.len() == 5 && is_generated(part);
    if owner.kind != "StatefulSet" && is_cut_from(pod, &owner.name) {
        return true;
    }
    let parts = added_parts(pod, &owner.name);
    let is_of_deployment =
        matches!(parts[..], [hash, suffix] if is_generated(hash) && is_suffix(suffix));
    match (owner.kind.as_str(), &parts[..]) {
        ("Deployment", _) => is_of_deployment,
        ("StatefulSet", [ordinal]) => is_number(ordinal),
        ("DaemonSet" | "ReplicaSet" | "Job", [suffix]) => is_suffix(suffix),
        ("Job", [index, suffix]) => {
            is_number(index) && !is_schedule_time(index) && is_suffix(suffix)
        }
        ("CronJob", [time, suffix]) => is_schedule_time(time) && is_suffix(suffix),
        ("CronJob", [time, index, suffix]) => {
            is_schedule_time(time) && is_number(index) && is_suffix(suffix)
        }
        ("StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job" | "CronJob", _) => false,
        // Other controllers mostly copy one of those.
        (_, [only]) => is_number(only) || is_suffix(only),
        _ => is_of_deployment,
    }
}

impl Subject {
    pub fn pod(pod: PodId) -> Self {
        Self {
            namespace: Some(pod.namespace),
            target: Target::Pod(pod.name),
            or_pod: None,
        }
    }

    /// The other reading of its text, if there is one.
    pub(crate) fn as_pod(&self) -> Option<Self> {
        self.or_pod.clone().map(Self::pod)
    }

    /// Whether only the pod's name makes this death one of the subject's.
    pub(crate) fn guesses_owner_of(&self, death: &Death) -> bool {
        matches!(self.target, Target::Owner(_))
            && death.owner.is_none()
            && self.or_pod.as_ref() != Some(&death.pod)
    }

    /// Whether what happens to a node is part of it, whichever pod that hurts.
    pub(crate) fn is_about_nodes(&self) -> bool {
        match self.target {
            Target::All => self.namespace.is_none(),
            Target::Node(_) => true,
            Target::Pod(_) | Target::Owner(_) => false,
        }
    }

    pub(crate) fn covers_node(&self, name: &str) -> bool {
        match &self.target {
            Target::Node(asked) => asked == name,
            _ => self.is_about_nodes(),
        }
    }

    pub fn covers(&self, death: &Death) -> bool {
        self.includes(&death.pod, death.owner.as_ref(), death.node.as_ref())
    }

    pub(crate) fn covers_pod(&self, pod: &ListedPod) -> bool {
        self.includes(&pod.id(), pod.owner.as_ref(), pod.node.as_ref())
    }

    fn includes(&self, pod: &PodId, owner: Option<&Owner>, node: Option<&String>) -> bool {
        if self.or_pod.as_ref() == Some(pod) {
            return true;
        }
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
                    ("CronJob", "Job") => {
                        let added = added_parts(&owner.name, &wanted.name);
                        matches!(added[..], [time] if is_schedule_time(time))
                    }
                    ("Deployment", "ReplicaSet") => {
                        let added = added_parts(&owner.name, &wanted.name);
                        matches!(added[..], [hash] if is_generated(hash))
                    }
                    ("ReplicaSet", "Deployment") => is_named_by(&pod.name, wanted),
                    _ => wanted == owner,
                }
            }
            // An Event does not name the pod's owner.
            (Target::Owner(wanted), None) => is_named_by(&pod.name, wanted),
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
    fn a_pod_whose_name_was_cut_short_is_still_its_deployments() {
        for length in 45..=63 {
            let owner = Owner::new("Deployment", &"a".repeat(length));
            let pod = format!("{:.58}x2x4k", format!("{}-7d9c6b5f4d-", owner.name));
            assert!(is_named_by(&pod, &owner), "{pod}");
            assert!(!is_named_by(&pod, &Owner::new("Deployment", "aaa")));
        }
    }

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
        for neighbour in [
            "shop-pgsql-0",
            "shop-https-7d9f8b6c4-x2k4q",
            "shop-2-7d9f8b6c4-x2k4q",
            "shop-0",
            "shop-x2k4q",
        ] {
            assert!(!covers("deploy/shop", neighbour, None), "{neighbour}");
        }
        assert!(covers("sts/shop", "shop-0", None) && !covers("sts/shop", "shop-2-0", None));
        assert!(
            covers("cj/etl", "etl-29012345-q8w7b", None) && !covers("cj/etl", "etl-2-q8w7b", None)
        );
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
