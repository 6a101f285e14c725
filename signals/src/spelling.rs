//! Finds the name that a slip of the keyboard was meant to be.

/// The candidate that is nearest to `name`, if one is near enough to be what was meant.
///
/// Letter case, dashes and underscores are ignored. One edit is allowed, or two in a long name.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |text: &str| -> Vec<u8> {
        text.bytes()
            .filter(|b| !b"-_".contains(b))
            .map(|b| b.to_ascii_lowercase())
            .collect()
    };
    let name = fold(name);
    let allowed = if name.len() < 12 { 1 } else { 2 };
    candidates
        .into_iter()
        .map(|candidate| (fold(candidate), candidate))
        .filter(|(folded, _)| folded.len().abs_diff(name.len()) <= allowed)
        .map(|(folded, candidate)| {
            (
                strsim::generic_damerau_levenshtein(&name, &folded),
                candidate,
            )
        })
        .filter(|(edits, _)| *edits <= allowed)
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| candidate)
}
