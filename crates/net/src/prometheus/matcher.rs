//! PromQL's label matchers: reading the user's, and writing our own.

use std::fmt;

use regex::{Regex, RegexBuilder};

use crate::prometheus::series::Labels;

#[derive(Debug, thiserror::Error)]
pub enum MatcherError {
    #[error("a comma is missing before {0:?}")]
    NoComma(String),
    #[error("{0:?} does not start with a label's name")]
    NoLabel(String),
    #[error("{0} must be followed by =, !=, =~ or !~")]
    NoOperator(String),
    #[error("the value of {label} {fault}")]
    BadValue { label: String, fault: QuoteFault },
    #[error("{0:?} is no regular expression; write .* for any text")]
    BadPattern(String),
}

#[derive(Debug, thiserror::Error)]
pub enum QuoteFault {
    #[error("must be in quotes")]
    Unquoted,
    #[error("has no closing quote")]
    Unclosed,
    #[error("has a bad escape")]
    BadEscape,
    #[error("has a single backslash; write two")]
    LoneBackslash,
}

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
    pub fn parse_list(text: &str) -> Result<Vec<Self>, MatcherError> {
        let text = text.trim();
        let inside_braces = text
            .strip_prefix('{')
            .and_then(|rest| rest.strip_suffix('}'));
        let mut rest = inside_braces.unwrap_or(text).trim();
        let mut matchers = Vec::new();
        while !rest.is_empty() {
            let (matcher, after) = Self::parse_first(rest)?;
            matchers.push(matcher);
            rest = after.trim_start();
            if !rest.is_empty() {
                let after_comma = rest.strip_prefix(',');
                rest = after_comma
                    .ok_or_else(|| MatcherError::NoComma(rest.to_owned()))?
                    .trim_start();
            }
        }
        Ok(matchers)
    }

    /// The first matcher, and the text after it.
    fn parse_first(text: &str) -> Result<(Self, &str), MatcherError> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let label = text[..text.len() - rest.len()].to_owned();
        if !label.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') || label == "__name__"
        {
            return Err(MatcherError::NoLabel(text.to_owned()));
        }
        let rest = rest.trim_start();
        let operators = ["=~", "!~", "!=", "="];
        let Some(operator) = operators
            .into_iter()
            .find(|operator| rest.starts_with(operator))
        else {
            return Err(MatcherError::NoOperator(label));
        };
        let (value, rest) = match unquote(rest[operator.len()..].trim_start()) {
            Ok(split) => split,
            Err(fault) => return Err(MatcherError::BadValue { label, fault }),
        };
        let pattern = if operator.ends_with('~') {
            Some(compile(&value)?)
        } else {
            None
        };
        Ok((
            Self {
                label,
                value,
                is_negated: operator.starts_with('!'),
                pattern,
            },
            rest,
        ))
    }

    pub fn accepts(&self, value: &str) -> bool {
        let is_match = match &self.pattern {
            Some(pattern) => pattern.is_match(value),
            None => value == self.value,
        };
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

/// A pattern that, as in Prometheus, must match the whole value.
fn compile(value: &str) -> Result<Regex, MatcherError> {
    let build = |pattern: &str| {
        let regex = RegexBuilder::new(pattern)
            .dot_matches_new_line(true)
            .build();
        regex.map_err(|_| MatcherError::BadPattern(value.to_owned()))
    };
    let pattern = without_quoting(value);
    // It is tried alone first, since the brackets around it could close one of its own.
    build(&pattern)?;
    build(&format!("^(?:{pattern})$"))
}

/// In Go's syntax `\Q…\E` is literal text. Ours lacks that, so the text is escaped instead.
fn without_quoting(pattern: &str) -> String {
    let mut out = String::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('\\') {
        out += before;
        rest = if let Some(quoted) = after.strip_prefix('Q') {
            let (literal, rest) = quoted.split_once("\\E").unwrap_or((quoted, ""));
            out += &regex::escape(literal);
            rest
        } else {
            let (escaped, rest) = after.split_at(after.chars().next().map_or(0, char::len_utf8));
            out.extend(["\\", escaped]);
            rest
        };
    }
    out + rest
}

/// The string at the start of the text, and the text after it.
fn unquote(text: &str) -> Result<(String, &str), QuoteFault> {
    let mut chars = text.chars();
    let quote = chars
        .next()
        .filter(|c| "\"'`".contains(*c))
        .ok_or(QuoteFault::Unquoted)?;
    let mut value = String::new();
    loop {
        value.push(match chars.next().ok_or(QuoteFault::Unclosed)? {
            c if c == quote => return Ok((value, chars.as_str())),
            '\\' if quote != '`' => match chars.next() {
                Some(c @ ('\\' | '"' | '\'')) => c,
                Some('n') => '\n',
                Some('t') => '\t',
                Some(kind @ ('x' | 'u')) => {
                    let digits: String = chars
                        .by_ref()
                        .take(if kind == 'x' { 2 } else { 4 })
                        .collect();
                    u32::from_str_radix(&digits, 16)
                        .ok()
                        .and_then(char::from_u32)
                        .ok_or(QuoteFault::BadEscape)?
                }
                _ => return Err(QuoteFault::LoneBackslash),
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
    if let [only] = values[..] {
        return format!("{label}={}", quoted(only));
    }
    let patterns: Vec<String> = values.into_iter().map(literal_pattern).collect();
    format!("{label}=~{}", quoted(&patterns.join("|")))
}

/// A pattern for exactly this text, after Go's `regexp.QuoteMeta`.
pub fn literal_pattern(text: &str) -> String {
    let mut pattern = String::new();
    for c in text.chars() {
        if r"\.+*?()|[]{}^$".contains(c) {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matchers_are_read_as_prometheus_reads_them() {
        let read = Matcher::parse_list(r#" {a = 'x"y', b!~`\d+`, c=~"w\\.(1|2)",} "#).unwrap();
        let written: Vec<_> = read.iter().map(Matcher::to_string).collect();
        assert_eq!(
            written,
            [r#"a="x\"y""#, r#"b!~"\\d+""#, r#"c=~"w\\.(1|2)""#]
        );
        assert_eq!(
            ["w.1", "w.12", "wx1"].map(|value| read[2].accepts(value)),
            [true, false, false]
        );
        assert_eq!(
            ["7", "", "7a"].map(|value| read[1].accepts(value)),
            [false, true, true]
        );
    }

    #[test]
    fn quoted_text_in_a_pattern_is_literal() {
        let read = Matcher::parse_list(r"a=~`\Qw.1\E\d`").unwrap();
        assert_eq!(
            ["w.12", "wx12"].map(|value| read[0].accepts(value)),
            [true, false]
        );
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
