//! systemd's units, environment files and words, none of which is read as a shell would.

pub mod env_file;

pub struct UnitSetting {
    pub line: u64,
    pub key: String,
    pub value: String,
}

/// Each setting under `[Service]`.
pub fn service_section(text: &str) -> Vec<UnitSetting> {
    let mut settings = Vec::new();
    let mut in_service = false;
    // A comment may stand in the middle of a continued line.
    let is_comment = |line: &str| line.trim_start().starts_with(['#', ';']);
    // systemd also ends a line at a lone carriage return.
    let mut lines = (1..)
        .zip(text.lines().flat_map(|line| line.split('\r')))
        .filter(|(_, line)| !is_comment(line));
    while let Some((number, mut part)) = lines.next() {
        let mut line = String::new();
        while let Some(start) = part.trim_end().strip_suffix('\\') {
            line.extend([start, " "]);
            part = lines.next().map_or("", |(_, next)| next);
        }
        line.push_str(part);
        if line.trim_start().starts_with('[') {
            in_service = line.trim() == "[Service]";
        } else if in_service && let Some((key, value)) = line.split_once('=') {
            settings.push(UnitSetting {
                line: number,
                key: key.trim().to_owned(),
                value: value.trim().to_owned(),
            });
        }
    }
    settings
}

/// Replaces `%%` and the unit's name. No other specifier is used in settings that we read.
pub fn with_specifiers(text: &str, name: &str) -> String {
    let parts = text.split("%%").map(|part| {
        part.replace("%n", &format!("{name}.service"))
            .replace("%N", name)
            .replace("%p", name)
    });
    parts.collect::<Vec<_>>().join("%")
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Splits at white space outside quotes, and removes quotes and escapes.
pub fn split(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let is_quoted = quote.is_some();
        if c == '\\' {
            word.get_or_insert_default().push(unescape(&mut chars));
        } else if quote == Some(c) {
            quote = None;
        } else if !is_quoted && (c == '"' || c == '\'') {
            quote = Some(c);
            // Even empty quotes make a word.
            word.get_or_insert_default();
        } else if !is_quoted && c.is_ascii_whitespace() {
            words.extend(word.take());
        } else {
            word.get_or_insert_default().push(c);
        }
    }
    words.extend(word);
    words
}

fn unescape(chars: &mut std::str::Chars<'_>) -> char {
    let rest = chars.as_str();
    let code = rest
        .strip_prefix('x')
        .and_then(|hex| u8::from_str_radix(hex.get(..2)?, 16).ok());
    match (code, chars.next()) {
        (Some(code), _) => chars.nth(1).map_or('x', |_| code.into()),
        (_, Some('n')) => '\n',
        (_, Some('t')) => '\t',
        (_, Some('s')) => ' ',
        (_, other) => other.unwrap_or('\\'),
    }
}
