//! Finds the kubelet's parts in the text of a file, and so tells which platform's it is.

use super::flags::Script;
use super::part::{Part, is_telling};
use super::schema::{Form, Holds, Locator, Platform, Scope, Syntax};
use super::table::{ALL, EKSCTL_MANAGED, FLAGS, KUBEADM, KUBELET};
use super::tree::{Content, Tree};
use super::value::with_field;
use super::write::Style;
use super::{flags, unread};
use crate::platform::part::LineNote;
use crate::platform::schema::ObjectKind;
use crate::platform::tree::ParseFault;

/// A file of node groups that each hold a text of node groups would otherwise never end.
const MOST_NESTING: u8 = 2;
/// Far more node groups than a cluster has. Each is compared with all before it.
const MOST_PARTS: usize = 500;
/// No platform keeps its settings this deep, and each key of a patch's path is a level of
/// recursion.
const MOST_PATCH_KEYS: usize = 16;

pub(super) enum Found {
    /// The kubelet's own file, to be read exactly as the kubelet would. It comes with the settings
    /// in it that are not where the kubelet looks.
    KubeletsOwn(Vec<LineNote>),
    Parts(Vec<Part>),
    /// What kind of file it is, if it says.
    Unknown(Option<String>),
}

/// `hint` settles what the content leaves open.
pub(super) fn find(text: &str, hint: Option<&'static Platform>) -> Result<Found, ParseFault> {
    Reader {
        lines: text.lines().collect(),
        hint,
        nesting: 0,
    }
    .read(text, &|line| line)
}

/// Whether a text plainly is a platform's file, and no template, but cannot be parsed.
pub(crate) fn is_broken(text: &str) -> bool {
    let locators = ALL.iter().flat_map(|platform| platform.locators);
    let groups = locators
        .filter_map(|locator| locator.header)
        .map(|header| header.group)
        .filter(|group| group.contains('.'));
    let mut marks = groups.chain(["[settings.kubernetes", "kubelet-arg", "kubeletConfig:"]);
    marks.any(|mark| text.contains(mark)) && !text.contains("{{") && find(text, None).is_err()
}

struct Reader<'a> {
    lines: Vec<&'a str>,
    hint: Option<&'static Platform>,
    nesting: u8,
}

