//! PromQL's label matchers: reading the user's, and writing our own.

use std::fmt;

use regex::Regex;
use regex::RegexBuilder;

use super::Labels;

/// Such as `node=~"web-.*"`.
#[derive(Clone, Debug)]
pub struct Matcher {
    pub label: String,
    value: String,
    is_negated: bool,
    pattern: Option<Regex>,
}

impl Matcher {
    /// Matchers with commas between them, and perhaps braces around them.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        let text = text.trim();
        let mut rest =
            text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text).trim();
        let mut matchers = Vec::new();
        while !rest.is_empty() {
            let (matcher, after) = Self::parse_first(rest)?;
            rest = match after.trim_start() {
                "" => "",
                after => after
                    .strip_prefix(',')
                    .ok_or(format!("a comma is missing before {after:?}"))?
                    .trim_start(),
            };
            matchers.push(matcher);
        }
        Ok(matchers)
    }

    /// The first matcher, and the text after it.
    fn parse_first(text: &str) -> Result<(Self, &str), String> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let label = &text[..text.len() - rest.len()];
        if !label.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') || label == "__name__"
        {
            return Err(format!("{text:?} does not start with a label's name"));
        }
        let rest = rest.trim_start();
        let operator =
            ["=~", "!~", "!=", "="].into_iter().find(|operator| rest.starts_with(operator));
        let operator = operator.ok_or(format!("{label} must be followed by =, !=, =~ or !~"))?;
        let (value, rest) = unquote(rest[operator.len()..].trim_start())
            .map_err(|why| format!("the value of {label} {why}"))?;
        // Prometheus matches the whole value. The pattern is tried alone first, since the brackets
        // that are put around it could close one of its own.
        let compile = |pattern: &str| RegexBuilder::new(pattern).dot_matches_new_line(true).build();
        let pattern = operator
            .ends_with('~')
            .then(|| without_quoting(&value))
            .map(|value| compile(&value).and(compile(&format!("^(?:{value})$"))));
        let pattern = pattern
            .transpose()
            .map_err(|_| format!("{value:?} is no regular expression; write .* for any text"))?;
        Ok((
            Self { label: label.to_owned(), value, is_negated: operator.starts_with('!'), pattern },
            rest,
        ))
    }

    pub fn accepts(&self, value: &str) -> bool {
        let is_match =
            self.pattern.as_ref().map_or(value == self.value, |pattern| pattern.is_match(value));
        is_match != self.is_negated
    }

    /// A label that a series lacks counts as empty.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.label).map_or("", String::as_str))
    }

    pub fn is_equality(&self) -> bool {
        self.pattern.is_none() && !self.is_negated
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operator = match (self.is_negated, self.pattern.is_some()) {
            (false, false) => "=",
            (true, false) => "!=",
            (false, true) => "=~",
            (true, true) => "!~",
        };
        write!(f, "{}{operator}{}", self.label, quoted(&self.value))
    }
}

/// In Go's syntax `\Q…\E` is literal text. Ours lacks that, so the text is escaped instead.
fn without_quoting(pattern: &str) -> String {
    let (mut out, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('\\') {
        out += before;
        rest = match after.strip_prefix('Q') {
            Some(quoted) => {
                let (literal, rest) = quoted.split_once("\\E").unwrap_or((quoted, ""));
                out += &regex::escape(literal);
                rest
            }
            None => {
                let (escaped, rest) =
                    after.split_at(after.chars().next().map_or(0, char::len_utf8));
                out.extend(["\\", escaped]);
                rest
            }
        };
    }
    out + rest
}

/// The string at the start of the text, and the text after it.
fn unquote(text: &str) -> Result<(String, &str), &'static str> {
    let mut chars = text.chars();
    let quote = chars.next().filter(|c| "\"'`".contains(*c)).ok_or("must be in quotes")?;
    let mut value = String::new();
    loop {
        value.push(match chars.next().ok_or("has no closing quote")? {
            c if c == quote => return Ok((value, chars.as_str())),
            '\\' if quote != '`' => match chars.next() {
                Some(c @ ('\\' | '"' | '\'')) => c,
                Some('n') => '\n',
                Some('t') => '\t',
                Some(kind @ ('x' | 'u')) => {
                    let digits: String =
                        chars.by_ref().take(if kind == 'x' { 2 } else { 4 }).collect();
                    u32::from_str_radix(&digits, 16)
                        .ok()
                        .and_then(char::from_u32)
                        .ok_or("has a bad escape")?
                }
                _ => return Err("has a single backslash; write two"),
            },
            c => c,
        });
    }
}

/// Text as a PromQL string.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A matcher for a label that has one of these values.
pub fn any_of<'a>(label: &str, values: impl IntoIterator<Item = &'a str>) -> String {
    let values: Vec<&str> = values.into_iter().collect();
    let escape = |value: &&str| -> String {
        let escape = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\');
        value.chars().flat_map(|c| escape(c).into_iter().chain([c])).collect()
    };
    match values[..] {
        [only] => format!("{label}={}", quoted(only)),
        _ => {
            format!("{label}=~{}", quoted(&values.iter().map(escape).collect::<Vec<_>>().join("|")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matchers_are_read_as_prometheus_reads_them() {
        let read = Matcher::parse_list(r#" {a = 'x"y', b!~`\d+`, c=~"w\\.(1|2)",} "#).unwrap();
        let written = Vec::from_iter(read.iter().map(Matcher::to_string));
        assert_eq!(written, [r#"a="x\"y""#, r#"b!~"\\d+""#, r#"c=~"w\\.(1|2)""#]);
        assert_eq!(
            ["w.1", "w.12", "wx1"].map(|value| read[2].accepts(value)),
            [true, false, false]
        );
        assert_eq!(["7", "", "7a"].map(|value| read[1].accepts(value)), [false, true, true]);
    }

    #[test]
    fn quoted_text_in_a_pattern_is_literal() {
        let read = Matcher::parse_list(r"a=~`\Qw.1\E\d`").unwrap();
        assert_eq!(["w.12", "wx12"].map(|value| read[0].accepts(value)), [true, false]);
    }

    #[test]
    fn nothing_but_matchers_gets_into_a_query() {
        for text in [
            "prod",
            "a=b",
            "a=\"b",
            "a==\"b\"",
            "a=~\"*\"",
            "a=~\")(\"",
            "a=\"b\"} or up{",
            "1=\"b\"",
            r#"a="\.""#,
        ] {
            assert!(Matcher::parse_list(text).is_err(), "{text}");
        }
    }
}
