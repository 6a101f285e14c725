//! Why a command did not succeed, and the exit code that says so.

use std::io::Write;
use std::process::ExitCode;

use evictcast_signals::Refusal;

use super::text::{clean, clean_lines};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The check that was asked for failed, and the output says how.
    #[error("the check failed")]
    Check,
    /// Bad usage or input.
    #[error("{0}")]
    Input(String),
    /// The command could not run.
    #[error("{0}")]
    Environment(String),
}

impl Failure {
    pub fn input(error: impl std::fmt::Display) -> Self {
        Self::Input(error.to_string())
    }

    pub fn environment(error: impl std::fmt::Display) -> Self {
        Self::Environment(error.to_string())
    }

    pub fn no_thread(error: std::io::Error) -> Self {
        Self::Environment(format!("cannot start a thread: {error}"))
    }

    pub fn no_signal_handler(error: std::io::Error) -> Self {
        Self::Environment(format!("cannot catch signals: {error}"))
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Check => 1,
            Self::Input(_) => 2,
            Self::Environment(_) => 3,
        }
    }

    /// Says on stderr why the program ends.
    pub fn report(self) -> ExitCode {
        // If stderr is closed too, the exit code is all that can be said.
        if let Some(message) = self.message() {
            let _ = writeln!(std::io::stderr(), "evictcast: {}", clean_lines(message, ""));
        }
        ExitCode::from(self.exit_code())
    }

    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Check => None,
            Self::Input(message) | Self::Environment(message) => Some(message),
        }
    }

    /// Fails if there are any refusals, and lists them.
    pub fn if_refused<'a>(refusals: impl IntoIterator<Item = &'a Refusal>) -> Result<(), Self> {
        let lines: String = refusals
            .into_iter()
            .map(|refusal| format!("\n  {}", clean(refusal)))
            .collect();
        if lines.is_empty() {
            return Ok(());
        }
        Err(Self::Input(format!(
            "the kubelet would refuse these settings:{lines}"
        )))
    }
}
