//! The options for reaching a Prometheus-compatible server.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::say;
use evictcast_formats::kube::service::ServiceAddress;
use evictcast_history::prometheus::discovery::{self, NotFound};
use evictcast_history::prometheus::{Directories, Prometheus};
use evictcast_net::agent::AgentClient;
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::login::Login;
use evictcast_net::http::url::{DefaultPorts, Url};
use evictcast_net::http::{Access, HttpClient, TrustAdvice};
use evictcast_net::prometheus::matcher::Matcher;
use evictcast_net::prometheus::{QueryClient, TIME_LIMIT};
use evictcast_net::tls::{IdentityFiles, Tls};
use evictcast_node::discover::settings::Overrides;
use evictcast_signals::Key;
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderName, HeaderValue};

pub(super) const VALUE_NAME: &str = "URL|NAMESPACE/SERVICE|none";
/// The user did not ask for the kubeconfig's cluster, so one that is away must not cost long.
const PATIENCE: Duration = Duration::from_secs(3);

/// The value of `--prometheus`.
#[derive(Clone)]
pub(super) enum Choice<'a> {
    Url(&'a str),
    Service(ServiceAddress),
    None,
    /// The flag was not given.
    Find,
}

impl<'a> Choice<'a> {
    /// clap would repeat a value that it refuses, and a URL could hold a password.
    pub(super) fn of(flag: Option<&'a str>) -> Result<Self, Failure> {
        match flag {
            None => Ok(Self::Find),
            Some("none") => Ok(Self::None),
            Some(url) if url.contains("://") => Ok(Self::Url(url)),
            Some(text) => ServiceAddress::from_str(text).map(Self::Service).map_err(|_| {
                Failure::input(
                    "--prometheus: write it like http://prometheus:9090, or name a Service like \
                     monitoring/prometheus-operated",
                )
            }),
        }
    }
}

/// What every server is told, however it is reached.
#[derive(Clone)]
pub(super) struct Setup {
    pub directories: Directories,
    /// The settings of nodes that have no agent.
    pub current: Overrides,
    pub time_limit: Option<Duration>,
}

impl Setup {
    pub(super) fn of_overrides(overrides: &Overrides, time_limit: Option<Duration>) -> Self {
        let root_dir = overrides.policy().setting(Key::RootDir).text().into();
        Self {
            directories: Directories::new(root_dir, None),
            current: Overrides {
                version: overrides.version,
                ..Overrides::default()
            },
            time_limit,
        }
    }

    fn server(self, client: QueryClient, matchers: Vec<Matcher>) -> Prometheus {
        Prometheus {
            client,
            time_limit: self.time_limit.unwrap_or(TIME_LIMIT),
            matchers,
            directories: self.directories,
            current: self.current,
        }
    }
}

/// For `--from-prometheus`, when there is none.
pub(super) fn missing(why: Option<NotFound>) -> Failure {
    match why {
        Some(why) => Failure::Environment(format!(
            "no Prometheus was found, since {why}; name one with --prometheus"
        )),
        None => Failure::input("--from-prometheus cannot go with --prometheus none"),
    }
}

/// Whether the kubeconfig's current cluster is the one that this server is of. It says so if it is.
pub(super) fn is_of_current_cluster(prometheus: &Prometheus) -> bool {
    let login = Login::default();
    if !login.is_possible() {
        return false;
    }
    let Ok(cluster) = Cluster::connect(&login, 0, PATIENCE) else {
        return false;
    };
    let is_same = discovery::is_of(prometheus, &cluster);
    if is_same {
        let server = &cluster.api.server;
        say(format_args!(
            "Asking {server} too, since this Prometheus has its pods."
        ));
    }
    is_same
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Reaching Prometheus")]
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
    /// For a command that asks no Prometheus after all.
    pub(super) fn refuse_any(&self) -> Result<(), Failure> {
        if self.matchers.is_some() || !self.header.is_empty() || self.has_login() {
            return Err(Failure::input(
                "--match and the flags of a login are for Prometheus; name one with --prometheus",
            ));
        }
        Ok(())
    }

    fn has_login(&self) -> bool {
        let files = [&self.bearer_token_file, &self.ca_file, &self.client_cert];
        files.iter().any(|file| file.is_some()) || self.insecure_tls || self.insecure_http
    }

    pub(super) fn at_url(&self, url: &str, setup: Setup) -> Result<Prometheus, Failure> {
        let client = HttpClient::new(self.access(url, &PROMETHEUS_FLAGS)?);
        Ok(setup.server(QueryClient::Direct(client.into()), self.matchers()?))
    }

    /// Reaches the Service through the API server, or with none named, looks for one. It says which
    /// it found.
    pub(super) fn in_cluster(
        &self,
        cluster: &Cluster,
        service: Option<ServiceAddress>,
        setup: &Setup,
    ) -> Result<Result<Prometheus, NotFound>, Failure> {
        // Any tenant can make a Service that looks like Prometheus, so no secret goes to one that
        // we found ourselves.
        if self.has_login() || (service.is_none() && !self.header.is_empty()) {
            return Err(Failure::input(
                "a login for Prometheus needs --prometheus with a URL, and --header needs that or \
                 NAMESPACE/SERVICE",
            ));
        }
        let headers = self.headers(&PROMETHEUS_FLAGS)?;
        let is_login =
            |name: &HeaderName| name == AUTHORIZATION || name.as_str().starts_with("impersonate-");
        if let Some(name) = headers.keys().find(|name| is_login(name)) {
            return Err(Failure::input(format!(
                "--header: the API server would take {name} for itself; reach this Prometheus by \
                 a URL, as through a port-forward"
            )));
        }
        let matchers = self.matchers()?;
        let connect = |address| {
            let client = cluster.service(address, headers.clone());
            setup.clone().server(
                QueryClient::ThroughApiServer(client.into()),
                matchers.clone(),
            )
        };
        if let Some(service) = service {
            return Ok(Ok(connect(service)));
        }
        let found = discovery::find(cluster, connect);
        match found.as_ref().map(Prometheus::service) {
            Ok(Some(service)) => say(format_args!(
                "Using the Prometheus {service}, through the API server."
            )),
            Err(why @ NotFound::Unreachable { .. }) => {
                say(format_args!("No Prometheus is used, since {why}."));
            }
            _ => {}
        }
        Ok(found)
    }

    /// For a command that mixes the server's figures with the cluster's objects. The inner error is
    /// `None` if the user wants no Prometheus.
    pub(super) fn of_cluster(
        &self,
        choice: Choice,
        cluster: &Cluster,
        setup: Setup,
    ) -> Result<Result<Prometheus, Option<NotFound>>, Failure> {
        let mut prometheus = match choice {
            Choice::None => return self.refuse_any().map(|()| Err(None)),
            Choice::Find => return Ok(self.in_cluster(cluster, None, &setup)?.map_err(Some)),
            Choice::Url(url) => self.at_url(url, setup)?,
            Choice::Service(service) => self
                .in_cluster(cluster, Some(service), &setup)?
                .map_err(Failure::environment)?,
        };
        discovery::narrow_to(&mut prometheus, cluster)?;
        Ok(Ok(prometheus))
    }

    fn headers(&self, flags: &FlagNames) -> Result<HeaderMap, Failure> {
        let headers: Option<_> = self.header.iter().map(|text| parse_header(text)).collect();
        headers.ok_or_else(|| {
            Failure::input(format!(
                "{}: write it like 'X-Scope-OrgID: team-a', on one line",
                flags.header
            ))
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
        let headers = self.headers(flags)?;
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
