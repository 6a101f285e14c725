//! One group's proposal: the changes that the rules ask for, less those that would do harm.

use evictcast_formats::base::text::amount;
use evictcast_formats::platform::NodeSize;
use evictcast_node::findings::Finding;
use evictcast_signals::{Key, Policy, Resource, Signal};
use serde::Serialize;

use super::causes::Causes;
use super::draft::{Draft, SettingName, all_values, is_same_value};
use super::form::{Fitted, OutputForm, ProposedFile};
use super::gate::{Gate, Objection};
use super::history::LoadHistory;
use super::rules::{LeftAlone, OddNode, RuleResults};
use super::trial::{Trial, play};
use crate::present_settings::PresentSettings;

/// One fix can bring on another finding. The limit only guards against two that undo each other.
const MOST_FIXES: usize = 8;

pub(super) struct Proposal {
    pub(super) nodes: Vec<LoadHistory>,
    pub(super) size: NodeSize,
    pub(super) present: PresentSettings,
    pub(super) draft: Draft,
    pub(super) file: ProposedFile,
    pub(super) held_back: Vec<HeldBack>,
    pub(super) causes: Causes,
    pub(super) faults: Vec<&'static str>,
    pub(super) odd: Vec<OddNode>,
    pub(super) left_alone: Vec<LeftAlone>,
    pub(super) notes: Vec<String>,
    /// What `doctor` warns of with or without the proposal.
    pub(super) lasting_warnings: Vec<Finding>,
    /// Each node's past under its present settings, and with every change that the rules ask for.
    present_trials: Vec<Trial>,
    pub(super) wished_trials: Vec<Trial>,
    /// How many pods would no longer fit, if their requests are known.
    pub(super) pods_displaced: Option<usize>,
}

/// Changes that belong together, and that are not proposed.
pub(super) struct HeldBack {
    pub draft: Draft,
    pub objection: Objection,
}

/// Of what the scheduler may hand out, on the node that loses most.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub lost: i64,
    pub now: i64,
}

/// The load does not fit the nodes.
#[derive(Serialize)]
pub(super) struct UndersizedNode {
    pub nodes: usize,
    pub signal: Signal,
    /// How far it went under its threshold, at the worst.
    pub by: i64,
}

/// The changes that have passed the gate so far, and those that have not.
struct Selection<'a> {
    gate: &'a Gate<'a>,
    form: &'a OutputForm,
    present: &'a Policy,
    accepted: Fitted,
    held_back: Vec<HeldBack>,
}

impl Selection<'_> {
    /// Takes the changes if they pass the gate together with those that have been taken.
    fn offer(&mut self, wish: Draft) {
        let fitted = self.form.fit(&wish, self.present);
        if fitted.draft.is_empty() {
            let objection = Objection::NotExpressible(self.form.platform.title);
            self.held_back.push(HeldBack {
                draft: wish,
                objection,
            });
            return;
        }
        let mut candidate = self.accepted.draft.with(&fitted.draft);
        for _ in 0..MOST_FIXES {
            let Some(finding) = self.gate.new_warning(&candidate) else {
                break;
            };
            let fix = fix_for(&finding, &candidate.applied_to(self.present));
            candidate = candidate.with(&self.form.fit(&fix, self.present).draft);
        }
        match self.gate.check(&candidate) {
            Ok(()) => {
                self.accepted.draft = candidate;
                self.accepted.remarks.extend(fitted.remarks);
            }
            Err(objection) => self.held_back.push(HeldBack {
                draft: wish,
                objection,
            }),
        }
    }

    /// Offers the fix for each thing that `doctor` still warns of.
    fn offer_fixes(&mut self) {
        let mut tried = Vec::new();
        while let Some(finding) = self
            .gate
            .warnings(&self.accepted.draft)
            .into_iter()
            .find(|finding| !tried.contains(&finding.id))
        {
            tried.push(finding.id);
            let fix = fix_for(&finding, &self.accepted.draft.applied_to(self.present));
            if !fix.is_empty() {
                self.offer(fix);
            }
        }
    }
}

/// The values that a finding's fix changes in a policy. The fix itself gives whole maps.
fn fix_for(finding: &Finding, policy: &Policy) -> Draft {
    let why = format!("`doctor` warns of {}", finding.id.name());
    let rule = format!("The finding: {}", finding.message);
    let now = all_values(policy);
    let mut draft = Draft::default();
    for (_, change) in &finding.fix.changes {
        let value = change.flag_value();
        let mut pairs = vec![("", value.as_str())];
        if policy.setting(change.key).entries().is_some() {
            pairs = value
                .split(',')
                .filter_map(|pair| pair.split_once(['<', '=']))
                .collect();
        }
        for (entry, value) in pairs {
            let name = SettingName::new(change.key, entry);
            if !now.get(&name).is_some_and(|now| is_same_value(now, value)) {
                draft.set(change.key, entry, value, &why, &rule);
            }
        }
    }
    draft
}

/// The smallest of the nodes that are still there.
fn smallest(nodes: &[LoadHistory]) -> NodeSize {
    let least = |signal| {
        let living = nodes.iter().filter(|node| !node.has_gone);
        living.filter_map(|node| node.capacity(signal)).min()
    };
    let nodefs = least(Signal::NodefsBytes);
    let imagefs = least(Signal::ImagefsBytes);
    NodeSize {
        memory: least(Signal::Memory),
        nodefs,
        imagefs: if imagefs == nodefs { None } else { imagefs },
    }
}

