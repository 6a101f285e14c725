//! The options for asking the kubelet's API.

use std::path::{Path, PathBuf};

use evictcast_formats::base::failure::Failure;
use evictcast_net::http::{Access, HttpClient};
use evictcast_net::kubelet;
use evictcast_net::tls::{FoundOnHost, IdentityFiles, Tls};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(clap::Args)]
#[command(next_help_heading = "The kubelet's API")]
pub(crate) struct ClientArgs {
    /// Ask the kubelet for its settings and version, as at https://127.0.0.1:10250
    #[arg(long, value_name = "URL")]
    kubelet_url: Option<String>,
    /// A bearer token, read anew for each request. In a pod, the service account's by default
    #[arg(long, value_name = "FILE", requires = "kubelet_url")]
    kubelet_token_file: Option<PathBuf>,
    /// A client certificate in PEM form
    #[arg(long, value_name = "FILE", requires = "kubelet_url")]
    kubelet_client_cert: Option<PathBuf>,
    /// The client certificate's key, if it is in a separate file
    #[arg(long, value_name = "FILE", requires = "kubelet_client_cert")]
    kubelet_client_key: Option<PathBuf>,
    /// The CA that signed the kubelet's certificate [default: the kubelet's own certificate on
    /// this host, OpenShift's signer, and in a pod the cluster's CA]
    #[arg(long, value_name = "FILE", requires = "kubelet_url")]
    kubelet_ca_file: Option<PathBuf>,
    /// The name in the kubelet's certificate, if it is not the URL's
    #[arg(long, value_name = "NAME", requires = "kubelet_url")]
    kubelet_server_name: Option<String>,
    /// Accept any certificate. Whoever answers then gets the token
    #[arg(long, requires = "kubelet_url", conflicts_with = "kubelet_ca_file")]
    kubelet_insecure_tls: bool,
}

impl ClientArgs {
    pub(crate) fn is_given(&self) -> bool {
        self.kubelet_url.is_some()
    }
    pub(crate) fn into_client(self) -> Result<Option<HttpClient>, Failure> {
        let Some(url) = self.kubelet_url else {
            return Ok(None);
        };
        let url = kubelet::url(&url)
            .map_err(|advice| Failure::input(format!("--kubelet-url: {advice}")))?;

        let of_service_account = |name| {
            let path = Path::new(SERVICE_ACCOUNT).join(name);
            (url.is_https && path.exists()).then_some(path)
        };
        let identity = self
            .kubelet_client_cert
            .map(|cert| IdentityFiles::new(cert, self.kubelet_client_key));
        let mut token_file = self.kubelet_token_file;
        if token_file.is_none() && identity.is_none() {
            token_file = of_service_account("token");
        }
        let searches_host =
            url.is_https && self.kubelet_ca_file.is_none() && !self.kubelet_insecure_tls;
        let tls = Tls {
            found: searches_host.then(FoundOnHost::default),
            ca_file: self.kubelet_ca_file.or(of_service_account("ca.crt")),
            trusts_system: false,
            // The certificate that a kubelet makes for itself expires after a year, and is never
            // renewed.
            accepts_expired: true,
            server_name: self.kubelet_server_name,
            is_insecure: self.kubelet_insecure_tls,
            identity,
        };
        let access = Access {
            tls,
            token_file,
            trust_advice: kubelet::TRUST_ADVICE,
            ..Access::plain(url)
        };
        if access.exposes_login() {
            return Err(Failure::input(
                "the token would cross the network unencrypted; use an https URL",
            ));
        }
        access.check().map_err(Failure::input)?;
        Ok(Some(HttpClient::new(access)))
    }
}
