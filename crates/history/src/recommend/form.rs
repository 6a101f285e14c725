//! Writes a draft in a platform's form, and finds out what the platform makes of it.

use evictcast_formats::platform::{self, GivenConfig, NodeSize, Platform, Spot};
use evictcast_node::discover::settings::Overrides;
use evictcast_node::findings::{Finding, Severity};
use evictcast_node::model::diagnosis::Diagnosis;
use evictcast_node::model::node::Node;
use evictcast_signals::{Key, Origin, Policy};

use super::draft::{Draft, SettingName, Values, all_values, as_flags, is_same_value, values_of};

/// What our own text is called when it is read back.
const PROPOSAL: &str = "the proposal";

/// How the settings are to be written.
pub struct OutputForm {
    pub platform: &'static Platform,
    pub spot: Spot,
}

/// A draft as its platform can express it.
#[derive(Clone, Default)]
pub(super) struct Fitted {
    pub draft: Draft,
    /// A sentence for each thing that was changed or left out.
    pub remarks: Vec<String>,
}

pub(super) struct ProposedFile {
    pub text: String,
    /// All that it sets.
    pub values: Values,
    /// The entries that do not change, and that the platform would drop if the file lacked them.
    pub repeated: Vec<SettingName>,
    pub remarks: Vec<String>,
}

impl OutputForm {
    /// Writes the draft, and reads it back. What the platform makes of its own file is what counts.
    pub(super) fn fit(&self, draft: &Draft, present: &Policy) -> Fitted {
        let now = all_values(present);
        // A platform with no hard thresholds gets a soft one instead, unless it has one already.
        let mut values = now.clone();
        values
            .retain(|name, _| matches!(name.key, Key::EvictionSoft | Key::EvictionSoftGracePeriod));
        values.extend(draft.values());
        let written = platform::write_changes(self.platform, &Spot::default(), &as_flags(&values));
        let is_ours = |origin: &Origin| origin.place().is_some_and(|place| place.file == PROPOSAL);
        let read_back = self
            .read(&written.body, present)
            .map(|file| values_of(&file.policy(), is_ours));

        let mut fitted = Fitted {
            draft: Draft::default(),
            remarks: written.remarks,
        };
        for (name, value) in read_back.unwrap_or_default() {
            let stood_in_for = SettingName::new(Key::EvictionHard, &name.entry);
            if !now.get(&name).is_some_and(|now| is_same_value(now, &value))
                && let Some(wish) = draft.get(&name).or(draft.get(&stood_in_for))
            {
                let value = if is_same_value(&wish.value, &value) {
                    &wish.value
                } else {
                    &value
                };
                fitted
                    .draft
                    .set(name.key, &name.entry, value, &wish.why, &wish.rule);
            }
        }
        fitted
    }

    /// The file for a draft that has been fitted.
    pub(super) fn file(&self, draft: &Draft, present: &Policy) -> ProposedFile {
        let mut values = draft.values();
        let mut repeated = Vec::new();
        for (name, value) in all_values(present) {
            let is_map_replaced = values.keys().any(|changed| changed.key == name.key)
                && !self.platform.merges_entries_of(name.key);
            if is_map_replaced && !values.contains_key(&name) {
                repeated.push(name.clone());
                values.insert(name, value);
            }
        }
        let written = platform::write_changes(self.platform, &self.spot, &as_flags(&values));
        ProposedFile {
            text: format!("{}{}", self.platform.header, written.body),
            values,
            repeated,
            remarks: written.remarks,
        }
    }

    /// What `doctor` warns of in a file of this platform that gives these settings.
    pub(super) fn warnings(&self, policy: &Policy, size: NodeSize) -> Vec<Finding> {
        let of_file = |config| Overrides {
            config: Some(config),
            version: Some(policy.version()),
            ..Overrides::default()
        };
        let defaults = of_file(GivenConfig::defaults_of(self.platform).on_node_with(policy));
        let of_platform = defaults.policy();
        let mut values = all_values(policy);
        values.retain(|name, _| !policy.agrees_on(&of_platform, name.key));
        let written = platform::write(self.platform, &Spot::default(), &as_flags(&values));
        let file = self.read(&written.body, policy).unwrap_or(defaults);

        let node = Node::of_settings(&file, size);
        let mut findings = Diagnosis::new(&node, None, &[]).checked.findings;
        findings.retain(|finding| finding.severity >= Severity::Warning);
        findings
    }

    /// `None` if the body sets nothing.
    fn read(&self, body: &str, present: &Policy) -> Option<Overrides> {
        if body.is_empty() {
            return None;
        }
        let text = format!("{}{body}", self.platform.header);
        let given = GivenConfig::parse(PROPOSAL, text.as_bytes(), Some(self.platform))
            .ok()?
            .pop()?;
        Some(Overrides {
            config: Some(given.on_node_with(present)),
            version: Some(present.version()),
            ..Overrides::default()
        })
    }
}
