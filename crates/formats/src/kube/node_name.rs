//! A node's name as users type it: with kubectl's `node/` before it, or only its start.

use crate::base::text::{clean, some_of};

/// Which starts of a name may stand for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prefix {
    Any,
    /// `web-1` may be a node that has just gone, and is then no short form of `web-17`. Nor is
    /// `kind-worker` one of `kind-worker2`. This is for a command that also tells of nodes which
    /// have gone.
    Cautious,
}

#[derive(Clone, Debug, thiserror::Error)]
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

/// Whether nothing but a domain is missing from what was typed.
pub fn is_whole(typed: &str, name: &str) -> bool {
    name.strip_prefix(bare(typed))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The one name that begins with what was typed, if there is any.
pub fn complete<'a>(
    typed: &str,
    names: impl Iterator<Item = &'a str>,
    prefix: Prefix,
) -> Result<Option<&'a str>, AmbiguousPrefix> {
    let found: Vec<&str> = names
        .filter(|name| !typed.is_empty() && name.starts_with(typed))
        .collect();
    match found[..] {
        [] => Ok(None),
        [only] => {
            let is_doubtful = prefix == Prefix::Cautious && may_be_a_sibling(typed, only);
            Ok((!is_doubtful).then_some(only))
        }
        _ => Err(AmbiguousPrefix {
            typed: typed.to_owned(),
            names: found.into_iter().map(str::to_owned).collect(),
        }),
    }
}

/// Whether two names differ as those of one pool's nodes do: by a number, or by a letter after one.
fn may_be_a_sibling(typed: &str, longer: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = &longer[typed.len()..];
    rest.starts_with(is_digit)
        || (typed.ends_with(is_digit) && rest.starts_with(char::is_alphabetic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_a_sibling_that_has_gone_is_no_prefix() {
        for (gone, left) in [("kind-worker", "kind-worker2"), ("web-1", "web-1a")] {
            let found = complete(gone, [left].into_iter(), Prefix::Cautious);
            assert_eq!(found.unwrap(), None, "{gone}");
        }
    }

    #[test]
    fn a_prefix_must_be_unique_and_may_have_to_keep_a_number_whole() {
        let of = |typed, prefix| complete(typed, ["web-17.eu", "db-1", "db-2"].into_iter(), prefix);
        assert_eq!(of("web-1", Prefix::Any).unwrap(), Some("web-17.eu"));
        assert_eq!(of("web-1", Prefix::Cautious).unwrap(), None);
        assert_eq!(of("web-17", Prefix::Cautious).unwrap(), Some("web-17.eu"));
        assert!(
            of("db", Prefix::Any)
                .unwrap_err()
                .to_string()
                .contains("db-1, db-2")
        );
    }
}
