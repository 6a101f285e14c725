//! One group's proposal: made by the rules, fitted to its platform, checked by the doctor, and replayed.

use std::collections::BTreeSet;

use evictcast_signals::Key;
use evictcast_signals::Policy;
use evictcast_signals::Resource;
use evictcast_signals::Signal;

use super::draft::Draft;
use super::draft::Reason;
use super::history::LoadHistory;
use super::rules::Rules;
use super::trial::Trial;
use super::trial::play;
use evictcast_formats::base::text::amount;
use evictcast_formats::base::text::count;
use evictcast_formats::base::text::span_of;
use evictcast_formats::platform::GivenConfig;
use evictcast_formats::platform::KUBELET;
use evictcast_formats::platform::NodeSize;
use evictcast_formats::platform::Platform;
use evictcast_formats::platform::Spot;
use evictcast_formats::platform::{self};
use evictcast_node::discover::settings::Overrides;
use evictcast_node::findings::Finding;
use evictcast_node::findings::Severity;
use evictcast_node::model::diagnosis::Diagnosis;
use evictcast_node::model::node::Node;

/// How the settings are to be written.
pub struct Form {
    pub platform: &'static Platform,
    pub spot: Spot,
}

struct Fitted {
    file: String,
    /// What the platform could not express.
    remarks: Vec<String>,
    effective: Overrides,
}

impl Form {
    /// A node of which we know nothing better reserves what its platform does by itself.
    pub fn assume_reservation(&self, node: &mut LoadHistory) {
        let formula =
            node.capacity(Signal::Memory).and_then(|memory| self.platform.reserved_memory(memory));
        if node.is_assumed
            && node.policy.reserved(Resource::Memory) == 0
            && let Some(reserved) = formula
        {
            let mut draft = Draft::of(&node.policy);
            draft.set(Key::KubeReserved, "memory", format!("{}Mi", reserved >> 20), "", "");
            node.policy = draft.policy();
        }
    }

    /// Writes the draft, and reads it back. What the platform makes of its own file is what counts.
    fn fit(&self, draft: &Draft, present: &Policy, size: NodeSize) -> Fitted {
        let written = platform::write(
            self.platform,
            &self.spot,
            &draft.values.clone().into_iter().collect::<Vec<_>>(),
        );
        let file = format!("{}{}", self.platform.header, written.body);
        let read_back = GivenConfig::parse("the proposal", file.as_bytes(), Some(self.platform))
            .ok()
            .and_then(|mut groups| groups.pop());
        let effective = read_back
            .filter(|_| *self.platform != KUBELET && !written.remarks.is_empty())
            .map_or_else(
                || draft.overrides(),
                |mut given| {
                    given.node_memory = size.memory;
                    Overrides {
                        config: Some(given.on_node_with(present)),
                        version: Some(draft.version),
                        ..Overrides::default()
                    }
                },
            );
        Fitted { file, remarks: written.remarks, effective }
    }
}

pub struct Proposal {
    pub nodes: Vec<LoadHistory>,
    pub size: NodeSize,
    pub present: Policy,
    /// What the kubelet would end up with.
    pub proposed: Policy,
    pub values: Vec<(Key, String)>,
    pub reasons: Vec<Reason>,
    /// The whole file, in the platform's form.
    pub file: String,
    pub faults: Vec<&'static str>,
    pub odd: Vec<(String, String)>,
    pub left_alone: Vec<(&'static str, String)>,
    pub notes: Vec<String>,
    /// For each node, its past under the present settings and under the proposed ones.
    pub trials: Vec<[Trial; 2]>,
    /// How many pods would no longer fit, if their requests are known.
    pub pods_displaced: Option<usize>,
}

/// The findings that are warnings or worse.
fn diagnose(overrides: &Overrides, size: NodeSize) -> Vec<Finding> {
    let node = Node::of_settings(overrides, size);
    let mut findings = Diagnosis::new(&node, None, &[]).checked.findings;
    findings.retain(|finding| finding.severity >= Severity::Warning);
    findings
}

/// `effective` gives what the kubelet would end up with under a draft.
fn mend(draft: &mut Draft, size: NodeSize, effective: impl Fn(&Draft) -> Overrides) {
    // One fix can bring on another finding.
    for _ in 0..8 {
        let Some(finding) = diagnose(&effective(draft), size)
            .into_iter()
            .find(|finding| !finding.fix.changes.is_empty())
        else {
            return;
        };
        let changes =
            finding.fix.changes.iter().map(|(_, change)| (change.key, change.flag_value()));
        draft.replace(
            changes,
            &format!("`doctor` warns of {}", finding.id.name()),
            &format!("The finding: {}", finding.message),
        );
    }
}

impl Proposal {
    pub fn new(nodes: Vec<LoadHistory>, form: &Form) -> Self {
        let present = nodes[nodes.len() / 2].policy.clone();
        let memory = nodes.iter().filter_map(|node| node.capacity(Signal::Memory)).min();
        let nodefs = nodes.iter().filter_map(|node| node.capacity(Signal::NodefsBytes)).min();
        let imagefs = nodes.iter().filter_map(|node| node.capacity(Signal::ImagefsBytes)).min();
        let size =
            NodeSize { memory, nodefs, imagefs: if imagefs != nodefs { imagefs } else { None } };
        let Rules { mut draft, odd, mut left_alone, faults, mut notes, .. } =
            Rules::apply(&nodes, &present);
        mend(&mut draft, size, Draft::overrides);
        let wishes = draft.reasons(&present, &draft.policy(), "");
        let is_changed = !wishes.is_empty();
        if is_changed {
            mend(&mut draft, size, |draft| form.fit(draft, &present, size).effective);
        }
        let Fitted { file, remarks, effective } = form.fit(&draft, &present, size);
        let effective = if is_changed { effective } else { draft.overrides() };
        let proposed = effective.policy();
        let reasons = draft.reasons(
            &present,
            &proposed,
            &format!("{} sets this itself", form.platform.title),
        );
        left_alone
            .retain(|(setting, _)| reasons.iter().all(|reason| !reason.setting.ends_with(setting)));
        let unmet = wishes.iter().filter(|wish| {
            reasons.iter().all(|reason| {
                (&reason.setting, &reason.proposed) != (&wish.setting, &wish.proposed)
            })
        });
        notes.extend(unmet.filter_map(|wish| {
            Some(format!(
                "{} should be {}, since {}. {} cannot express that.",
                wish.setting,
                wish.proposed.as_ref()?,
                wish.why,
                form.platform.title
            ))
        }));
        if is_changed {
            notes.extend(remarks.into_iter());
        }
        notes.extend(diagnose(&effective, size).iter().map(|finding| {
            format!("`doctor` would still warn of {}: {}", finding.id.name(), finding.message)
        }));
        let trials = nodes
            .iter()
            .map(|node| {
                [&node.policy, if is_changed { &proposed } else { &node.policy }]
                    .map(|policy| play(node, policy))
            })
            .collect();
        let values: Vec<_> = Draft::of(&proposed).values.into_iter().collect();
        let mut proposal = Self {
            nodes,
            size,
            present,
            proposed,
            values,
            reasons,
            file,
            faults,
            odd,
            left_alone,
            notes,
            trials,
            pods_displaced: None,
        };
        proposal.name_overloaded_nodes();
        proposal
    }

