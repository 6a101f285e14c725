//! Writes a result to stdout.

use std::io::{ErrorKind, Write};

use evictcast_formats::base::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    Text,
    Json,
}

impl Output {
    pub fn print(
        self,
        text: impl FnOnce() -> String,
        json: impl FnOnce() -> serde_json::Value,
    ) -> Result<(), Failure> {
        match self {
            // This stream drops the colours unless it is a terminal.
            Self::Text => write(anstream::stdout(), &text()),
            Self::Json => write(std::io::stdout(), &format!("{:#}\n", json())),
        }
    }
}

/// For a large result, which is written as it is put into words.
pub fn write_json(value: &impl serde::Serialize) -> Result<(), Failure> {
    let mut out = std::io::BufWriter::new(std::io::stdout());
    let outcome = serde_json::to_writer_pretty(&mut out, value).map_err(std::io::Error::from);
    written(
        outcome
            .and_then(|()| writeln!(out))
            .and_then(|()| out.flush()),
    )
}

pub fn write(mut stream: impl Write, text: &str) -> Result<(), Failure> {
    written(
        stream
            .write_all(text.as_bytes())
            .and_then(|()| stream.flush()),
    )
}

/// A reader that has gone away, as `head` does, is no failure.
pub fn written(outcome: std::io::Result<()>) -> Result<(), Failure> {
    match outcome {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::Environment(format!(
            "cannot write the result: {error}"
        ))),
        _ => Ok(()),
    }
}
