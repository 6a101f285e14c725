//! The options for asking the kubelet's API.

use std::path::Path;
use std::path::PathBuf;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::input;
use evictcast_net::kubelet::Client;
use evictcast_net::kubelet::{self};
use evictcast_net::tls::Tls;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(clap::Args)]
#[command(next_help_heading = "The kubelet's API")]
pub struct ClientArgs {
    /// Ask the kubelet for its settings and version, as at https://127.0.0.1:10250
    #[arg(long, value_name = "URL")]
    kubelet_url: Option<String>,
    /// A bearer token, read anew for each request. In a pod, the service account's by default
    #[arg(long, value_name = "FILE", requires = "kubelet_url", hide_short_help = true)]
    kubelet_token_file: Option<PathBuf>,
    /// A client certificate in PEM form
    #[arg(long, value_name = "FILE", requires = "kubelet_url", hide_short_help = true)]
    kubelet_client_cert: Option<PathBuf>,
    /// The client certificate's key, if it is in a separate file
    #[arg(long, value_name = "FILE", requires = "kubelet_client_cert", hide_short_help = true)]
    kubelet_client_key: Option<PathBuf>,
    /// The CA that signed the kubelet's certificate. In a pod, the cluster's CA by default
    #[arg(long, value_name = "FILE", requires = "kubelet_url", hide_short_help = true)]
    kubelet_ca_file: Option<PathBuf>,
    /// The name in the kubelet's certificate, if it is not the URL's
    #[arg(long, value_name = "NAME", requires = "kubelet_url", hide_short_help = true)]
    kubelet_server_name: Option<String>,
    /// Accept any certificate. Whoever answers then gets the token
    #[arg(
        long,
        requires = "kubelet_url",
        conflicts_with = "kubelet_ca_file",
        hide_short_help = true
    )]
    kubelet_insecure_tls: bool,
}

impl ClientArgs {
    pub fn is_given(&self) -> bool {
        self.kubelet_url.is_some()
    }
    pub fn into_client(self) -> Result<Option<Client>, Failure> {
        let Some(url) = self.kubelet_url else { return Ok(None) };
        let url = kubelet::url(&url)
            .map_err(|advice| Failure::Input(format!("--kubelet-url: {advice}")))?;
        if self.kubelet_token_file.is_some() && !url.is_https && !url.is_loopback() {
            return Err(Failure::Input(
                "the token would cross the network unencrypted; use an https URL".to_owned(),
            ));
        }
        let in_pod = |name| {
            Some(Path::new(SERVICE_ACCOUNT).join(name)).filter(|path| url.is_https && path.exists())
        };
        let identity = self
            .kubelet_client_cert
            .map(|cert| (cert.clone(), self.kubelet_client_key.unwrap_or(cert)));
        let token_file = self.kubelet_token_file.or(in_pod("token").filter(|_| identity.is_none()));
        let ca_file = self.kubelet_ca_file.or(in_pod("ca.crt"));
        let tls = Tls {
            ca_file,
            trusts_system: false,
            // The certificate that a kubelet makes for itself expires after a year, and is never renewed.
            accepts_expired: true,
            server_name: self.kubelet_server_name,
            is_insecure: self.kubelet_insecure_tls,
            identity,
        };
        // Read the files once now, so that a wrong path is reported as bad usage straight away.
        tls.config()
            .and(token_file.as_deref().map(input::read).transpose())
            .map_err(Failure::Input)?;
        Ok(Some(Client { url, tls, token_file }))
    }
}
