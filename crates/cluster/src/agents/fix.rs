//! What is wrong on a node, and what to do about it.

use evictcast_formats::agent_status::{AgentHealth, FailingReader};
use evictcast_formats::base::text::{count, list, sentence, span_of};
use evictcast_formats::base::unknown::Obstacle;
use evictcast_formats::kube::rollout::Holdup;
use evictcast_net::agent::{AgentError, OWN_NAMESPACE};

use super::install::{Install, Listing};
use super::standing::Standing;
use super::{CheckedNode, Checkup};

pub(super) struct Problem {
    pub what: String,
    /// It names no node and no pod, so that the nodes which need the same fix can share it.
    pub fix: String,
}

impl Problem {
    fn new(what: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            what: what.into(),
            fix: fix.into(),
        }
    }
}

pub(super) fn problems(checkup: &Checkup, node: &CheckedNode) -> Vec<Problem> {
    let namespace = node
        .pod
        .as_ref()
        .map_or(OWN_NAMESPACE, |pod| &pod.namespace);
    match &node.standing {
        Standing::NeedsNone(_) => Vec::new(),
        Standing::Missing => vec![missing(&checkup.install)],
        Standing::NodeNotReady => vec![Problem::new(
            "The node is not Ready.",
            "Bring the node back first. `kubectl describe node NAME` says what its kubelet last \
             reported.",
        )],
        Standing::NotRunning(holdup) => vec![not_running(holdup, namespace)],
        Standing::NoAnswer(error) => vec![no_answer(error, namespace)],
        Standing::TooOld => vec![Problem::new(
            "The agent answers, but is too old to say how it is doing.",
            "Upgrade the chart and its image.",
        )],
        Standing::Answers(agent) => {
            let mut problems = failing_readers(&agent.failing_readers, namespace);
            match node.standing.is_scraped() {
                Some(true) => {}
                Some(false) => problems.push(not_scraped(agent, checkup)),
                None => problems.push(Problem::new(
                    "The agent has only just started, and Prometheus has not scraped it yet.",
                    "Run this again in two minutes.",
                )),
            }
            problems
        }
    }
}

fn missing(install: &Install) -> Problem {
    let daemon_set = match &install.daemon_set {
        Listing::Found(daemon_set) => daemon_set,
        Listing::Absent | Listing::NoSuchKind => {
            return Problem::new(
                "The cluster has no DaemonSet of agents. An agent that was installed on the host \
                 itself cannot be seen from here.",
                "Install the chart, as docs/getting-started.md shows.",
            );
        }
        Listing::Unknown => {
            return Problem::new(
                "The node has no agent's pod. Why is not known, since the DaemonSets could not be \
                 listed.",
                "Ask someone who may to run `kubectl describe daemonset --all-namespaces \
                 --selector app.kubernetes.io/name=evictcast`.",
            );
        }
    };
    let namespace = &daemon_set.metadata.namespace;
    let describe = format!(
        "`kubectl --namespace {namespace} describe daemonset {}`",
        daemon_set.metadata.name
    );
    if daemon_set.has_all_its_pods() {
        return Problem::new(
            "The DaemonSet has every pod that it wants, and none on this node.",
            "Unless the node has only just joined, change the chart's nodeSelector, affinity or \
             tolerations so that they take it in.",
        );
    }
    let Some(refusal) = &install.refusal else {
        return Problem::new(
            "The node has no agent's pod, and the DaemonSet has not made all of its pods.",
            format!("If it stays so, read the Events in {describe}."),
        );
    };
    let fix = if refusal.contains("violates PodSecurity") {
        format!(
            "Let the namespace mount the host: `kubectl label --overwrite namespace {namespace} \
             pod-security.kubernetes.io/enforce=privileged`"
        )
    } else if refusal.contains("security context constraint") {
        "Set the chart's openshift to true, which lets the agent use the SCC privileged.".to_owned()
    } else if refusal.contains("insufficient quota to match these scopes") {
        "Set the chart's priorityQuota to true, which admits critical pods to the namespace."
            .to_owned()
    } else if refusal.contains("exceeded quota") {
        format!("Raise that ResourceQuota of the namespace {namespace}.")
    } else if refusal.contains("serviceaccount") {
        "Restore the chart's ServiceAccount, with `helm upgrade`.".to_owned()
    } else {
        format!("Remove the cause that the refusal names. {describe} has all of it.")
    };
    Problem::new(
        format!("The API server refuses the agent's pod: {refusal:.400}"),
        fix,
    )
}

