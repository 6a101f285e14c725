//! Finds the kubelet's parts in the text of a file, by first telling what sort of text it is.

use std::collections::BTreeMap;
use std::path::Path;

use super::computed::has_computed;
use super::misplaced;
use super::part::{LineNote, Part};
use super::patch::{is_patch, patched_in};
use super::recognise::{is_kubeadms, is_kubelets};
use super::schema::{Form, Platform};
use super::table::{ALL, EMBEDDED, KUBELET};
use super::tree::{ParseFault, Tree};
use super::value::with_field;
use super::write::Style;
use super::{script, terraform, unread};

/// Far more node groups than a cluster has. Each is compared with all before it.
pub(super) const MOST_PARTS: usize = 500;

pub(super) enum Found {
    /// The kubelet's own file, to be read exactly as the kubelet would. It comes with the settings
    /// in it that are not where the kubelet looks.
    KubeletsOwn(Vec<LineNote>),
    Parts(Vec<Part>),
    /// Terraform that describes no nodes.
    NoPools,
    /// What kind of file it is, if it says.
    Unknown(Option<String>),
}

impl Found {
    fn parts_or(parts: Vec<Part>, otherwise: Self) -> Self {
        if parts.is_empty() {
            otherwise
        } else {
            Self::Parts(parts)
        }
    }
}

/// The name of the `file`, and then the `hint`, settle what the content leaves open.
pub(super) fn find(
    text: &str,
    file: &str,
    hint: Option<&'static Platform>,
) -> Result<Found, ParseFault> {
    let lines: Vec<&str> = text.lines().collect();
    let reader = Reader {
        lines: &lines,
        hint,
        nesting: 0,
        is_hcl: false,
    };
    let extension = Path::new(file)
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let is_yaml = ["yaml", "yml", "json"].contains(&extension.as_str());
    let is_hcl = is_named_as_hcl(file);
    let mut found = if is_hcl || terraform::is_json(text) || (!is_yaml && terraform::is_hcl(text)) {
        Found::parts_or(reader.read_terraform(text)?, Found::NoPools)
    } else if ["sh", "bash"].contains(&extension.as_str()) {
        let in_mime = reader.read_mime(text, &|line| line);
        let parts = in_mime.unwrap_or_else(|| reader.read_script(text, &|line| line, true));
        Found::parts_or(parts, Found::Unknown(None))
    } else if extension == "toml" && !is_bottlerocket_toml(text) {
        Found::Unknown(None)
    } else {
        reader.read_as(text, &|line| line, is_yaml)?
    };
    if let Found::Parts(parts) = &mut found {
        if parts.len() > MOST_PARTS {
            let why = format!("it is past the limit of {MOST_PARTS} groups of nodes");
            return Err(ParseFault { line: None, why });
        }
        tell_apart(parts);
    }
    Ok(found)
}

pub(super) fn is_named_as_hcl(file: &str) -> bool {
    let extension = Path::new(file).extension().unwrap_or_default();
    ["tf", "tofu", "tfvars", "hcl"]
        .iter()
        .any(|it| extension.eq_ignore_ascii_case(it))
}

/// Adds its line to the name of each part that `FILE#NAME` could not otherwise pick.
fn tell_apart(parts: &mut [Part]) {
    let mut counts: BTreeMap<Option<String>, usize> = BTreeMap::new();
    for part in parts.iter() {
        *counts.entry(part.name.clone()).or_default() += 1;
    }
    for part in parts {
        if counts[&part.name] > 1 {
            let name = part.name.as_deref().unwrap_or("line");
            part.name = Some(format!("{name}@{}", part.first_line_of_settings()));
        }
    }
}

/// Whether a text that cannot be parsed plainly is a platform's file.
pub(super) fn names_a_platform(text: &str) -> bool {
    let locators = ALL.iter().flat_map(|platform| platform.locators);
    let headers: Vec<&str> = text
        .lines()
        .filter(|line| line.contains("apiVersion"))
        .collect();
    let has_header = locators
        .filter_map(|locator| locator.header)
        .filter(|header| header.group.contains('.'))
        .any(|header| headers.iter().any(|line| line.contains(header.group)));
    let keys = [
        "[settings.kubernetes",
        "kubelet-arg",
        "kubeletConfig:",
        "kubelet_config",
    ];
    let has_pools = ["_managed_node_groups", "_node_pool\""]
        .iter()
        .any(|it| text.contains(it));
    has_header || has_pools || keys.iter().any(|key| text.contains(key))
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    /// Those of the whole file.
    pub lines: &'a [&'a str],
    pub hint: Option<&'static Platform>,
    /// How many texts this one is wrapped in.
    pub nesting: u8,
    /// Whether the file is Terraform's.
    pub is_hcl: bool,
}