impl Reader<'_> {
    /// `place` gives the line in the file of a line of `text`.
    fn read(&self, text: &str, place: &dyn Fn(u64) -> u64) -> Result<Found, ParseFault> {
        let is_toml = is_bottlerocket_toml(text);
        let yaml = without_mime(text)?;
        let parsed = if is_toml {
            Tree::toml(text).map(|tree| vec![tree])
        } else {
            Tree::yaml(&yaml)
        };
        let is_script = text.starts_with("#!")
            || !parsed
                .as_ref()
                .is_ok_and(|documents| documents.iter().any(|tree| tree.scalar().is_none()));
        if is_script && Script::has_flags(text) && !text.contains("apiVersion") && !is_toml {
            let Script { flags, doubt } = flags::read(text, place);
            return Ok(Found::Parts(vec![Part {
                flags,
                doubt,
                ..Part::new(&FLAGS)
            }]));
        }
        let is_patch = parsed
            .iter()
            .flatten()
            .flat_map(Tree::items)
            .any(|item| item.get("op").is_some());
        let mut documents = match parsed {
            Ok(documents) => documents
                .into_iter()
                .flat_map(patched_in)
                .collect::<Vec<_>>(),
            Err(_) if text.contains("KubeletConfiguration") && !text.contains("kubeadm.k8s.io") => {
                return Ok(Found::KubeletsOwn(Vec::new()));
            }
            Err(fault) => {
                return Err(ParseFault {
                    line: fault.line.map(place),
                    ..fault
                });
            }
        };
        for document in &mut documents {
            document.move_lines(&place);
        }

        if self.nesting == 0
            && !documents.iter().any(is_kubeadms)
            && documents.first().is_none_or(is_kubelets)
        {
            let nested = documents
                .iter()
                .take(1)
                .flat_map(|document| document.entries())
                .filter(|(_, value)| value.scalar().is_none());
            let mut unused: Vec<_> = nested
                .flat_map(|(name, value)| misplaced(value, name, &[]))
                .collect();
            unused.extend(documents.iter().skip(1).filter_map(in_later_document));
            return Ok(Found::KubeletsOwn(unused));
        }
        let mut parts = match self.recognise(&documents) {
            Found::Parts(parts) => parts,
            other => return Ok(other),
        };
        if parts.len() > MOST_PARTS {
            let why = format!("it is past the limit of {MOST_PARTS} groups of nodes");
            return Err(ParseFault { line: None, why });
        }
        let in_other_part = left_out(text, &yaml).map(|line| unread::doubt(place(line)));
        for part in &mut parts {
            part.spot.style = style_of(part.platform, &documents, is_patch);
            part.doubt = part.doubt.take().or_else(|| in_other_part.clone());
        }
        let stray: Vec<_> = documents
            .iter()
            .flat_map(|document| misplaced(document, "", &parts))
            .collect();
        if let Some(first) = parts.first_mut() {
            first.unused.extend(stray);
        }
        Ok(Found::Parts(parts))
    }

    /// Whose documents these are. The user's hint counts where their headers leave that open.
    fn recognise(&self, documents: &[Tree]) -> Found {
        let describes = |platform: &&Platform| {
            documents.iter().any(|document| {
                platform
                    .locators
                    .iter()
                    .any(|locator| matches(platform, locator, document))
            })
        };
        if let Some(platform) = self
            .hint
            .into_iter()
            .chain(ALL.iter().copied())
            .find(describes)
        {
            return Found::Parts(self.parts(platform, documents));
        }
        let has_native_key = documents.first().is_some_and(|first| {
            first.get("kind").is_none()
                && first
                    .entries()
                    .iter()
                    .any(|(name, _)| with_field(name).is_some())
        });
        if let Some(platform) = self.hint {
            let takes_settings =
                *platform != KUBELET && !matches!(platform.form, Form::Flags | Form::Nothing);
            let mut part = Part::new(platform);
            // A fragment of what the platform takes.
            if has_native_key && takes_settings {
                part.add_settings(platform, &documents[0]);
                part.check_rules(&documents[0]);
                return Found::Parts(vec![part]);
            }
            // These have no header, so a file that leaves the kubelet alone shows nothing.
            let is_headless = |document: &Tree| document.is_map() && document.get("kind").is_none();
            if platform.header.is_empty() && documents.iter().all(is_headless) {
                return Found::Parts(vec![part]);
            }
        }
        if has_native_key {
            return Found::KubeletsOwn(Vec::new());
        }
        let kind = documents.iter().find_map(|document| document.text("kind"));
        Found::Unknown(kind.map(str::to_owned))
    }

    fn parts(&self, platform: &'static Platform, documents: &[Tree]) -> Vec<Part> {
        let found = || {
            documents.iter().flat_map(|document| {
                let locators = platform
                    .locators
                    .iter()
                    .enumerate()
                    .filter(|(_, locator)| matches(platform, locator, document));
                locators.map(move |(index, locator)| (document, index, locator.scope))
            })
        };
        let mut shared = Part::new(platform);
        for (document, index, _) in found().filter(|(.., scope)| matches!(scope, Scope::Shared)) {
            self.fill(&mut shared, platform, index, document);
        }
        for document in documents {
            let is_one_group = |locator: &Locator| {
                matches!(locator.scope, Scope::Group(_)) && matches(platform, locator, document)
            };
            if !platform.locators.iter().any(is_one_group) {
                note_unread_text(&mut shared, document);
            }
        }
        let mut groups = Vec::new();
        for (document, index, scope) in found() {
            let name = || {
                document
                    .text("metadata.name")
                    .or(document.text("kind"))
                    .unwrap_or_default()
            };
            let holders = match scope {
                Scope::Shared => Vec::new(),
                Scope::Group(word) => vec![(format!("{}{word}", name()), document)],
                Scope::Each(path) => document
                    .get(path)
                    .map_or(&[][..], Tree::items)
                    .iter()
                    .map(|item| (item.text("name").unwrap_or_default().to_owned(), item))
                    .collect::<Vec<_>>(),
            };
            // One past the limit is enough to refuse the file.
            for (name, holder) in holders
                .into_iter()
                .take((MOST_PARTS + 1).saturating_sub(groups.len()))
            {
                let mut part = Part {
                    name: Some(name),
                    ..shared.clone()
                };
                if let Scope::Each(list) = scope {
                    part.spot.list = Some(list);
                }
                self.fill(&mut part, platform, index, holder);
                note_unread_text(&mut part, holder);
                let is_same = |other: &Part| {
                    other.doubt == part.doubt
                        && (
                            other.platform,
                            &other.pieces,
                            &other.flags,
                            &other.faults,
                            &other.unused,
                        ) == (
                            part.platform,
                            &part.pieces,
                            &part.flags,
                            &part.faults,
                            &part.unused,
                        )
                };
                if !(part.has_settings() && groups.iter().any(is_same)) {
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
        let is_managed = matches!(
            platform.locators[locator].scope,
            Scope::Each("managedNodeGroups")
        );
        part.platform = (platform.variant)(holder)
            .or(is_managed.then_some(&EKSCTL_MANAGED))
            .unwrap_or(part.platform);
        for &(path, holds) in part.platform.locators[locator].holds {
            let Some(value) = holder.get(path).filter(|value| !value.is_null()) else {
                continue;
            };
            match holds {
                Holds::Settings => part.add_settings(part.platform, value),
                Holds::SettingsOf(other) => part.add_settings(other, value),
                Holds::Flags => part.add_flags(value),
                Holds::Text => self.add_text(part, value),
                Holds::Other => {}
                Holds::Version => {
                    part.version = value
                        .plain()
                        .and_then(|text| text.rsplit(':').next()?.parse().ok())
                        .or(part.version);
                }
                Holds::Refused(why) | Holds::Unused(why) => {
                    part.seen.extend(
                        value
                            .entries()
                            .iter()
                            .map(|(name, inner)| (inner.line, name.clone())),
                    );
                    let why = format!("{path} {why}");
                    if matches!(holds, Holds::Refused(_)) {
                        part.refuse(value.line, why);
                    } else {
                        part.note_unused(value.line, why);
                    }
                }
            }
        }
        part.check_rules(holder);
        part.faults.sort();
        part.faults.dedup();
    }

    /// Reads a file that is written inside this one, as user data is.
    fn add_text(&self, part: &mut Part, value: &Tree) {
        if self.nesting >= MOST_NESTING {
            return;
        }
        let Some(text) = value.text("") else { return };
        let own_line = usize::try_from(value.line)
            .ok()
            .and_then(|line| self.lines.get(line.checked_sub(1)?));
        let is_block = own_line.is_some_and(|line| {
            line.split(" #")
                .next()
                .unwrap_or(line)
                .trim_end()
                .trim_end_matches(['-', '+'])
                .ends_with('|')
        });
        let reader = Reader {
            lines: self.lines.clone(),
            hint: None,
            nesting: self.nesting + 1,
        };
        match reader.read(text, &|line| value.line + if is_block { line } else { 0 }) {
            Ok(Found::Parts(inner)) => {
                for inner in inner {
                    part.pieces.extend(inner.pieces);
                    part.flags.extend(inner.flags);
                    part.faults.extend(inner.faults);
                    part.unused.extend(inner.unused);
                    part.doubt = part.doubt.take().or(inner.doubt);
                }
            }
            _ => {
                if ["evict", "reserved"]
                    .iter()
                    .any(|word| text.to_lowercase().contains(word))
                {
                    // A script can do anything, but one that never names these is unlikely to set
                    // them.
                    part.doubt = Some(unread::doubt(value.line));
                }
            }
        }
    }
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
        let holds = locator.holds.iter();
        paths.extend(
            holds
                .filter(|(_, holds)| !matches!(holds, Holds::Other))
                .map(|(path, _)| *path),
        );
    }
    let read: Vec<_> = paths
        .into_iter()
        .filter_map(|path| holder.get(path))
        .collect();
    if part.doubt.is_none() {
        part.doubt = unread::in_strings(holder, &read).map(unread::doubt);
    }
}

fn in_later_document(document: &Tree) -> Option<LineNote> {
    let as_key = misplaced(document, "", &[]).first().map(|note| note.line);
    Some(LineNote {
        line: as_key.or_else(|| unread::in_strings(document, &[]))?,
        why: "this setting is in a later document, and the kubelet reads only the first; give it \
              a file of its own"
            .to_owned(),
    })
}

/// The first line of a multipart text that names a setting, and is not in a part that was `kept`.
fn left_out(text: &str, kept: &str) -> Option<u64> {
    let mut lines = text.lines().zip(kept.lines()).zip(1..);
    let (_, number) =
        lines.find(|((line, kept), _)| kept.is_empty() && unread::names_a_setting(line))?;
    Some(number)
}

fn is_bottlerocket_toml(text: &str) -> bool {
    let names_settings = |line: &str| {
        line.trim_start()
            .trim_start_matches(['[', ' ', '"'])
            .starts_with("settings")
            && line.contains(['=', ']'])
    };
    !text.lines().any(|line| line.starts_with("apiVersion")) && text.lines().any(names_settings)
}

fn is_of_group(document: &Tree, group: &str) -> bool {
    document
        .text("apiVersion")
        .is_some_and(|version| version.starts_with(group))
}

fn is_kubelets(document: &Tree) -> bool {
    is_of_group(document, "kubelet.config") || document.text("kind") == Some("KubeletConfiguration")
}

fn is_kubeadms(document: &Tree) -> bool {
    is_of_group(document, "kubeadm.k8s.io")
}

/// How a fix must be written to fit into these documents.
fn style_of(platform: &Platform, documents: &[Tree], is_patch: bool) -> Style {
    let has = |path| {
        documents
            .iter()
            .any(|document| document.get(path).is_some())
    };
    let is_kubeadm = *platform == KUBEADM;
    if is_kubeadm && documents.iter().any(is_kubelets) {
        Style::OwnDocument
    } else if is_kubeadm && has("data.kubelet") {
        Style::InText("data.kubelet")
    } else if is_kubeadm && documents.iter().any(is_kubeadms) {
        Style::NewDocument
    } else if is_patch {
        Style::JsonPatch
    } else if has("kubelet-arg+") {
        Style::Appended
    } else {
        Style::Usual
    }
}

fn matches(platform: &Platform, locator: &Locator, document: &Tree) -> bool {
    let has = |path: &str| {
        document
            .get(&path.split('.').take(2).collect::<Vec<_>>().join("."))
            .is_some()
    };
    match (locator.header, platform.form) {
        (Some(ObjectKind { group, kind }), _) => {
            document.text("kind") == Some(kind)
                && document
                    .text("apiVersion")
                    .is_some_and(|version| version.starts_with(group))
                && (kind != "ConfigMap" || document.get("data.kubelet").is_some())
        }
        (None, _) if document.get("kind").is_some() => false,
        // Its settings are the whole document, so only their names can tell.
        (None, Form::Fields(fields)) if platform.syntax == Syntax::Json => {
            let paths = fields
                .iter()
                .map(|field| field.path)
                .chain(["cpuCfsQuota", "cpuCfsQuotaPeriod"]);
            paths
                .filter(|path| with_field(path).is_none())
                .any(|path| document.get(path).is_some())
        }
        (None, _) => locator
            .holds
            .iter()
            .any(|(path, holds)| !matches!(holds, Holds::Version) && has(path)),
    }
}

/// Turns a JSON patch into the documents that it would add.
fn patched_in(document: Tree) -> Vec<Tree> {
    let Content::List(operations) = &document.content else {
        return vec![document];
    };
    let added = |operation: &Tree| {
        let keys: Vec<_> = operation
            .text("path")?
            .split('/')
            .skip(1)
            .map(|key| key.replace("~1", "/").replace("~0", "~"))
            .collect();
        if keys.len() >= MOST_PATCH_KEYS {
            return None;
        }
        Some(
            operation
                .get("value")?
                .clone()
                .under(keys.iter().map(String::as_str)),
        )
    };
    let documents: Vec<_> = operations.iter().filter_map(added).collect();
    if documents.is_empty() {
        vec![document]
    } else {
        documents
    }
}

/// Blanks all of a multipart text but its NodeConfigs, so that each keeps its lines.
fn without_mime(text: &str) -> Result<String, ParseFault> {
    let start = text.trim_start();
    let is_mime =
        start.to_lowercase().starts_with("mime-version") || start.starts_with("Content-Type");
    if !is_mime {
        return Ok(text.to_owned());
    }
    let Some((_, rest)) = text.split_once("boundary=") else {
        return Ok(text.to_owned());
    };
    // Other parameters may follow it.
    let boundary = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split(['"', '\n']).next(),
        None => rest.split([';', '\n']).next(),
    };
    let boundary = format!("--{}", boundary.unwrap_or_default().trim());
    let mut is_wanted = false;
    let mut is_body = false;
    let mut kept = String::new();
    for (line, number) in text.lines().zip(1..) {
        let header = line.to_lowercase();
        if line.starts_with(&boundary) {
            is_wanted = false;
            is_body = false;
            kept += "---";
        } else if is_body {
            kept += if is_wanted { line } else { "" };
        } else if is_wanted && header.contains("base64") {
            let why = "this part is in base64; decode it first".to_owned();
            return Err(ParseFault {
                line: Some(number),
                why,
            });
        } else {
            is_wanted = is_wanted || header.contains("application/node.eks.aws");
            is_body = line.trim().is_empty();
        }
        kept.push('\n');
    }
    Ok(kept)
}

/// The kubelet's settings within a tree that none of these parts has looked at.
fn misplaced(tree: &Tree, parent: &str, parts: &[Part]) -> Vec<LineNote> {
    let mut found: Vec<_> = tree
        .items()
        .iter()
        .flat_map(|item| misplaced(item, parent, parts))
        .collect();
    for (name, value) in tree.entries() {
        if parts
            .iter()
            .any(|part| part.seen.contains(&(value.line, name.clone())))
        {
            continue;
        }
        if is_telling(name) {
            let within = if parent.is_empty() {
                "at the top".to_owned()
            } else {
                format!("under {parent:.80}")
            };
            found.push(LineNote {
                line: value.line,
                why: format!("{name} is {within}, where nothing reads it"),
            });
        } else {
            found.extend(misplaced(value, name, parts));
        }
    }
    found
}
