//! Why a request got no whole answer.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use evictcast_formats::base::input::FileError;
use evictcast_formats::base::text::{bytes, span};
use evictcast_formats::base::unknown::Obstacle;

use crate::tls::TlsSetupError;
use crate::tls::fault::{CertificateFault, TlsFault};

#[derive(Clone, Debug, thiserror::Error)]
pub enum HttpError {
    #[error("cannot start: {0}")]
    CannotStart(String),
    #[error(transparent)]
    TokenFile(#[from] FileError),
    #[error("{} holds more than one token", .0.display())]
    SeveralTokens(PathBuf),
    #[error(transparent)]
    TlsSetup(#[from] TlsSetupError),
    #[error("its tls-server-name is no host name")]
    BadServerName,
    #[error("its proxy is no http, https or socks5 URL")]
    BadProxy,
    #[error("cannot connect to {authority}: {cause}")]
    Connect { authority: String, cause: String },
    /// The proxy's URL has had any password taken out.
    #[error(
        "cannot connect to {authority} through the proxy {proxy}: {cause}; check HTTPS_PROXY and \
         NO_PROXY"
    )]
    Proxy {
        authority: String,
        proxy: String,
        cause: String,
    },
    #[error(transparent)]
    Tls(TlsFault),
    #[error("its certificate is not trusted ({fault}){advice}")]
    Untrusted {
        fault: CertificateFault,
        advice: &'static str,
    },
    #[error("{fault}; give the name that it is for as {flag}")]
    WrongName {
        fault: CertificateFault,
        flag: &'static str,
    },
    #[error("no whole answer within {}", span(*.0))]
    Timeout(Duration),
    #[error("the answer is over the limit of {}B", bytes((*.limit).into()))]
    TooLarge { limit: u32 },
    /// The exchange broke off. It holds the words of the library that noticed.
    #[error("{0}")]
    Broken(String),
}

impl HttpError {
    pub(crate) fn broken(error: &(dyn Error + 'static)) -> Self {
        Self::Broken(root_cause(error))
    }

    pub(crate) fn obstacle(&self) -> Option<Obstacle> {
        match self {
            Self::Connect { .. } | Self::Proxy { .. } | Self::Timeout(_) => Some(Obstacle::Network),
            Self::Untrusted { .. } | Self::WrongName { .. } | Self::Tls(TlsFault::Untrusted(_)) => {
                Some(Obstacle::Certificate)
            }
            _ => None,
        }
    }

    /// Whether the fault is in our own files, so that another try cannot help.
    pub(crate) fn is_local(&self) -> bool {
        matches!(
            self,
            Self::TokenFile(_) | Self::SeveralTokens(_) | Self::TlsSetup(_)
        )
    }
}

/// An error, and then each of its causes.
pub(crate) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

pub(crate) fn with_causes(error: &(dyn Error + 'static)) -> String {
    chain(error)
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

/// The innermost error. The outer ones mostly repeat it.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    chain(error).last().unwrap_or(error).to_string()
}
