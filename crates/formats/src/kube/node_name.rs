//! A node's name as users type it: with kubectl's `node/` before it, or only its start.

use crate::base::text::{clean, some_of};

/// Which starts of a name may stand for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prefix {
    Any,
    /// `web-1` may be a node that has just gone, and is then no short form of `web-17`. This is for
    /// a command that changes the node, or that also tells of nodes which have gone.
    OfWholeNumbers,
}

#[derive(Debug, thiserror::Error)]
#[error("several nodes begin with {typed:?}: {}; type more of the name", clean(some_of(.names, 5)))]
pub struct AmbiguousPrefix {
    typed: String,
    names: Vec<String>,
}

/// `kubectl get nodes -o name` prints `node/NAME`.
pub fn bare(typed: &str) -> &str {
    typed
        .strip_prefix("node/")
        .or(typed.strip_prefix("nodes/"))
        .unwrap_or(typed)
}

/// The one name that begins with what was typed, if there is any.
pub fn complete<'a>(
    typed: &str,
    names: impl Iterator<Item = &'a str>,
    prefix: Prefix,
) -> Result<Option<&'a str>, AmbiguousPrefix> {
    let is_digit = |c: char| c.is_ascii_digit();
    let found: Vec<&str> = names
        .filter(|name| !typed.is_empty() && name.starts_with(typed))
        .collect();
    match found[..] {
        [] => Ok(None),
        [only] => {
            let splits_a_number =
                typed.ends_with(is_digit) && only[typed.len()..].starts_with(is_digit);
            Ok((prefix == Prefix::Any || !splits_a_number).then_some(only))
        }
        _ => Err(AmbiguousPrefix {
            typed: typed.to_owned(),
            names: found.into_iter().map(str::to_owned).collect(),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_must_be_unique_and_may_have_to_keep_a_number_whole() {
        let of = |typed, prefix| complete(typed, ["web-17.eu", "db-1", "db-2"].into_iter(), prefix);
        assert_eq!(of("web-1", Prefix::Any).unwrap(), Some("web-17.eu"));
        assert_eq!(of("web-1", Prefix::OfWholeNumbers).unwrap(), None);
        assert_eq!(
            of("web-17", Prefix::OfWholeNumbers).unwrap(),
            Some("web-17.eu")
        );
        assert!(
            of("db", Prefix::Any)
                .unwrap_err()
                .to_string()
                .contains("db-1, db-2")
        );
    }
}
