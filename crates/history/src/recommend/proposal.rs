//! One group's proposal: made by the rules, fitted to its platform, checked by the doctor, and
//! replayed.

use evictcast_formats::base::text::{amount, count, span_of};
use evictcast_formats::platform::{self, GivenConfig, KUBELET, NodeSize, Platform, Spot};
use evictcast_node::discover::settings::Overrides;
use evictcast_node::findings::{Finding, Severity};
use evictcast_node::model::diagnosis::Diagnosis;
use evictcast_node::model::node::Node;
use evictcast_signals::{Key, Policy, Resource, Signal};
use serde::Serialize;

use super::draft::{Draft, SettingChange};
use super::history::LoadHistory;
use super::rules::RuleResults;
use super::trial::{Trial, play};
use crate::recommend::rules::{LeftAlone, OddNode};

/// How the settings are to be written.
pub struct OutputForm {
    pub platform: &'static Platform,
    pub spot: Spot,
}

struct Fitted {
    file: String,
    /// What the platform could not express.
    remarks: Vec<String>,
    effective: Overrides,
}

impl OutputForm {
    /// A node of which we know nothing better reserves what its platform does by itself.
    pub(crate) fn assume_reservation(&self, node: &mut LoadHistory) {
        let formula = node
            .capacity(Signal::Memory)
            .and_then(|memory| self.platform.reserved_memory(memory));
        if node.is_assumed
            && node.policy.reserved(Resource::Memory) == 0
            && let Some(reserved) = formula
        {
            let mut draft = Draft::of(&node.policy);
            draft.set(
                Key::KubeReserved,
                "memory",
                format!("{}Mi", reserved >> 20),
                "",
                "",
            );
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
        let mut effective = draft.overrides();
        if *self.platform != KUBELET
            && !written.remarks.is_empty()
            && let Ok(mut groups) =
                GivenConfig::parse("the proposal", file.as_bytes(), Some(self.platform))
            && let Some(mut given) = groups.pop()
        {
            given.node_memory = size.memory;
            effective = Overrides {
                config: Some(given.on_node_with(present)),
                version: Some(draft.version),
                ..Overrides::default()
            };
        }
        Fitted {
            file,
            remarks: written.remarks,
            effective,
        }
    }
}

pub struct Proposal {
    pub nodes: Vec<LoadHistory>,
    pub size: NodeSize,
    pub present: Policy,
    /// What the kubelet would end up with.
    pub proposed: Policy,
    pub values: Vec<(Key, String)>,
    pub reasons: Vec<SettingChange>,
    /// The whole file, in the platform's form.
    pub file: String,
    pub faults: Vec<&'static str>,
    pub odd: Vec<OddNode>,
    pub left_alone: Vec<LeftAlone>,
    pub notes: Vec<String>,
    /// One for each node.
    trials: Vec<Trials>,
    /// How many pods would no longer fit, if their requests are known.
    pub pods_displaced: Option<usize>,
}

/// One node's past, under the present settings and under the proposed ones.
struct Trials {
    now: Trial,
    proposed: Trial,
}

/// Of what the scheduler may hand out on each node.
#[derive(Clone, Copy)]
pub struct Cost {
    pub lost: i64,
    pub now: i64,
}

/// How many nodes would have evicted.
#[derive(Serialize)]
pub struct Evicting {
    pub now: usize,
    pub proposed: usize,
}

/// The load does not fit the nodes.
#[derive(Serialize)]
pub struct UndersizedNode {
    pub nodes: usize,
    pub signal: Signal,
    /// How far it went under its threshold, at the worst.
    pub by: i64,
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
    // One fix can bring on another finding. The limit only guards against two that undo each other.
    for _ in 0..8 {
        let Some(finding) = diagnose(&effective(draft), size)
            .into_iter()
            .find(|finding| !finding.fix.changes.is_empty())
        else {
            return;
        };
        let changes = finding
            .fix
            .changes
            .iter()
            .map(|(_, change)| (change.key, change.flag_value()));
        draft.replace(
            changes,
            &format!("`doctor` warns of {}", finding.id.name()),
            &format!("The finding: {}", finding.message),
        );
    }
}

impl Proposal {
    pub fn new(nodes: Vec<LoadHistory>, form: &OutputForm) -> Self {
        let present = nodes[nodes.len() / 2].policy.clone();
        let memory = nodes
            .iter()
            .filter_map(|node| node.capacity(Signal::Memory))
            .min();
        let nodefs = nodes
            .iter()
            .filter_map(|node| node.capacity(Signal::NodefsBytes))
            .min();
        let imagefs = nodes
            .iter()
            .filter_map(|node| node.capacity(Signal::ImagefsBytes))
            .min();
        let size = NodeSize {
            memory,
            nodefs,
            imagefs: if imagefs == nodefs { None } else { imagefs },
        };
        let RuleResults {
            mut draft,
            odd,
            mut left_alone,
            faults,
            mut notes,
            ..
        } = RuleResults::apply(&nodes, &present);
        mend(&mut draft, size, Draft::overrides);
        let wishes = draft.reasons(&present, &draft.policy(), "");
        let is_changed = !wishes.is_empty();
        if is_changed {
            mend(&mut draft, size, |draft| {
                form.fit(draft, &present, size).effective
            });
        }
        let Fitted {
            file,
            remarks,
            effective,
        } = form.fit(&draft, &present, size);
        let effective = if is_changed {
            effective
        } else {
            draft.overrides()
        };
        let proposed = effective.policy();
        let reasons = draft.reasons(
            &present,
            &proposed,
            &format!("{} sets this itself", form.platform.title),
        );
        left_alone.retain(|alone| {
            reasons
                .iter()
                .all(|reason| !reason.setting.is_about(alone.setting))
        });
        for wish in &wishes {
            let is_met = reasons
                .iter()
                .any(|reason| reason.setting == wish.setting && reason.proposed == wish.proposed);
            if !is_met && let Some(value) = &wish.proposed {
                notes.push(format!(
                    "{} should be {value}, since {}. {} cannot express that.",
                    wish.setting, wish.why, form.platform.title
                ));
            }
        }
        if is_changed {
            notes.extend(remarks);
        }
        for finding in diagnose(&effective, size) {
            notes.push(format!(
                "`doctor` would still warn of {}: {}",
                finding.id.name(),
                finding.message
            ));
        }

        let mut trials = Vec::new();
        for node in &nodes {
            let now = play(node, &node.policy);
            let proposed = if is_changed {
                play(node, &proposed)
            } else {
                now.clone()
            };
            trials.push(Trials { now, proposed });
        }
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
        for (node, trials) in self.nodes.iter().zip(&self.trials) {
            if !self.is_odd(node)
                && let Some((signal, by)) = trials.proposed.short_by.first_key_value()
            {
                let why = format!(
                    "it evicts, with {signal} up to {} under its threshold",
                    amount(signal.resource(), *by)
                );
                self.odd.push(OddNode {
                    name: node.name.clone(),
                    why,
                });
            }
        }
    }

