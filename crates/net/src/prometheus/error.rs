//! Why a query gave no result.

use hyper::StatusCode;

use crate::http::error::HttpError;

/// `words` are always the server's own, and are cut short for the message.
#[derive(Clone, Debug, thiserror::Error)]
pub enum QueryError {
    #[error(transparent)]
    Http(#[from] HttpError),
    /// The same query over a shorter time may work.
    #[error("{path} gave {}: {words:.200}", .status.as_u16())]
    TooManySamples {
        path: String,
        status: StatusCode,
        words: String,
    },
    /// Whatever the server failed to reach may have had all that was asked for.
    #[error("{path} gave nothing, and warned: {warning:.200}")]
    EmptyAndPartial { path: String, warning: String },
    /// A redirect is not followed, since the token would go with it.
    #[error(
        "{path} gave {}, a redirect{}, which is not followed; give the URL that it leads to, or \
         if that is a login page, pass --bearer-token-file or --header",
        .status.as_u16(),
        destination(.target.as_deref())
    )]
    Redirected {
        path: String,
        status: StatusCode,
        target: Option<String>,
    },
    #[error(
        "{path} gave {}: {words:.200}; pass --bearer-token-file or --client-cert, or a tenant \
         with --header. Amazon's service takes only signed requests, so run aws-sigv4-proxy \
         before it",
        .status.as_u16()
    )]
    NeedsLogin {
        path: String,
        status: StatusCode,
        words: String,
    },
    #[error("{path} gave {}: {words:.200}", .status.as_u16())]
    Failed {
        path: String,
        status: StatusCode,
        words: String,
    },
    #[error(
        "{path} gave {}, which is no answer of Prometheus; give the URL without /api/v1 or \
         /graph, as in https://mimir/prometheus",
        .status.as_u16()
    )]
    NotPrometheus { path: String, status: StatusCode },
    #[error(
        "the permission to get services/proxy in the namespace {0} is missing; ask for it, or give \
         --prometheus a URL"
    )]
    ProxyForbidden(String),
    #[error("the API server could not reach {service}: {words:.200}")]
    NotPassedOn { service: String, words: String },
    /// A caller that needs a whole answer refuses one that came with this warning.
    #[error("the answer is partial: {0}")]
    Partial(String),
    #[error("not asked, since the server kept failing")]
    NotAsked,
}

fn destination(target: Option<&str>) -> String {
    target
        .map(|target| format!(" to {target:.200}"))
        .unwrap_or_default()
}
