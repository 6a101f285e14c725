//! Turns a JSON patch into the documents that it would add.

use super::tree::{Content, Tree};

/// No platform keeps its settings this deep, and each key of a patch's path is a level of
/// recursion.
const MOST_PATCH_KEYS: usize = 16;

pub(super) fn is_patch(document: &Tree) -> bool {
    document.items().iter().any(|item| item.get("op").is_some())
}

/// Any other document stays as it is.
pub(super) fn patched_in(document: Tree) -> Vec<Tree> {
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