    fn is_odd(&self, node: &LoadHistory) -> bool {
        self.odd.iter().any(|odd| odd.name == node.name)
    }

    pub fn cost(&self, resource: Resource) -> Option<Cost> {
        let capacity = if resource == Resource::Memory {
            self.size.memory?
        } else {
            self.size.nodefs?
        };
        let now = self.present.allocatable(resource, capacity, 0).allocatable;
        let proposed = self.proposed.allocatable(resource, capacity, 0).allocatable;
        Some(Cost {
            lost: now - proposed,
            now,
        })
    }

    pub fn takes_memory_from_pods(&self) -> bool {
        self.cost(Resource::Memory)
            .is_some_and(|cost| cost.lost > 0)
    }

    pub fn evicting(&self) -> Evicting {
        Evicting {
            now: self
                .trials
                .iter()
                .filter(|trials| trials.now.evicts)
                .count(),
            proposed: self
                .trials
                .iter()
                .filter(|trials| trials.proposed.evicts)
                .count(),
        }
    }

    pub fn oom_kills(&self) -> usize {
        self.nodes.iter().map(|node| node.oom_kills).sum()
    }

    pub fn shortfall(&self) -> Option<UndersizedNode> {
        let mut short = Vec::new();
        for (node, trials) in self.nodes.iter().zip(&self.trials) {
            if !trials.proposed.short_by.is_empty() && !self.is_odd(node) {
                short.push(trials);
            }
        }
        // Nodes that evict already speak against the pool's size only if they are over a tenth of
        // it, and one alone only in a pool too small to have an odd node.
        let makes_another_evict = short.iter().any(|trials| !trials.now.evicts);
        let are_many =
            short.len() * 10 > self.nodes.len() && (short.len() > 1 || self.nodes.len() < 3);
        let whole_pool_is_short = makes_another_evict || are_many;
        if !whole_pool_is_short {
            return None;
        }
        let depths = short.iter().flat_map(|trials| &trials.proposed.short_by);
        let (&signal, &by) =
            depths.max_by_key(|(signal, by)| (signal.resource() == Resource::Memory, **by))?;
        Some(UndersizedNode {
            nodes: short.len(),
            signal,
            by,
        })
    }

    /// What the data could not show.
    pub fn unseen(&self) -> Vec<String> {
        let mut notes = Vec::new();
        // The kubelet's passes are 10 s apart.
        if let Some(step @ 11..) = self.nodes.iter().filter_map(|node| node.step).max() {
            notes.push(format!(
                "The samples are {} apart, so a fall that came and went within seconds is not in \
                 them. The agent's --record has every second.",
                span_of(step)
            ));
        }
        // A week's series with a few gaps still counts as a week.
        if self.seconds() < 6 * 86_400 {
            notes.push(
                "This is less than a week, so a nightly or weekly peak may be missing.".to_owned(),
            );
        }
        let assumed = self.nodes.iter().filter(|node| node.is_assumed).count();
        if assumed > 0 {
            notes.push(format!(
                "The present settings of {} are assumed. Give them with --current-config or \
                 --kubeconfig.",
                count(assumed, "node")
            ));
        }
        notes
    }

    pub fn seconds(&self) -> i64 {
        self.nodes
            .iter()
            .map(|node| node.seconds)
            .max()
            .unwrap_or(0)
    }
}
