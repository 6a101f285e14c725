//! The connection to the API server.
//!
//! kube-client supplies the credentials. Its own connection is not used, because it refuses two
//! things that kubectl accepts: a client certificate of X.509 version 1, and a self-signed server
//! certificate that is given as the authority.

use std::error::Error;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::Uri;
use hyper::rt::Read;
use hyper::rt::Write;
use hyper_rustls::FixedServerNameResolver;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::Connection;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioExecutor;
use kube_client::Client;
use kube_client::Config;
use kube_client::client::AuthError;
use kube_client::client::ConfigExt;
use kube_client::config::AuthInfo;
use secrecy::ExposeSecret;
use tokio_rustls::rustls::ClientConfig;
use tower::BoxError;
use tower::Service;
use tower::ServiceBuilder;

use crate::tls::certificates_in;
use crate::tls::key_in;
use crate::tls::{self};
use crate::tls_fault;
use crate::trust::Trust;
use evictcast_formats::base::input::decode;
use evictcast_formats::base::input::{self};

/// No request is made yet.
pub fn client(mut config: Config) -> Result<Client, String> {
    let tls = tls_config(&mut config)?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(url) = &config.proxy_url else { return over(tcp, tls, &config) };

    let proxy = Matcher::builder().all(url.to_string()).build().intercept(&config.cluster_url);
    let proxy = proxy.ok_or("its proxy is no http, https or socks5 URL")?;
    if matches!(url.scheme_str(), Some("socks5" | "socks5h")) {
        return over(SocksV5::new(proxy.uri().clone(), tcp), tls, &config);
    }
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    let tunnel = Tunnel::new(proxy.uri().clone(), to_proxy.enable_http1().wrap_connector(tcp));
    over(proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth), tls, &config)
}

fn over<Transport>(
    transport: Transport,
    tls: ClientConfig,
    config: &Config,
) -> Result<Client, String>
where
    Transport: Service<Uri> + Clone + Send + Sync + 'static,
    Transport::Response: Connection + Read + Write + Send + Unpin,
    Transport::Future: Send,
    Transport::Error: Into<BoxError>,
{
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = name.clone().try_into().map_err(|_| "its tls-server-name is no host name")?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(|error| explain(&error))?)
        .layer(config.extra_headers_layer().map_err(|error| explain(&error))?)
        .map_err(BoxError::from)
        .service(pool.build(https.enable_http1().wrap_connector(transport)));
    Ok(Client::new(service, &config.default_namespace))
}

fn tls_config(config: &mut Config) -> Result<ClientConfig, String> {
    let identity = take_identity(&mut config.auth_info)?;
    let mut tls = config.rustls_client_config().map_err(|error| explain(&error))?;
    if let Some([certificate, key]) = identity {
        let chain =
            certificates_in(&certificate).ok_or("its client certificate is not in PEM form")?;
        let key = key_in(&key).ok_or("its client key is not in PEM form")?;
        tls.client_auth_cert_resolver = tls::identity(chain, key)?;
    }
    if config.accept_invalid_certs {
        tls.dangerous().set_certificate_verifier(Arc::new(Trust::anyone()));
    } else if let Some(roots) = &config.root_cert {
        let trust = Trust::only(roots.iter().cloned().map(Into::into).collect(), false);
        tls.dangerous().set_certificate_verifier(Arc::new(trust));
    }
    Ok(tls)
}

/// Takes the user's certificate and key out of the kubeconfig, so that kube-client does not parse them.
fn take_identity(user: &mut AuthInfo) -> Result<Option<[String; 2]>, String> {
    let load = |data: Option<&str>, file: Option<String>| match data.filter(|data| !data.is_empty())
    {
        Some(data) => BASE64_STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map(|bytes| Some(decode(&bytes).into_owned()))
            .map_err(|_| "its client certificate or key is not in base64".to_owned()),
        None => file
            .filter(|file| !file.is_empty())
            .map(|file| input::read_text(file.as_ref()))
            .transpose(),
    };
    let certificate =
        load(user.client_certificate_data.take().as_deref(), user.client_certificate.take())?;
    let key = user.client_key_data.take();
    match (
        certificate,
        load(key.as_ref().map(ExposeSecret::expose_secret), user.client_key.take())?,
    ) {
        (Some(certificate), Some(key)) => Ok(Some([certificate, key])),
        (None, None) => Ok(None),
        _ => Err("its user needs both a client certificate and a client key".to_owned()),
    }
}

/// The cause of a client's error. A credential plugin's stdout is left out, since it holds tokens.
pub fn explain(error: &kube_client::Error) -> String {
    match error {
        kube_client::Error::Auth(AuthError::AuthExecRun { cmd, out }) => {
            let said = decode(&out.stderr);
            format!("the credential plugin {cmd} failed ({}) {said}", out.status).trim().to_owned()
        }
        kube_client::Error::Auth(AuthError::AuthExecParse(_)) => {
            "the credential plugin did not print an ExecCredential".to_owned()
        }
        kube_client::Error::Auth(AuthError::AuthExecStart(error)) => {
            format!("cannot run the kubeconfig's credential plugin: {error}")
        }
        kube_client::Error::Auth(error) => error.to_string(),
        // Only a credential plugin's certificate is left for kube-client to parse.
kube_client::Error::RustlsTls(error) if root_cause(error).contains("UnsupportedCertVersion") => {
"the credential plugin gave a client certificate of X.509 version 1; have it give version 3".to_owned()
}
_ => tls_fault::find(error).map_or_else(|| root_cause(error), tls_fault::describe), }
}

/// The innermost error. The outer ones only repeat it.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
