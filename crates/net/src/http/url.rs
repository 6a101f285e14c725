//! A server's address, as the user gives it.

use std::net::IpAddr;

use hyper::Uri;

/// The ports that a URL stands for if it names none.
#[derive(Clone, Copy)]
pub struct DefaultPorts {
    pub http: u16,
    pub https: u16,
}

/// Says how to write the URL. It does not repeat the text, which could hold a password.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum UrlError {
    #[error("write it like https://127.0.0.1:10250, with no login and no path")]
    NotAKubelet,
    #[error("write it like http://127.0.0.1:10147")]
    NotAnAgent,
}

#[derive(Clone, Debug)]
pub struct Url {
    pub is_https: bool,
    /// An IPv6 address is in its brackets.
    host: String,
    port: u16,
    /// The host and the port as they were written.
    pub(crate) authority: String,
    /// The path that comes before every request's own.
    pub prefix: String,
}

impl Url {
    /// `None` unless it is an http or https URL with no login and no query.
    pub fn parse(text: &str, defaults: DefaultPorts) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        if uri.query().is_some() {
            return None;
        }
        let is_https = match uri.scheme_str()? {
            "http" => false,
            "https" => true,
            _ => return None,
        };
        let authority = uri.authority()?;
        // With a login in front, the authority does not start with the host.
        let port = match authority.as_str().strip_prefix(authority.host())? {
            "" if is_https => defaults.https,
            "" => defaults.http,
            rest => rest.strip_prefix(':')?.parse().ok()?,
        };
        Some(Self {
            is_https,
            host: authority.host().to_owned(),
            port,
            authority: authority.to_string(),
            prefix: uri.path().trim_end_matches('/').to_owned(),
        })
    }

    pub fn is_loopback(&self) -> bool {
        let address = self.host.trim_matches(['[', ']']).parse::<IpAddr>();
        self.host == "localhost" || address.is_ok_and(|address| address.is_loopback())
    }

    /// Whether requests to it cross the network unencrypted.
    pub fn is_exposed(&self) -> bool {
        !self.is_https && !self.is_loopback()
    }

    /// The whole URL of a path on this server.
    pub(crate) fn join(&self, path: &str) -> String {
        let scheme = if self.is_https { "https" } else { "http" };
        format!(
            "{scheme}://{}:{}{}{path}",
            self.host, self.port, self.prefix
        )
    }
}