    /// A few nodes that would evict are no case against the pool's size, but must not go unsaid.
    fn name_overloaded_nodes(&mut self) {
        if self.shortfall().is_some() {
            return;
        }
        for (node, [_, proposed]) in self.nodes.iter().zip(&self.trials) {
            if self.odd.iter().all(|(name, _)| *name != node.name)
                && let Some((signal, by)) = proposed.short_by.first_key_value()
            {
                self.odd.push((
                    node.name.clone(),
                    format!(
                        "it evicts, with {signal} up to {} under its threshold",
                        amount(signal.resource(), *by)
                    ),
                ));
            }
        }
    }

    /// What a node loses of what the scheduler may hand out, and how much it has now.
    pub fn cost(&self, resource: Resource) -> Option<(i64, i64)> {
        let capacity =
            if resource == Resource::Memory { self.size.memory } else { self.size.nodefs }?;
        let [now, proposed] = [&self.present, &self.proposed]
            .map(|policy| policy.allocatable(resource, capacity, 0).allocatable);
        Some((now - proposed, now))
    }

    /// The nodes that would have evicted under the present settings, and under the proposed ones.
    pub fn evicting(&self) -> [usize; 2] {
        [0, 1].map(|side| self.trials.iter().filter(|trials| trials[side].evicts).count())
    }

    pub fn oom_kills(&self) -> usize {
        self.nodes.iter().map(|node| node.oom_kills).sum()
    }

    /// If the load does not fit: on how many nodes, the signal, and by how much at the worst.
    ///
    /// One node that evicts already is no case against the pool's size.
    pub fn shortfall(&self) -> Option<(usize, Signal, i64)> {
        let odd: BTreeSet<_> = self.odd.iter().map(|(name, _)| name).collect();
        let short = self.nodes.iter().zip(&self.trials).filter(|(node, [_, proposed])| {
            !odd.contains(&node.name) && !proposed.short_by.is_empty()
        });
        let short: Vec<_> = short.map(|(_, trials)| trials).collect();
        let is_pools = short.iter().any(|[now, _]| !now.evicts)
            || short.len() * 10 > self.nodes.len() && (short.len() > 1 || self.nodes.len() < 3);
        let worst = short
            .iter()
            .flat_map(|[_, proposed]| &proposed.short_by)
            .max_by_key(|(signal, by)| (signal.resource() == Resource::Memory, **by))?;
        is_pools.then_some((short.len(), *worst.0, *worst.1))
    }

    /// What the data could not show.
    pub fn unseen(&self) -> Vec<String> {
        let step = self.nodes.iter().filter_map(|node| node.step).max();
        let seconds = self.seconds();
        let assumed = self.nodes.iter().filter(|node| node.is_assumed).count();
        [
            step.filter(|step| *step > 10).map(|step| format!("The samples are {} apart, so a fall that came and went within seconds is not in them. The agent's --record has every second.", span_of(step))),
            (seconds < 6 * 86_400).then(|| "This is less than a week, so a nightly or weekly peak may be missing.".to_owned()),
            (assumed > 0).then(|| format!("The present settings of {} are assumed. Give them with --current-config or --kubeconfig.", count(assumed, "node"))),
        ].into_iter().flatten().collect()
    }

    pub fn seconds(&self) -> i64 {
        self.nodes.iter().map(|node| node.seconds).max().unwrap_or(0)
    }
}
