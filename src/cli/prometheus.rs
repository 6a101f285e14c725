//! The options for reaching a Prometheus-compatible server.

use std::path::PathBuf;

use hyper::HeaderMap;
use hyper::header::HeaderName;
use hyper::header::HeaderValue;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::input;
use evictcast_net::http::Url;
use evictcast_net::prometheus::Server;
use evictcast_net::prometheus::matcher::Matcher;
use evictcast_net::tls::Tls;
use evictcast_net::tls_fault;

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Reaching Prometheus")]
#[group(requires = "prometheus")]
pub struct PrometheusArgs {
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
}

impl PrometheusArgs {
    pub fn matchers(&self) -> Result<Vec<Matcher>, Failure> {
        Matcher::parse_list(self.matchers.as_deref().unwrap_or_default()).map_err(|why| {
            Failure::Input(format!(
                "--match: {why}; write it like 'cluster=\"prod\",node=~\"web-.*\"'"
            ))
        })
    }

    /// One of our agents, which may ask for a login too.
    pub fn agent(
        url: &str,
        header: &[String],
        ca_file: Option<PathBuf>,
    ) -> Result<Server, Failure> {
        let reworded = |why: String| {
            why.replace("--prometheus", "--recording")
                .replace("prometheus:9090", "node:10147")
                .replace("--header", "--agent-header")
        };
        Self { header: header.to_vec(), ca_file, ..Self::default() }
            .try_server(url)
            .map_err(|why| Failure::Input(reworded(why)))
    }

    pub fn server(&self, url: &str) -> Result<Server, Failure> {
        self.try_server(url).map_err(Failure::Input)
    }

    /// No error repeats the URL or a header, since either could hold a password.
    fn try_server(&self, url: &str) -> Result<Server, String> {
        let advice =
            "--prometheus: write it like http://prometheus:9090, and pass a login with --header";
        let url = Url::parse(url, [80, 443]).ok_or(advice)?.through_proxy();
        let header = |text: &String| {
            let (name, value) = text.split_once(':')?;
            HeaderName::try_from(name.trim()).ok().zip(HeaderValue::try_from(value.trim()).ok())
        };
        let headers: Option<HeaderMap> = self.header.iter().map(header).collect();
        let headers =
            headers.ok_or("--header: write it like 'X-Scope-OrgID: team-a', on one line")?;
        self.bearer_token_file.as_deref().map(input::read).transpose()?;

        if self.client_cert.is_some() && !url.is_https {
            return Err("--client-cert needs a URL that starts with https".to_owned());
        }
        let identity = self
            .client_cert
            .as_ref()
            .map(|cert| (cert.clone(), self.client_cert_key.as_ref().unwrap_or(cert).clone()));
        let tls = Tls {
            ca_file: self.ca_file.clone(),
            trusts_system: true,
            is_insecure: self.insecure_tls,
            identity,
            ..Tls::default()
        };
        let explain = |fault: &_| {
            format!(
                "its certificate is not trusted ({}); name its signer with --ca-file, or pass --insecure-tls",
                tls_fault::of_certificate(fault)
            )
        };
        let tls = url.is_https.then(|| tls.connector(explain)).transpose()?;
        Ok(Server { url, tls, token_file: self.bearer_token_file.clone(), headers })
    }
}
