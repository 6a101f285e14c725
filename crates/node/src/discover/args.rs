//! A Go program's command line, split into flags without knowing every flag that it has.

use evictcast_signals::{Key, Layers, Origin, Place, Refusal};

/// One argument, and the line that supplies it if it comes from a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    pub text: String,
    pub place: Option<Place>,
}

impl Word {
    pub fn new(text: impl Into<String>, place: Option<&Place>) -> Self {
        Self {
            text: text.into(),
            place: place.cloned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flag {
    /// Without its leading dashes, and with dashes for underscores, as the kubelet reads it.
    pub name: String,
    pub value: Option<String>,
    /// Whether the value is the next word instead of following an equals sign.
    is_apart: bool,
    pub place: Option<Place>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Args {
    pub flags: Vec<Flag>,
    pub positionals: Vec<Word>,
}

impl Args {
    /// Parses the words that follow the program's name.
    pub fn parse(words: impl IntoIterator<Item = Word>) -> Self {
        let mut args = Self::default();
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next() {
            if !is_flag(&word.text) {
                args.positionals.push(word);
                continue;
            }
            let text = word.text.trim_start_matches('-');
            let (name, joined) = text
                .split_once('=')
                .map_or((text, None), |(n, v)| (n, Some(v)));
            let next = words.next_if(|next| joined.is_none() && !is_flag(&next.text));
            args.flags.push(Flag {
                name: name.replace('_', "-"),
                is_apart: next.is_some(),
                value: joined.map(str::to_owned).or(next.map(|next| next.text)),
                place: word.place,
            });
        }
        args
    }

    pub fn of(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::parse(words.into_iter().map(|text| Word::new(text, None)))
    }

    pub fn all<'a>(&'a self, names: &[&str]) -> impl Iterator<Item = &'a Flag> {
        self.flags
            .iter()
            .filter(|flag| names.contains(&flag.name.as_str()))
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.all(names).next().is_some()
    }

    /// The last value of a flag that goes by any of these names, unless that is empty.
    pub fn value(&self, names: &[&str]) -> Option<&str> {
        self.all(names)
            .last()?
            .value
            .as_deref()
            .filter(|value| !value.is_empty())
    }

    /// Hands the flags that bear on eviction to the layers, as a kubelet's flags.
    pub fn add_to(&self, layers: &mut Layers) {
        for flag in &self.flags {
            let is_named = |key: &&Key| key.flag() == Some(&flag.name);
            let Some(&key) = Key::ALL.iter().find(is_named) else {
                continue;
            };
            let origin = Origin::Flag(flag.place.clone());
            if key.is_switch() && flag.is_apart {
                let cause = "a switch takes its value only after an equals sign, such as =false";
                layers.refuse(Refusal::new(&origin, key, cause));
            } else {
                layers.flag(key, flag.value.as_deref(), origin);
            }
        }
        // The word is not shown, since it could be half of a secret.
        if let Some(word) = self.positionals.first() {
            let cause = "the command line has a word that belongs to no flag; look for a space \
                         inside a value";
            layers.refuse(Refusal::new(&Origin::Flag(word.place.clone()), None, cause));
        }
    }
}

fn is_flag(word: &str) -> bool {
    word.strip_prefix('-')
        .is_some_and(|rest| rest.starts_with(|c: char| !c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_joined_or_apart_and_the_last_one_wins() {
        let args = Args::of("run --a=1=2 --b -1 -g /x --debug --data_root=/y --c=".split(' '));
        assert_eq!(args.value(&["a"]), Some("1=2"));
        assert_eq!(args.value(&["b"]), Some("-1"));
        assert_eq!(args.value(&["g", "data-root"]), Some("/y"));
        assert_eq!(
            (args.has(&["debug"]), args.value(&["debug", "c"])),
            (true, None)
        );
        assert_eq!(args.positionals, [Word::new("run", None)]);
    }
}