impl Proposal {
    pub(super) fn new(nodes: Vec<LoadHistory>, form: &OutputForm) -> Self {
        // Starting from the largest reservation, no node's can be lowered.
        let typical = nodes.iter().max_by_key(|node| {
            (
                !node.has_gone,
                !node.is_assumed(),
                node.present.reserved.value,
            )
        });
        let present = typical.unwrap_or(&nodes[0]).present.clone();
        let size = smallest(&nodes);

        let gate = Gate::new(&nodes, &present, form, size);
        let mut selection = Selection {
            gate: &gate,
            form,
            present: &present.policy,
            accepted: Fitted::default(),
            held_back: Vec::new(),
        };
        let mut offer = |wish| {
            selection.offer(wish);
            selection.accepted.draft.clone()
        };
        let RuleResults {
            wished,
            odd,
            mut left_alone,
            faults,
            mut notes,
            ..
        } = RuleResults::apply(&nodes, &present, &mut offer);
        selection.offer_fixes();
        let Selection {
            accepted: Fitted { draft, remarks },
            held_back,
            ..
        } = selection;

        let file = form.file(&draft, &present.policy);
        for remark in remarks.iter().chain(&file.remarks) {
            if !notes.contains(remark) {
                notes.push(remark.clone());
            }
        }
        left_alone.retain(|alone| {
            draft
                .changes()
                .iter()
                .all(|(name, _)| !name.is_about(alone.setting))
        });
        let wished_trials = if wished.is_empty() {
            gate.trials.clone()
        } else {
            nodes
                .iter()
                .map(|node| play(node, &wished.applied_to(&node.present.policy)))
                .collect()
        };
        let mut proposal = Self {
            lasting_warnings: gate.warnings(&draft),
            present_trials: gate.trials,
            nodes,
            size,
            present,
            draft,
            file,
            held_back,
            causes: Causes::default(),
            faults,
            odd,
            left_alone,
            notes,
            wished_trials,
            pods_displaced: None,
        };
        proposal.name_overloaded_nodes();
        proposal
    }

    /// A few nodes that evict are no case against the pool's size, but must not go unsaid.
    fn name_overloaded_nodes(&mut self) {
        if self.shortfall().is_some() {
            return;
        }
        for (node, trial) in self.nodes.iter().zip(&self.present_trials) {
            if !self.is_odd(node)
                && let Some((signal, by)) = trial.short_by.first_key_value()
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

    /// What a node has for its pods under the present and under the proposed settings.
    pub(super) fn allocatable(&self, node: &LoadHistory, resource: Resource) -> Option<(i64, i64)> {
        let capacity = match resource {
            Resource::Memory => node.capacity(Signal::Memory)?,
            Resource::Storage => node.capacity(Signal::NodefsBytes)?,
            Resource::Inodes | Resource::Pids => return None,
        };
        let present = &node.present;
        let mut unaccounted = 0;
        if resource == Resource::Memory {
            unaccounted = present.reserved.value - present.policy.reserved(resource);
        }
        let under =
            |policy: &Policy| policy.allocatable(resource, capacity, 0).allocatable - unaccounted;
        Some((
            under(&present.policy),
            under(&self.draft.applied_to(&present.policy)),
        ))
    }

    fn allocatables(&self, resource: Resource) -> impl Iterator<Item = (i64, i64)> {
        let living = self.nodes.iter().filter(|node| !node.has_gone);
        living.filter_map(move |node| self.allocatable(node, resource))
    }

    /// The most that one pod could request on any of the nodes.
    pub(super) fn room_for_pods(&self, resource: Resource) -> Option<i64> {
        self.allocatables(resource)
            .map(|(_, proposed)| proposed)
            .min()
    }

    pub(super) fn cost(&self, resource: Resource) -> Option<Cost> {
        let costs = self.allocatables(resource).map(|(now, proposed)| Cost {
            lost: now - proposed,
            now,
        });
        costs.max_by_key(|cost| (cost.lost, -cost.now))
    }

    pub(super) fn takes_memory_from_pods(&self) -> bool {
        self.cost(Resource::Memory)
            .is_some_and(|cost| cost.lost > 0)
    }

    pub(super) fn changes_reservation(&self) -> bool {
        self.draft
            .get(&SettingName::new(Key::KubeReserved, "memory"))
            .is_some()
    }

    /// How many nodes would have evicted. The gate has made sure that the proposal adds none.
    pub(super) fn nodes_evicting(&self) -> usize {
        self.present_trials
            .iter()
            .filter(|trial| trial.evicts())
            .count()
    }

    pub(super) fn oom_kills(&self) -> usize {
        self.nodes.iter().map(|node| node.oom_kills).sum()
    }

    /// Whether the load would have gone under the thresholds that the rules ask for.
    pub(super) fn shortfall(&self) -> Option<UndersizedNode> {
        let mut short = Vec::new();
        let mut makes_another_evict = false;
        for ((node, wished), now) in self
            .nodes
            .iter()
            .zip(&self.wished_trials)
            .zip(&self.present_trials)
        {
            if !wished.short_by.is_empty() && !self.is_odd(node) {
                short.push(wished);
                makes_another_evict |= !now.evicts();
            }
        }
        // Nodes that evict already speak against the pool's size only if they are over a tenth of
        // it, and one alone only in a pool too small to have an odd node.
        let are_many =
            short.len() * 10 > self.nodes.len() && (short.len() > 1 || self.nodes.len() < 3);
        if !(makes_another_evict || are_many) {
            return None;
        }
        let depths = short.iter().flat_map(|trial| &trial.short_by);
        let (&signal, &by) =
            depths.max_by_key(|(signal, by)| (signal.resource() == Resource::Memory, **by))?;
        Some(UndersizedNode {
            nodes: short.len(),
            signal,
            by,
        })
    }

    pub(super) fn seconds(&self) -> i64 {
        self.nodes
            .iter()
            .map(|node| node.seconds)
            .max()
            .unwrap_or(0)
    }
}
