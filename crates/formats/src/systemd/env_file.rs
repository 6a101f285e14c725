//! An `EnvironmentFile=`, read as systemd's `parse_env_file` reads it. It is not a shell script.

use std::iter::Peekable;
use std::str::Chars;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub number: u64,
    /// Whatever stands before the equals sign. systemd drops the line unless that is a valid name.
    pub name: String,
    pub value: String,
}

pub fn parse(text: &str) -> Vec<Line> {
    let mut cursor = Cursor {
        chars: text.chars().peekable(),
        line: 1,
    };
    let mut lines = Vec::new();
    loop {
        cursor.take_while(|c| c.is_ascii_whitespace());
        let number = cursor.line;
        match cursor.chars.peek() {
            None => return lines,
            Some('#' | ';') => drop(cursor.take_while(|c| !is_newline(c))),
            Some(_) => {
                let name = cursor
                    .take_while(|c| c != '=' && !is_newline(c))
                    .trim_end()
                    .to_owned();
                if cursor.next_if(|c| c == '=').is_some() {
                    lines.push(Line {
                        number,
                        name,
                        value: cursor.value(),
                    });
                }
            }
        }
    }
}

/// Whether each line of the text is a comment or a part of an assignment, and none is a command.
pub fn is_all_assignments(text: &str) -> bool {
    let assignments = parse(text);
    let is_code =
        |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';']);
    let is_continued = |line: &&str| line.ends_with('\\');
    let lines = text
        .lines()
        .filter(is_code)
        .filter(|line| !is_continued(line))
        .count();
    let taken: usize = assignments
        .iter()
        .map(|it| it.value.lines().count().max(1))
        .sum();
    lines <= taken
        && assignments
            .iter()
            .all(|it| super::is_variable_name(&it.name))
}

fn is_newline(c: char) -> bool {
    c == '\n' || c == '\r'
}

struct Cursor<'a> {
    chars: Peekable<Chars<'a>>,
    line: u64,
}

impl Cursor<'_> {
    fn next_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        let c = self.chars.next_if(|&c| wanted(c))?;
        if c == '\n' {
            self.line += 1;
        }
        Some(c)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.next_if(&wanted)).collect()
    }

    /// Quotes count only at the start of a value, or right after another quoted part.
    fn value(&mut self) -> String {
        let mut value = String::new();
        loop {
            self.take_while(|c| c == ' ' || c == '\t');
            let Some(quote) = self.next_if(|c| c == '\'' || c == '"') else {
                break;
            };
            while let Some(c) = self.next_if(|_| true)
                && c != quote
            {
                let is_escape = c == '\\' && quote == '"';
                match self.next_if(|next| is_escape && "\"\\`$\n".contains(next)) {
                    Some('\n') => {}
                    escaped => value.push(escaped.unwrap_or(c)),
                }
            }
        }
        let mut bare = String::new();
        while let Some(c) = self.next_if(|c| !is_newline(c)) {
            let c = if c == '\\' {
                self.next_if(|_| true)
            } else {
                Some(c)
            };
            bare.extend(c.filter(|&c| !is_newline(c)));
        }
        value + bare.trim_end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_follow_systemd_and_not_the_shell() {
        let text = "# c\r\nA=x $HOME 'y' \r\n\n; c\nB = \"1 \\\n2\\\"\\n\"\nC='a\nb'\"c\"\nexport \
                    D=1\nE\n";
        let lines: Vec<_> = parse(text)
            .into_iter()
            .map(|line| (line.number, line.name, line.value))
            .collect();
        let expected = [
            (2, "A", "x $HOME 'y'"),
            (5, "B", "1 2\"\\n"),
            (7, "C", "a\nbc"),
            (9, "export D", "1"),
        ];
        assert_eq!(
            lines,
            expected.map(|(n, name, value)| (n, name.to_owned(), value.to_owned()))
        );
    }
}