impl Reader<'_> {
    /// `place` gives the line in the file of a line of `text`.
    pub(super) fn read(&self, text: &str, place: &dyn Fn(u64) -> u64) -> Result<Found, ParseFault> {
        self.read_as(text, place, false)
    }

    fn read_as(
        &self,
        text: &str,
        place: &dyn Fn(u64) -> u64,
        is_yaml: bool,
    ) -> Result<Found, ParseFault> {
        if let Some(parts) = self.read_mime(text, place) {
            return Ok(Found::parts_or(parts, Found::Unknown(None)));
        }
        let as_script =
            || Found::parts_or(self.read_script(text, place, false), Found::Unknown(None));
        if script::is_declared(text) {
            return Ok(as_script());
        }
        let is_toml = is_bottlerocket_toml(text);
        let parsed = if is_toml {
            Tree::toml(text).map(|tree| vec![tree])
        } else {
            Tree::yaml(text)
        };
        let has_header = text.contains("apiVersion") && !text.contains("<<");
        match parsed {
            Ok(documents)
                if documents.is_empty() || documents.iter().any(|it| it.scalar().is_none()) =>
            {
                Ok(self.read_documents(documents, place))
            }
            Ok(_) => Ok(as_script()),
            Err(fault) => {
                if !(is_yaml || is_toml || has_header)
                    && let found @ Found::Parts(_) = as_script()
                {
                    return Ok(found);
                }
                Err(ParseFault {
                    line: fault.line.map(place),
                    ..fault
                })
            }
        }
    }

    fn read_documents(&self, documents: Vec<Tree>, place: &dyn Fn(u64) -> u64) -> Found {
        let has_patch = documents.iter().any(is_patch);
        let mut documents: Vec<Tree> = documents.into_iter().flat_map(patched_in).collect();
        for document in &mut documents {
            document.move_lines(&place);
        }
        if self.nesting == 0
            && !documents.iter().any(is_kubeadms)
            && documents.first().is_none_or(is_kubelets)
        {
            return kubelets_own(&documents);
        }

        let mut parts = Vec::new();
        let mut others = documents.clone();
        while let Some(recognised) = self.recognise(&others) {
            parts.extend(recognised.parts);
            others = recognised.others;
        }
        for part in parts.iter_mut().filter(|_| has_patch) {
            part.spot.style = Style::JsonPatch;
        }
        if parts.is_empty()
            && let Some(found) = self.fragment(&documents)
        {
            return found;
        }
        for document in &others {
            let wrapped = self.unwrap_document(document);
            // Beside what is read, a document that is not must not pass in silence.
            if wrapped.is_empty() && !parts.is_empty() && !document.is_definition() {
                parts.extend(
                    unread::in_keys(document).map(|line| Part::in_doubt(unread::doubt(line))),
                );
            }
            parts.extend(wrapped);
        }
        let kind = documents.iter().find_map(|document| document.text("kind"));
        Found::parts_or(parts, Found::Unknown(kind.map(str::to_owned)))
    }

    /// For documents with no header, which only the hint or the names of their keys explain.
    fn fragment(&self, documents: &[Tree]) -> Option<Found> {
        let first = documents.first()?;
        let has_native_key = first.get("kind").is_none()
            && first
                .entries()
                .iter()
                .any(|(name, _)| with_field(name).is_some());
        if let Some(platform) = self.hint {
            let takes_settings = *platform != KUBELET
                && !platform.writes_flags()
                && !matches!(platform.form, Form::Nothing);
            let mut part = Part::new(platform);
            if has_native_key && takes_settings {
                part.add_settings(platform, first);
                part.check_rules(first);
                return Some(Found::Parts(vec![part]));
            }
            // These have no header, so a file that leaves the kubelet alone shows nothing.
            let is_headless = |document: &Tree| document.is_map() && document.get("kind").is_none();
            if platform.header.is_empty() && documents.iter().all(is_headless) {
                return Some(Found::Parts(vec![part]));
            }
        }
        if !has_native_key {
            return None;
        }
        if self.nesting == 0 {
            return Some(Found::KubeletsOwn(Vec::new()));
        }
        let mut part = Part::new(&EMBEDDED);
        part.is_fragment = true;
        part.add_settings(&EMBEDDED, first);
        Some(Found::Parts(vec![part]))
    }
}

fn kubelets_own(documents: &[Tree]) -> Found {
    let unused = misplaced::in_kubelets_file(documents);
    match documents.first() {
        // The kubelet never gets to see a placeholder, so it is no ground for a refusal.
        Some(document) if has_computed(document) => {
            let mut part = Part::new(&KUBELET);
            part.add_settings(&KUBELET, document);
            part.unused = unused;
            Found::Parts(vec![part])
        }
        _ => Found::KubeletsOwn(unused),
    }
}

fn is_bottlerocket_toml(text: &str) -> bool {
    let names_settings = |line: &str| {
        let rest = line
            .trim_start()
            .trim_start_matches(['[', ' ', '"'])
            .strip_prefix("settings");
        rest.is_some_and(|rest| rest.starts_with(['.', ']', '"', ' '])) && line.contains(['=', ']'])
    };
    let is_yaml = |line: &str| line.starts_with("apiVersion") || line.trim_end().ends_with(": |");
    !text.lines().any(is_yaml) && text.lines().any(names_settings)
}
