//! Tells from the table which platform some documents belong to, and reads their groups of nodes.

use super::computed::{COMPUTED, is_computed};
use super::locate::{MOST_PARTS, Reader};
use super::misplaced::misplaced;
use super::part::{HAS_NO_BOOTSTRAP_SCRIPT, Part};
use super::schema::{Form, Holds, Locator, ObjectKind, Platform, Rule, Scope};
use super::table::{ALL, EMBEDDED, KUBEADM};
use super::tree::Tree;
use super::unread;
use super::value::with_field;
use super::write::Style;

pub(super) struct Recognised {
    pub parts: Vec<Part>,
    /// The documents that are not this platform's.
    pub others: Vec<Tree>,
}

impl Reader<'_> {
    /// The user's hint counts where the documents' headers leave their platform open.
    pub(super) fn recognise(&self, documents: &[Tree]) -> Option<Recognised> {
        let is_of = |platform: &Platform, document: &Tree| {
            platform
                .locators
                .iter()
                .any(|locator| self.matches(platform, locator, document))
        };
        let is_embedded = self.nesting > 0 && !documents.iter().any(is_kubeadms);
        let first_choice = self.hint.or(is_embedded.then_some(&EMBEDDED));
        let mut platforms = first_choice.into_iter().chain(ALL.iter().copied());
        let platform = platforms.find(|it| documents.iter().any(|document| is_of(it, document)))?;
        let (own, others): (Vec<Tree>, Vec<Tree>) = documents
            .iter()
            .cloned()
            .partition(|document| is_of(platform, document));

        let mut parts = self.parts(platform, &own);
        let stray: Vec<_> = own
            .iter()
            .flat_map(|document| misplaced(document, "", &parts))
            .collect();
        for note in stray {
            let nearest = parts.iter().rposition(|part| part.line <= note.line);
            parts[nearest.unwrap_or(0)].unused.push(note);
        }
        for part in &mut parts {
            part.spot.style = style_of(part.platform, &own);
        }
        Some(Recognised { parts, others })
    }

    fn matches(&self, platform: &Platform, locator: &Locator, document: &Tree) -> bool {
        if document.get(locator.needs).is_none() {
            return false;
        }
        if let Some(ObjectKind { group, kind }) = locator.header {
            // A patch, such as kind's, may name only the kind.
            let is_patch = self.nesting > 0 && document.get("apiVersion").is_none();
            let is_kubeadms_kind = kind.ends_with("Configuration");
            return document.text("kind") == Some(kind)
                && (is_of_group(document, group) || (is_patch && is_kubeadms_kind));
        }
        if document.get("kind").is_some() {
            return false;
        }
        let has = |path: &str| {
            let start: Vec<&str> = path.split('.').take(2).collect();
            document.get(&start.join(".")).is_some()
        };
        locator
            .holds
            .iter()
            .any(|&(path, holds)| match (holds, platform.form) {
                (Holds::Version, _) => false,
                // Its settings are the whole document, so only their names can tell.
                (Holds::Settings, Form::Fields(fields)) if path.is_empty() => {
                    let paths = fields.iter().map(|field| field.path);
                    paths
                        .chain(platform.other_keys.iter().copied())
                        .any(|path| with_field(path).is_none() && has(path))
                }
                _ => has(path),
            })
    }

    fn parts(&self, platform: &'static Platform, documents: &[Tree]) -> Vec<Part> {
        let found = || {
            documents.iter().flat_map(|document| {
                let locators = platform.locators.iter().enumerate();
                locators
                    .filter(|(_, locator)| self.matches(platform, locator, document))
                    .map(move |(index, locator)| (document, index, locator.scope))
            })
        };
        let mut shared = Part::new(platform);
        shared.line = documents.first().map_or(1, |document| document.line);
        for (document, index, _) in found().filter(|(.., scope)| matches!(scope, Scope::Shared)) {
            self.fill(&mut shared, platform, index, document);
        }
        for document in documents {
            let is_one_group = |locator: &Locator| {
                matches!(locator.scope, Scope::Group(_))
                    && self.matches(platform, locator, document)
            };
            if !platform.locators.iter().any(is_one_group) {
                note_unread_text(&mut shared, document);
            }
        }

        let mut groups: Vec<Part> = Vec::new();
        for (document, index, scope) in found() {
            // One past the limit is enough to refuse the file.
            let room = (MOST_PARTS + 1).saturating_sub(groups.len());
            for (name, holder) in holders(document, scope).into_iter().take(room) {
                let mut part = Part {
                    name: Some(name),
                    line: holder.line,
                    ..shared.clone()
                };
                if let Scope::Each(list) = scope {
                    part.spot.list = Some(list);
                }
                self.fill(&mut part, platform, index, holder);
                note_unread_text(&mut part, holder);
                if !(part.has_settings() && groups.iter().any(|other| other.is_same_as(&part))) {
                    groups.push(part);
                }
            }
        }
        if groups.is_empty() {
            vec![shared]
        } else {
            groups
        }
    }

    /// A variant has the same locators as its platform, in the same order.
    fn fill(&self, part: &mut Part, platform: &'static Platform, locator: usize, holder: &Tree) {
        let list = part.spot.list.unwrap_or_default();
        part.platform = (platform.variant)(holder, list).unwrap_or(part.platform);
        for &(path, holds) in part.platform.locators[locator].holds {
            if matches!((holds, part.platform.form), (Holds::Flags, Form::FlagMap)) {
                part.spot.inside.path = Some(path.to_owned());
            }
            if let Some(value) = holder.get(path).filter(|value| !value.is_null()) {
                self.add(part, path, holds, value);
            }
        }
        part.check_rules(holder);
        part.faults.sort();
        part.faults.dedup();
    }

    fn add(&self, part: &mut Part, path: &str, holds: Holds, value: &Tree) {
        match holds {
            Holds::Settings => part.add_settings(part.platform, value),
            Holds::SettingsOf(other) => part.add_settings(other, value),
            Holds::SettingsInstead => {
                part.pieces.clear();
                part.add_settings(part.platform, value);
            }
            Holds::Flags => part.add_flags(value),
            Holds::Text => self.add_text(part, path, value),
            Holds::NodeConfig => {
                if value.text("").is_some_and(|text| !may_be_node_config(text)) {
                    let why = format!(
                        "{path} must be one plain NodeConfig on Amazon Linux 2023; put a script in \
                         preBootstrapCommands, or give the group's amiFamily"
                    );
                    part.refuse(value.line, why);
                }
                self.add_text(part, path, value);
            }
            Holds::MaxPods => {
                if value.scalar().is_some_and(serde_json::Value::is_i64) {
                    part.add_value("maxPods", value);
                }
            }
            Holds::Unread => {
                let is_empty = value.entries().is_empty() && value.items().is_empty();
                if !is_empty && unread::may_be_about_kubelet(&format!("{path} {}", value.to_json()))
                {
                    part.add_doubt(unread::doubt(value.line));
                }
            }
            Holds::Other => {}
            Holds::Version => {
                let version = value
                    .plain()
                    .and_then(|text| text.rsplit(':').next()?.parse().ok());
                part.version = version.or(part.version);
            }
            Holds::Refused(why) | Holds::Unused(why) => {
                let entries = value.entries().iter();
                part.seen
                    .extend(entries.map(|(name, inner)| (inner.line, name.clone())));
                let why = format!("{path} {why}");
                if matches!(holds, Holds::Refused(_)) {
                    part.refuse(value.line, why);
                } else {
                    part.note_unused(value.line, why);
                }
            }
        }
    }

    /// Reads the files that are written inside this one, as user data is.
    fn add_text(&self, part: &mut Part, path: &str, value: &Tree) {
        let text = value.text("").unwrap_or_default().trim();
        let is_one_placeholder =
            is_computed(text) && (text.starts_with("{{") || !text.contains([' ', '\n']));
        if is_one_placeholder || text.starts_with(COMPUTED) {
            return part.note_all_computed(path, value.line);
        }
        for file in value.items() {
            let is_patch = file
                .text("path")
                .is_some_and(|it| it.contains("kubeletconfiguration"));
            if is_patch && file.get("contentFrom").is_some() {
                part.note_all_computed("a patch of the kubelet's settings", file.line);
            }
        }
        for mut inner in self.unwrap(value, "") {
            // Only Amazon Linux 2023 has this rule.
            if part.platform.rules.contains(&Rule::LaterTakesAllFields) {
                inner.drop_bootstrap_flags(HAS_NO_BOOTSTRAP_SCRIPT);
            }
            inner.distrust_if_fragment();
            part.absorb(inner);
        }
    }
}

