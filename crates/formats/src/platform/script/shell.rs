//! Splits a shell script into its command lines and its here-documents.
//!
//! `shlex` splits words, and knows nothing of operators. So each operator is first set between
//! tabs. Outside quotes it then becomes a word of its own, and inside them the tabs come out again.

use std::collections::BTreeMap;

use crate::platform::mime::Excerpt;

const OPERATORS: [&str; 7] = [";", "|", "&", "<", ">", "(", ")"];
/// A quote that is still open after so many lines is taken to be a stray one.
const MOST_LINES: usize = 100;

pub(super) enum Token {
    Word(String),
    Operator(&'static str),
    /// A `<` that stands, with no quotes, in the middle of a word.
    GluedRedirection,
}

/// One line, with those that continue it.
pub(super) struct CommandLine<'a> {
    pub first_line: u64,
    pub lines: &'a [&'a str],
    /// `None` if a quote is never closed.
    pub tokens: Option<Vec<Token>>,
    pub here_documents: Vec<Excerpt>,
}

/// In a bare list of flags, which has no operators, `<` is a letter like any other.
pub(super) fn command_lines<'a>(lines: &'a [&'a str], is_shell: bool) -> Vec<CommandLine<'a>> {
    let mut all = Vec::new();
    let mut next = 0;
    let mut last_line_of = BTreeMap::new();
    for (index, line) in lines.iter().enumerate() {
        last_line_of.insert(line.trim(), index);
    }
    while next < lines.len() {
        let (taken, tokens) = match first_command(&lines[next..], is_shell) {
            Some((taken, tokens)) => (taken, Some(tokens)),
            None => (1, None),
        };
        let mut command = CommandLine {
            first_line: next as u64 + 1,
            lines: &lines[next..next + taken],
            tokens,
            here_documents: Vec::new(),
        };
        next += taken;
        for delimiter in delimiters(command.tokens.as_deref().unwrap_or_default()) {
            // What has no end was no here-document, as in `$((1 << 20))`.
            if last_line_of
                .get(delimiter.word.as_str())
                .is_none_or(|last| *last < next)
            {
                continue;
            }
            let rest = &lines[next..];
            let length = rest
                .iter()
                .take_while(|line| line.trim() != delimiter.word)
                .count();
            let mut text = String::new();
            for line in &rest[..length] {
                let kept = if delimiter.strips_tabs {
                    line.trim_start_matches('\t')
                } else {
                    line
                };
                text.extend([kept, "\n"]);
            }
            command.here_documents.push(Excerpt {
                text,
                line_before: next as u64,
                keeps_lines: true,
            });
            next += length + 1;
        }
        all.push(command);
    }
    all
}

/// Gives how many lines it takes.
fn first_command(lines: &[&str], is_shell: bool) -> Option<(usize, Vec<Token>)> {
    let mut text = String::new();
    for (index, line) in lines.iter().take(MOST_LINES).enumerate() {
        text += line;
        let goes_on = line.ends_with('\\') && !line.contains('#');
        if !goes_on && let Some(tokens) = tokens(&text, is_shell) {
            return Some((index + 1, tokens));
        }
        if text.ends_with('\\') {
            text.pop();
        } else {
            text.push('\n');
        }
    }
    None
}

fn tokens(text: &str, is_shell: bool) -> Option<Vec<Token>> {
    let mut marked = String::new();
    let mut previous = ' ';
    // Within `$(…)` all is one computed value.
    let mut substitutions = 0;
    for c in text.chars() {
        if c == '(' && (previous == '$' || substitutions > 0) {
            substitutions += 1;
        }
        let is_operator =
            is_shell && previous != '\\' && substitutions == 0 && ";|&<>()".contains(c);
        if c == ')' && substitutions > 0 {
            substitutions -= 1;
        }
        match c {
            '<' if is_operator && previous.is_ascii_alphabetic() => marked += "\t<\u{1}\t",
            _ if is_operator => marked.extend(['\t', c, '\t']),
            _ => marked.push(c),
        }
        previous = c;
    }
    let token = |mut word: String| {
        if word == "<\u{1}" {
            return Token::GluedRedirection;
        }
        if let Some(operator) = OPERATORS.into_iter().find(|it| is_shell && *it == word) {
            return Token::Operator(operator);
        }
        word = word.replace("\t<\u{1}\t", "<");
        for operator in OPERATORS.into_iter().filter(|_| is_shell) {
            word = word.replace(&format!("\t{operator}\t"), operator);
        }
        Token::Word(word)
    };
    Some(shlex::split(&marked)?.into_iter().map(token).collect())
}

struct Delimiter {
    word: String,
    strips_tabs: bool,
}

fn delimiters(tokens: &[Token]) -> Vec<Delimiter> {
    let is_less = |token: &Token| matches!(token, Token::Operator("<") | Token::GluedRedirection);
    let mut found = Vec::new();
    let mut rest = tokens;
    while !rest.is_empty() {
        let signs = rest.iter().take_while(|token| is_less(token)).count();
        rest = &rest[signs.max(1)..];
        let word = match rest {
            [Token::Word(dash), Token::Word(word), ..] if dash == "-" => format!("-{word}"),
            [Token::Word(word), ..] => word.clone(),
            _ => continue,
        };
        // Three signs begin a string, and one a redirection.
        if signs == 2 {
            found.push(Delimiter {
                strips_tabs: word.starts_with('-'),
                word: word.trim_start_matches('-').to_owned(),
            });
        }
    }
    found
}
