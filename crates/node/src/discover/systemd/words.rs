//! systemd's expansion of variables, which is not the shell's.

use evictcast_formats::systemd::{is_variable_name, split};
use evictcast_signals::Place;

use super::Environment;
use crate::discover::args::Word;

/// `$NAME` by itself becomes any number of words. `${NAME}` stays within its word.
pub(crate) fn expand(word: &Word, environment: &Environment) -> Vec<Word> {
    if let Some(name) = word
        .text
        .strip_prefix('$')
        .filter(|name| is_variable_name(name))
    {
        let Some(value) = environment.get(name) else {
            return Vec::new();
        };
        return split_at(&value.text, value.place.as_ref());
    }
    let mut expanded = Word::new("", word.place.as_ref());
    let mut rest = word.text.as_str();
    while let Some((before, after)) = rest.split_once('$') {
        expanded.text.push_str(before);
        let braced = after.strip_prefix('{').and_then(|inside| {
            let end = inside.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?;
            Some((&inside[..end], inside[end..].strip_prefix('}')?))
        });
        rest = if let Some((name, tail)) = braced {
            if let Some(value) = environment.get(name) {
                expanded.text.push_str(&value.text);
                expanded.place.clone_from(&value.place);
            }
            tail
        } else {
            expanded.text.push('$');
            after.strip_prefix('$').unwrap_or(after)
        };
        // The kernel would not start a program with an argument this long.
        if expanded.text.len() > 1 << 17 {
            break;
        }
    }
    expanded.text.push_str(rest);
    if expanded.text.is_empty() && !word.text.is_empty() {
        Vec::new()
    } else {
        vec![expanded]
    }
}

/// Like [`split`], with the place where the words were written.
pub(crate) fn split_at(text: &str, place: Option<&Place>) -> Vec<Word> {
    split(text)
        .into_iter()
        .map(|word| Word::new(word, place))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quotes_group_anywhere_in_a_word() {
        assert_eq!(
            split(r#" a="b c"d 'e "f' \x41\s "" "#),
            ["a=b cd", "e \"f", "A ", ""]
        );
    }

    #[test]
    fn only_a_bare_variable_is_split() {
        let environment = Environment::from([("A".to_owned(), Word::new("1 '2 3'", None))]);
        let texts = |word| -> Vec<String> {
            expand(&Word::new(word, None), &environment)
                .into_iter()
                .map(|word| word.text)
                .collect()
        };
        assert_eq!(texts("$A"), ["1", "2 3"]);
        assert_eq!(texts("x${A}$A$${A}"), ["x1 '2 3'$A${A}"]);
        assert!(texts("$UNSET").is_empty() && texts("${UNSET}").is_empty());
    }

    proptest! {
        #![proptest_config(evictcast_testkit::seeded())]

        #[test]
        fn quoted_words_come_back_whole(words in prop::collection::vec(
            r#"[a-z '"\\é<%]{0,6}"#,
            0..5,
        )) {
            let quote =
                |word: &String| format!("\"{}\" ", word.replace('\\', "\\\\").replace('"', "\\\""));
            prop_assert_eq!(split(&words.iter().map(quote).collect::<String>()), words);
        }
    }
}