/// The groups of nodes that a document describes, each with its name.
fn holders(document: &Tree, scope: Scope) -> Vec<(String, &Tree)> {
    match scope {
        Scope::Shared => Vec::new(),
        Scope::Group(word) => {
            let name = document.text("metadata.name").or(document.text("kind"));
            vec![(format!("{}{word}", name.unwrap_or_default()), document)]
        }
        Scope::Each(path) => {
            let items = document.get(path).map_or(&[][..], Tree::items).iter();
            items
                .map(|item| {
                    let name = item.text("name").or(item.text("role"));
                    (name.unwrap_or_default().to_owned(), item)
                })
                .collect()
        }
    }
}

fn may_be_node_config(text: &str) -> bool {
    let is_one = |documents: Vec<Tree>| {
        documents.len() == 1 && documents[0].text("kind") == Some("NodeConfig")
    };
    let is_placeholder =
        is_computed(text) && text.trim().lines().count() == 1 && !text.contains('/');
    text.trim().is_empty() || is_placeholder || Tree::yaml(text).is_ok_and(is_one)
}

/// Puts a part in doubt if some string in `holder` names a setting, and is not among those that the
/// platform's locators read.
fn note_unread_text(part: &mut Part, holder: &Tree) {
    // These only describe an object.
    let mut paths = vec!["metadata", "status"];
    for locator in part.platform.locators {
        if let Scope::Each(groups) = locator.scope {
            paths.push(groups);
        }
        let read = locator
            .holds
            .iter()
            .filter(|(_, holds)| !matches!(holds, Holds::Other));
        paths.extend(read.map(|(path, _)| *path));
    }
    let read: Vec<_> = paths
        .into_iter()
        .filter_map(|path| holder.get(path))
        .collect();
    if let Some(line) = unread::in_strings(holder, &read) {
        part.add_doubt(unread::doubt(line));
    }
}