fn not_running(holdup: &Holdup, namespace: &str) -> Problem {
    let Holdup {
        reason,
        message,
        restarts,
    } = holdup;
    let mut what = match restarts {
        Some(restarts) => format!(
            "The agent keeps ending ({reason}, {} so far)",
            count(*restarts as usize, "restart")
        ),
        None => format!("The agent's pod does not run ({reason})"),
    };
    // A crash's message is the end of its log. Help may follow an error in the arguments.
    let mut lines = message.trim().lines().rev();
    let error = lines.clone().find(|line| line.starts_with("error:"));
    if let Some(line) = error.or_else(|| lines.next()) {
        what += &format!(": {line:.400}");
    }
    let fix = match reason.as_str() {
        _ if message.contains("no space left on device") => {
            "Free some space on the node's disk.".to_owned()
        }
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
            "Set the chart's image.repository to an image that the nodes can pull, and \
             image.pullSecrets if that needs a login."
                .to_owned()
        }
        "OOMKilled" => "Raise the chart's resources.limits.memory.".to_owned(),
        "Unschedulable" => "Restore the chart's default priorityClassName, so that the scheduler \
                            makes room. Or remove a pod from the node."
            .to_owned(),
        _ if message.contains("not a shared or slave mount") => {
            "Run `mount --make-rshared /` on the node, or set the chart's mountPropagation to None."
                .to_owned()
        }
        _ if message.contains("CAP_DAC_READ_SEARCH") => "Build the image with BuildKit or \
                                                         buildah. If it was, set the chart's \
                                                         runAsRoot to true."
            .to_owned(),
        _ if restarts.is_some() => {
            format!(
                "Read `kubectl --namespace {namespace} logs --previous POD`, and check the \
                 chart's extraArgs."
            )
        }
        _ => format!(
            "If it stays so, read the Events in `kubectl --namespace {namespace} describe pod \
             POD`."
        ),
    };
    Problem::new(sentence(what), fix)
}

fn no_answer(error: &AgentError, namespace: &str) -> Problem {
    let fix = if error.is_forbidden() {
        "Ask for the role in deploy/reader-role.yaml.".to_owned()
    } else {
        format!(
            "See whether `kubectl --namespace {namespace} logs POD` works. If it does not, the \
             API server cannot reach that node's kubelet."
        )
    };
    Problem::new(
        sentence(format!("The agent could not be asked: {error}")),
        fix,
    )
}

/// Readers that need the same fix are one problem.
fn failing_readers(readers: &[FailingReader], namespace: &str) -> Vec<Problem> {
    let mut by_fix: Vec<(String, Vec<&FailingReader>)> = Vec::new();
    for reader in readers {
        let fix = fix_for_reader(reader, namespace);
        match by_fix.iter_mut().find(|(other, _)| *other == fix) {
            Some((_, others)) => others.push(reader),
            None => by_fix.push((fix, vec![reader])),
        }
    }
    let describe = |(fix, readers): (String, Vec<&FailingReader>)| {
        let names = list(readers.iter().map(|failing| &failing.reader));
        let noun = if readers.len() == 1 {
            "reader fails"
        } else {
            "readers fail"
        };
        let mut what = format!("The agent's {noun} ({names})");
        if let Some(reason) = readers.iter().find_map(|failing| failing.reason.as_ref()) {
            what += &format!(": {reason:.400}");
        }
        Problem::new(sentence(what), fix)
    };
    by_fix.into_iter().map(describe).collect()
}

fn fix_for_reader(failing: &FailingReader, namespace: &str) -> String {
    match failing.obstacle {
        Some(Obstacle::Permission) => "Restore the chart's ClusterRole and its binding, with \
                                       `helm upgrade`. The kubelet must also accept tokens: \
                                       authentication.webhook.enabled in its settings."
            .to_owned(),
        Some(Obstacle::Certificate) => "Set the chart's kubelet.tls to auto. If it is so already, \
                                        set it to self, and kubelet.certificate to the file on \
                                        the node that signed the kubelet's certificate."
            .to_owned(),
        Some(Obstacle::Network) => "Unless the node is overloaded, something blocks the agent's \
                                    pod. Look at the NetworkPolicies of its namespace, the node's \
                                    firewall, and the chart's kubelet.port."
            .to_owned(),
        None => format!("Its log says more: `kubectl --namespace {namespace} logs POD`."),
    }
}

fn not_scraped(agent: &AgentHealth, checkup: &Checkup) -> Problem {
    let what = match agent.last_scrape_seconds {
        Some(age) => format!(
            "Prometheus last scraped the agent {} ago.",
            span_of(age.cast_signed())
        ),
        None => format!(
            "The agent has seen no scrape by Prometheus since it started, {} ago.",
            span_of(agent.uptime_seconds.cast_signed())
        ),
    };
    let is_any_scraped = checkup
        .nodes
        .iter()
        .any(|node| node.standing.is_scraped() == Some(true));
    let fix = if is_any_scraped || agent.last_scrape_seconds.is_some() {
        "Read the error of the job evictcast on Prometheus's page of targets. If the chart's \
         networkPolicy is on, add Prometheus's namespace to networkPolicy.from."
    } else {
        match checkup.install.pod_monitor {
            Listing::NoSuchKind => {
                "The cluster has no Prometheus Operator, so add the job in \
                 deploy/prometheus/scrape.yaml to your Prometheus."
            }
            Listing::Absent => {
                "There is no PodMonitor. Set the chart's podMonitor.enabled to true."
            }
            Listing::Found(_) | Listing::Unknown => {
                "Set the chart's podMonitor.labels to those that your Prometheus selects. `kubectl \
                 get prometheus --all-namespaces -o yaml` shows them as podMonitorSelector, and \
                 the namespaces that it looks in as podMonitorNamespaceSelector. If the job \
                 evictcast is among its targets already, read the error there. On OpenShift, set \
                 enableUserWorkload in cluster-monitoring-config instead."
            }
        }
    };
    Problem::new(what, fix)
}
