//! The connection to the API server.
//!
//! kube-client supplies the credentials. Its own connection is not used, because it refuses two
//! things that kubectl accepts: a client certificate of X.509 version 1, and a self-signed server
//! certificate that is given as the authority.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evictcast_formats::base::input::{self, FileError, decode};
use evictcast_formats::base::text::span;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use kube_client::client::{AuthError, ConfigExt};
use kube_client::config::AuthInfo;
use kube_client::{Client, Config};
use secrecy::ExposeSecret;
use tokio_rustls::rustls::ClientConfig;
use tower::{BoxError, ServiceBuilder};

use crate::http::error::{HttpError, root_cause};
use crate::http::pool;
use crate::tls::fault::{TlsFault, is_version_1};
use crate::tls::trust::Trust;
use crate::tls::{self, IdentityError, certificates_in, key_in};

/// Why we could not log in to the API server, or got no answer from it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ConnectionError {
    #[error(transparent)]
    Http(#[from] HttpError),

    #[error("--request-timeout of {} passed", span(*.0))]
    RequestTimeout(Duration),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error("its client {0} is not in PEM form")]
    NotPem(&'static str),
    #[error("its client certificate or key is not in base64")]
    NotBase64,
    #[error("its user needs both a client certificate and a client key")]
    HalfAnIdentity,
    /// The plugin's stdout is left out, since it holds tokens.
    #[error("the credential plugin {command} failed {outcome}")]
    PluginFailed { command: String, outcome: String },
    #[error("the credential plugin did not print an ExecCredential")]
    PluginOutput,
    #[error("cannot run the kubeconfig's credential plugin: {0}")]
    PluginStart(String),
    #[error(
        "the credential plugin gave a client certificate of X.509 version 1; have it give version \
         3"
    )]
    PluginVersion1,
    /// Another failure of the login, in kube-client's words.
    #[error("{0}")]
    Login(String),
}

impl ConnectionError {
    pub fn is_about_a_certificate(&self) -> bool {
        matches!(self, Self::Http(HttpError::Tls(fault)) if fault.is_about_a_certificate())
    }
}

impl From<kube_client::Error> for ConnectionError {
    fn from(error: kube_client::Error) -> Self {
        match &error {
            kube_client::Error::Auth(AuthError::AuthExecRun { cmd, out }) => {
                let outcome = format!("({}) {}", out.status, decode(&out.stderr));
                Self::PluginFailed {
                    command: cmd.clone(),
                    outcome: outcome.trim().to_owned(),
                }
            }
            kube_client::Error::Auth(AuthError::AuthExecParse(_)) => Self::PluginOutput,
            kube_client::Error::Auth(AuthError::AuthExecStart(cause)) => {
                Self::PluginStart(cause.to_string())
            }
            kube_client::Error::Auth(cause) => Self::Login(cause.to_string()),
            // Only a credential plugin's certificate is left for kube-client to parse.
            kube_client::Error::RustlsTls(cause) if is_version_1(&root_cause(cause)) => {
                Self::PluginVersion1
            }
            _ => match TlsFault::behind(&error) {
                Some(fault) => Self::Http(HttpError::Tls(fault)),
                None => Self::Http(HttpError::Broken(root_cause(&error))),
            },
        }
    }
}

/// No request is made yet.
pub(crate) fn client(mut config: Config) -> Result<Client, ConnectionError> {
    let tls = tls_config(&mut config)?;
    let pool = pool::new(
        tls,
        config.tls_server_name.as_deref(),
        proxy(&config)?.as_ref(),
    )?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, &config.default_namespace))
}

fn proxy(config: &Config) -> Result<Option<Intercept>, HttpError> {
    let Some(url) = &config.proxy_url else {
        return Ok(None);
    };
    let proxy = Matcher::builder()
        .all(url.to_string())
        .build()
        .intercept(&config.cluster_url);
    proxy.map(Some).ok_or(HttpError::BadProxy)
}

fn tls_config(config: &mut Config) -> Result<ClientConfig, ConnectionError> {
    let identity = take_identity(&mut config.auth_info)?;
    let mut tls = config.rustls_client_config()?;
    if let Some(PemIdentity { certificate, key }) = identity {
        let chain = certificates_in(&certificate).ok_or(ConnectionError::NotPem("certificate"))?;
        let key = key_in(&key).ok_or(ConnectionError::NotPem("key"))?;
        tls.client_auth_cert_resolver = tls::identity(chain, key)?;
    }
    if config.accept_invalid_certs {
        tls.dangerous()
            .set_certificate_verifier(Arc::new(Trust::anyone()));
    } else if let Some(roots) = &config.root_cert {
        let trust = Trust::only(roots.iter().cloned().map(Into::into).collect(), false);
        tls.dangerous().set_certificate_verifier(Arc::new(trust));
    }
    Ok(tls)
}

struct PemIdentity {
    certificate: String,
    key: String,
}

/// Takes the user's certificate and key out of the kubeconfig, so that kube-client does not parse
/// them.
fn take_identity(user: &mut AuthInfo) -> Result<Option<PemIdentity>, ConnectionError> {
    let certificate_data = user.client_certificate_data.take();
    let certificate = load_pem(certificate_data.as_deref(), user.client_certificate.take())?;
    let key_data = user.client_key_data.take();
    let key = load_pem(
        key_data.as_ref().map(ExposeSecret::expose_secret),
        user.client_key.take(),
    )?;
    match (certificate, key) {
        (Some(certificate), Some(key)) => Ok(Some(PemIdentity { certificate, key })),
        (None, None) => Ok(None),
        _ => Err(ConnectionError::HalfAnIdentity),
    }
}

/// A kubeconfig holds a certificate or a key as base64, or names its file.
fn load_pem(data: Option<&str>, file: Option<String>) -> Result<Option<String>, ConnectionError> {
    if let Some(data) = data.filter(|data| !data.is_empty()) {
        let unwrapped: String = data.split_whitespace().collect();
        let bytes = BASE64_STANDARD
            .decode(unwrapped)
            .map_err(|_| ConnectionError::NotBase64)?;
        return Ok(Some(decode(&bytes).into_owned()));
    }
    match file.filter(|file| !file.is_empty()) {
        Some(file) => Ok(Some(input::read_text(file.as_ref())?)),
        None => Ok(None),
    }
}
