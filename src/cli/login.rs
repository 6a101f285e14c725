//! kubectl's flags for choosing a cluster and logging in to it.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use evictcast_formats::base::duration::parse_positive;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::pod::is_name;
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::login::Login;

pub(super) const HEADING: &str = "Connection";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = HEADING)]
pub(super) struct LoginArgs {
    /// How to log in [default: $KUBECONFIG, then ~/.kube/config, then the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    context: Option<String>,
    /// The kubeconfig's cluster, in place of the context's
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig's user, in place of the context's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// The API server's address
    #[arg(short, long, value_name = "URL")]
    server: Option<String>,
    /// A bearer token. Other users of this machine can see it
    #[arg(long)]
    token: Option<String>,
    /// Act as this user
    #[arg(long = "as", value_name = "USER")]
    impersonate: Option<String>,
    /// With --as: act as a member of this group
    #[arg(long = "as-group", value_name = "GROUP", requires = "impersonate")]
    impersonate_groups: Vec<String>,
    /// The CA that signed the API server's certificate
    #[arg(long, value_name = "FILE")]
    certificate_authority: Option<String>,
    /// A client certificate in PEM form
    #[arg(long, value_name = "FILE")]
    client_certificate: Option<String>,
    /// The client certificate's key
    #[arg(long, value_name = "FILE")]
    client_key: Option<String>,
    /// The name in the API server's certificate, if it is not the URL's
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Accept any certificate. Whoever answers then gets the credentials
    #[arg(
        long,
        value_name = "BOOL",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "true"
    )]
    insecure_skip_tls_verify: Option<bool>,
}

impl LoginArgs {
    pub(super) fn to_login(&self) -> Login {
        Login {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            cluster: self.cluster.clone(),
            user: self.user.clone(),
            server: self.server.clone(),
            token: self.token.clone(),
            impersonate: self.impersonate.clone(),
            impersonate_groups: self.impersonate_groups.clone(),
            certificate_authority: self.certificate_authority.clone(),
            client_certificate: self.client_certificate.clone(),
            client_key: self.client_key.clone(),
            tls_server_name: self.tls_server_name.clone(),
            is_insecure: self.insecure_skip_tls_verify == Some(true),
            ignores_defaults: false,
        }
    }
}

/// The login of a command that only reads.
#[derive(Clone, clap::Args)]
pub(super) struct ClusterArgs {
    #[command(flatten)]
    login: LoginArgs,
    /// The namespace of the pods
    #[arg(short, long, value_name = "NAME", value_parser = namespace, help_heading = HEADING)]
    pub namespace: Option<String>,
    /// How long to wait for each answer [default: 15s, and 130s for a query of Prometheus]
    #[arg(long, value_name = "DURATION",
        value_parser = parse_positive,
        help_heading = HEADING
    )]
    pub request_timeout: Option<Duration>,
}

impl ClusterArgs {
    /// Whether a flag names a cluster or a login.
    pub(super) fn is_given(&self) -> bool {
        self.login.to_login() != Login::default()
    }

    pub(super) fn is_possible(&self) -> bool {
        self.login.to_login().is_possible()
    }

    /// `rate` is in requests a second, and 0 is no limit.
    pub(super) fn connect(&self, rate: u32) -> Result<Cluster, Failure> {
        Cluster::connect(
            &self.login.to_login(),
            rate,
            self.request_timeout.unwrap_or(REQUEST_TIMEOUT),
        )
    }
}

pub(super) fn namespace(text: &str) -> Result<String, &'static str> {
    let advice =
        "a namespace has lower-case letters, digits and dashes; leave the flag out for all";
    is_name(text).then(|| text.to_owned()).ok_or(advice)
}

/// Refuses a blank selector. An unset shell variable gives one, and it would select everything.
pub(super) fn selector(text: &str) -> Result<String, &'static str> {
    (!text.trim().is_empty())
        .then(|| text.to_owned())
        .ok_or("leave the flag out for all of them")
}