fn is_of_group(document: &Tree, group: &str) -> bool {
    document.text("apiVersion").is_some_and(|version| {
        let names_a_version = group.contains('/');
        if names_a_version {
            version == group
        } else {
            version.starts_with(group)
        }
    })
}

pub(super) fn is_kubelets(document: &Tree) -> bool {
    is_of_group(document, "kubelet.config") || document.text("kind") == Some("KubeletConfiguration")
}

pub(super) fn is_kubeadms(document: &Tree) -> bool {
    is_of_group(document, "kubeadm.k8s.io")
}

/// How a fix must be written to fit into these documents.
fn style_of(platform: &Platform, documents: &[Tree]) -> Style {
    let has = |path| {
        documents
            .iter()
            .any(|document| document.get(path).is_some())
    };
    let is_v1beta2 = |document: &Tree| {
        document
            .text("apiVersion")
            .is_some_and(|it| it.ends_with("/v1beta2"))
    };
    let is_kubeadm = *platform == KUBEADM;
    if is_kubeadm && documents.iter().any(is_kubelets) {
        Style::OwnDocument
    } else if is_kubeadm && has("data.kubelet") {
        Style::InText("data.kubelet")
    } else if is_kubeadm && documents.iter().any(is_kubeadms) {
        Style::NewDocument
    } else if matches!(platform.form, Form::FlagMap) && documents.iter().any(is_v1beta2) {
        Style::NamesAndValues
    } else if has("kubelet-arg+") {
        Style::Appended
    } else {
        Style::Usual
    }
}
