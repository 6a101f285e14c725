//! The options for reaching a Prometheus-compatible server.

use std::path::PathBuf;

use evictcast_formats::base::failure::Failure;
use evictcast_history::prometheus::{Directories, Prometheus};
use evictcast_net::agent::AgentClient;
use evictcast_net::http::url::{DefaultPorts, Url};
use evictcast_net::http::{Access, HttpClient, TrustAdvice};
use evictcast_net::prometheus::matcher::Matcher;
use evictcast_net::tls::{IdentityFiles, Tls};
use evictcast_node::discover::settings::Overrides;
use hyper::header::{HeaderName, HeaderValue};

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Reaching Prometheus")]
#[group(requires = "prometheus")]
pub(super) struct PrometheusArgs {
    /// Only these nodes, or only series with these labels, as 'cluster="prod",node=~"web-.*"'
    #[arg(long = "match", value_name = "MATCHERS")]
    matchers: Option<String>,
    /// A file with a bearer token
    #[arg(long, value_name = "FILE")]
    bearer_token_file: Option<PathBuf>,
    /// A header for each request, as 'X-Scope-OrgID: team-a'
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The CA that signed the server's certificate, if this machine does not trust it
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A client certificate in PEM form
    #[arg(long, value_name = "FILE")]
    client_cert: Option<PathBuf>,
    /// The client certificate's key, if it is in a separate file
    #[arg(long, value_name = "FILE", requires = "client_cert")]
    client_cert_key: Option<PathBuf>,
    /// Accept any certificate. Whoever answers then gets the token
    #[arg(long, conflicts_with = "ca_file")]
    insecure_tls: bool,
    /// Send the token over plain HTTP too. Anyone on the network can then read it
    #[arg(long)]
    insecure_http: bool,
}

/// The flags that name a server and its login, for messages.
struct FlagNames {
    url: &'static str,
    example: &'static str,
    header: &'static str,
    insecure_http: &'static str,
    trust_advice: &'static str,
}

const PROMETHEUS_FLAGS: FlagNames = FlagNames {
    url: "--prometheus",
    example: "http://prometheus:9090",
    header: "--header",
    insecure_http: "--insecure-http",
    trust_advice: "; name its signer with --ca-file, or pass --insecure-tls",
};

const AGENT_FLAGS: FlagNames = FlagNames {
    url: "--recording",
    example: "http://node:10147",
    header: "--agent-header",
    insecure_http: "--agent-insecure-http",
    trust_advice: "; name its signer with --agent-ca-file",
};

impl PrometheusArgs {
    /// `current` are the settings of nodes that have no agent.
    pub(super) fn connect(
        &self,
        url: &str,
        directories: Directories,
        current: Overrides,
    ) -> Result<Prometheus, Failure> {
        let client = HttpClient::new(self.access(url, &PROMETHEUS_FLAGS)?);
        Ok(Prometheus {
            client,
            time_limit: evictcast_net::prometheus::TIME_LIMIT,
            matchers: self.matchers()?,
            directories,
            current,
        })
    }

    fn matchers(&self) -> Result<Vec<Matcher>, Failure> {
        Matcher::parse_list(self.matchers.as_deref().unwrap_or_default()).map_err(|why| {
            Failure::Input(format!(
                "--match: {why}; write it like 'cluster=\"prod\",node=~\"web-.*\"'"
            ))
        })
    }

    /// One of our agents, which may ask for a login too.
    pub(super) fn agent(
        url: &str,
        header: &[String],
        ca_file: Option<PathBuf>,
        insecure_http: bool,
    ) -> Result<AgentClient, Failure> {
        let login = Self {
            header: header.to_vec(),
            ca_file,
            insecure_http,
            ..Self::default()
        };
        Ok(AgentClient::new(login.access(url, &AGENT_FLAGS)?))
    }

    /// No error repeats the URL or a header, since either could hold a password.
    fn access(&self, url: &str, flags: &FlagNames) -> Result<Access, Failure> {
        let Some(url) = Url::parse(
            url,
            DefaultPorts {
                http: 80,
                https: 443,
            },
        ) else {
            let FlagNames {
                url,
                example,
                header,
                ..
            } = flags;
            return Err(Failure::input(format!(
                "{url}: write it like {example}, and pass a login with {header}"
            )));
        };
        let Some(headers) = self.header.iter().map(|text| parse_header(text)).collect() else {
            return Err(Failure::input(format!(
                "{}: write it like 'X-Scope-OrgID: team-a', on one line",
                flags.header
            )));
        };
        if self.client_cert.is_some() && !url.is_https {
            return Err(Failure::input(
                "--client-cert needs a URL that starts with https",
            ));
        }

        let mut access = Access {
            token_file: self.bearer_token_file.clone(),
            headers,
            heeds_proxy: true,
            trust_advice: TrustAdvice {
                for_signer: flags.trust_advice,
                name_flag: None,
            },
            ..Access::plain(url)
        };
        if access.url.is_https {
            access.tls = Tls {
                ca_file: self.ca_file.clone(),
                trusts_system: true,
                is_insecure: self.insecure_tls,
                identity: self
                    .client_cert
                    .clone()
                    .map(|cert| IdentityFiles::new(cert, self.client_cert_key.clone())),
                ..Tls::default()
            };
        }
        if access.exposes_login() && !self.insecure_http {
            return Err(Failure::input(format!(
                "the login would cross the network unencrypted; use an https URL or a \
                 port-forward, or pass {}",
                flags.insecure_http
            )));
        }
        access.check().map_err(Failure::input)?;
        Ok(access)
    }
}

fn parse_header(text: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}
