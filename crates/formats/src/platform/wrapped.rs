//! Finds files of settings that are written inside another: as a string, a here-document, a MIME
//! part or an embedded object. Each is then read like any file.

use super::computed::COMPUTED;
use super::locate::{Found, Reader};
use super::mime::{self, Excerpt};
use super::part::Part;
use super::schema::Syntax;
use super::script::{self, Script, Surroundings};
use super::table::{BOTTLEROCKET, EMBEDDED, K3S, NODEADM};
use super::tree::Tree;
use super::unread::{self, may_be_about_kubelet, names_a_setting};
use super::write::HclPlace;

/// Terraform may hold a Karpenter class, whose user data has a MIME part, whose script writes a
/// file. Nothing real goes deeper.
const MOST_NESTING: u8 = 4;

impl Reader<'_> {
    /// A text that cannot be read gives a part in doubt if it names a setting, and otherwise none.
    fn read_inner(&self, text: &str, place: &dyn Fn(u64) -> u64) -> Vec<Part> {
        if !may_be_about_kubelet(text) {
            return Vec::new();
        }
        let inner = Reader {
            hint: None,
            nesting: self.nesting + 1,
            ..*self
        };
        if self.nesting < MOST_NESTING
            && let Ok(Found::Parts(parts)) = inner.read(text, place)
        {
            return parts;
        }
        let named = unread::first_line(text, names_a_setting);
        Vec::from_iter(named.map(|line| Part::in_doubt(unread::doubt(place(line)))))
    }

    fn read_excerpt(&self, excerpt: &Excerpt, place: &dyn Fn(u64) -> u64) -> Vec<Part> {
        let within = |line| place(excerpt.line_before + if excerpt.keeps_lines { line } else { 1 });
        self.read_inner(&excerpt.text, &within)
    }

    /// `None` if it is not multipart.
    pub(super) fn read_mime(&self, text: &str, place: &dyn Fn(u64) -> u64) -> Option<Vec<Part>> {
        let excerpts = mime::parts(text)?;
        Some(of_one_node(
            excerpts
                .iter()
                .flat_map(|it| self.read_excerpt(it, place))
                .collect(),
        ))
    }

    /// `is_shell` if its name says so, which its first line need not.
    pub(super) fn read_script(
        &self,
        text: &str,
        place: &dyn Fn(u64) -> u64,
        is_shell: bool,
    ) -> Vec<Part> {
        let around = Surroundings {
            lines: self.lines,
            hint: self.hint,
            is_named_as_shell: is_shell,
        };
        let Script {
            part,
            here_documents,
        } = script::read(text, place, &around);
        let mut parts: Vec<Part> = here_documents
            .iter()
            .flat_map(|it| self.read_excerpt(it, place))
            .collect();
        // Other programs have flags such as --root-dir too.
        if part.says_something() || (part.has_settings() && text.to_lowercase().contains("kubelet"))
        {
            parts.push(part);
        }
        of_one_node(parts)
    }

    /// Reads a value that is a string.
    fn read_string(&self, value: &Tree, text: &str) -> Vec<Part> {
        if text.starts_with(COMPUTED) {
            let is_named = text.lines().any(names_a_setting);
            return Vec::from_iter(is_named.then(|| Part::in_doubt(unread::doubt(value.line))));
        }
        // Cloud-init's files, a Secret's data and a launch template's user data come encoded.
        if let Some(decoded) = mime::from_base64(text) {
            return self.read_inner(&decoded, &|_| value.line);
        }
        let opens_block = |line: u64| {
            let index = usize::try_from(line).ok().and_then(|it| it.checked_sub(1));
            let text = index
                .and_then(|it| self.lines.get(it))
                .copied()
                .unwrap_or_default();
            let code = text.split(" #").next().unwrap_or(text).trim_end();
            let is_heredoc = code
                .rsplit_once("<<")
                .is_some_and(|(_, word)| !word.contains([' ', '"']));
            code.trim_end_matches(['-', '+']).ends_with('|') || is_heredoc
        };
        // An item of a list has the line at which its text begins.
        let is_block = text.contains('\n');
        let line_before = [value.line, value.line.saturating_sub(1)]
            .into_iter()
            .find(|it| is_block && opens_block(*it));
        self.read_inner(text, &|line| {
            line_before.map_or(value.line, |before| before + line)
        })
    }

    /// All that is wrapped in a tree. `key` is the one that the tree stands under.
    pub(super) fn unwrap(&self, tree: &Tree, key: &str) -> Vec<Part> {
        let is_object = tree.get("apiVersion").is_some() && tree.get("kind").is_some();
        let (mut parts, is_text) = match tree.text("") {
            Some(text) => (self.read_string(tree, text), true),
            None if is_object => (self.read_object(tree), false),
            None => (Vec::new(), false),
        };
        for part in &mut parts {
            part.spot.inside.line = Some(tree.line);
            part.spot.inside.hcl = self.is_hcl.then(|| HclPlace {
                attribute: key.to_owned(),
                is_text,
            });
        }
        if parts.is_empty() && !tree.is_definition() {
            for (name, value) in tree.entries() {
                // These only describe an object, and may have an older copy of it.
                if name != "metadata" && name != "status" && name != "description" {
                    parts.extend(self.unwrap(value, name));
                }
            }
            let in_items: Vec<Part> = tree
                .items()
                .iter()
                .flat_map(|item| self.unwrap(item, key))
                .collect();
            // A list of arguments or of commands is for one node.
            let is_one_command = in_items
                .iter()
                .all(|part| part.platform.syntax == Syntax::Shell);
            parts.extend(if is_one_command {
                of_one_node(in_items)
            } else {
                in_items
            });
        }
        parts
    }

    fn read_object(&self, object: &Tree) -> Vec<Part> {
        let inner = Reader {
            hint: None,
            nesting: self.nesting + 1,
            ..*self
        };
        match inner.recognise(std::slice::from_ref(object)) {
            Some(recognised) if self.nesting < MOST_NESTING => recognised.parts,
            _ => Vec::new(),
        }
    }

    /// For a document of no platform, such as a ConfigMap or cloud-init's.
    pub(super) fn unwrap_document(&self, document: &Tree) -> Vec<Part> {
        if document.is_definition() {
            return Vec::new();
        }
        let mut parts = self.unwrap(document, "");
        parts.retain(Part::says_something);
        // Cloud-init's files and commands are all for one node. A ConfigMap's may not be.
        if document.get("kind").is_none() {
            parts = of_one_node(parts);
        }
        for part in &mut parts {
            part.distrust_if_fragment();
            if part.name.as_ref().is_none_or(String::is_empty) {
                part.name = document.text("metadata.name").map(str::to_owned);
            }
        }
        parts
    }
}

/// Puts together the parts that a script or user data has. Flags and fragments go with each whole
/// document.
pub(super) fn of_one_node(parts: Vec<Part>) -> Vec<Part> {
    let is_addition = |part: &Part| part.platform.syntax == Syntax::Shell || part.is_fragment;
    let (mut additions, documents): (Vec<Part>, Vec<Part>) =
        parts.into_iter().partition(is_addition);
    let mut whole: Vec<Part> = Vec::new();
    for document in documents {
        // These take several documents, and lay each over the one before.
        let is_layered = [&NODEADM, &BOTTLEROCKET, &K3S, &EMBEDDED].contains(&document.platform);
        match whole.last_mut() {
            Some(last) if is_layered && last.platform == document.platform => last.absorb(document),
            _ => whole.push(document),
        }
    }
    if whole.is_empty() && !additions.is_empty() {
        let with_flags = additions.iter().position(|it| !it.flags.is_empty());
        whole.push(additions.remove(with_flags.unwrap_or(0)));
    }
    for part in &mut whole {
        for addition in &additions {
            let mut addition = addition.clone();
            if *part.platform != EMBEDDED {
                addition.distrust_if_fragment();
            }
            part.absorb(addition);
        }
    }
    whole
}
