//! TLS to a server. Each connector reads its files anew, so that they can rotate.

use std::path::Path;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::io::AsyncRead;
use tokio::io::AsyncWrite;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::ResolvesClientCert;

use tokio_rustls::rustls::CertificateError;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::Error;
use tokio_rustls::rustls::InconsistentKeys;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::sign::SingleCertAndKey;

use crate::describe;
use crate::provider;
use crate::tls_fault;
use crate::trust::Trust;
use evictcast_formats::base::input;

#[derive(Clone, Debug, Default)]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    /// Whether to trust this machine's certificate authorities too.
    pub trusts_system: bool,
    /// Whether a certificate that is itself in `ca_file` is trusted after it has expired.
    pub accepts_expired: bool,
    pub server_name: Option<String>,
    pub is_insecure: bool,
    /// The client's certificate and its key, which may be one file.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    pub fn config(&self) -> Result<ClientConfig, String> {
        let trust = if self.is_insecure {
            Trust::anyone()
        } else {
            let given = self.ca_file.as_deref().map(certificates).transpose()?;
            let system = self.trusts_system.then(|| rustls_native_certs::load_native_certs().certs);
            let trusted = given.into_iter().chain(system).flatten().collect();
            Trust::only(trusted, self.accepts_expired)
        };
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(describe)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(trust));
        let Some((chain, key_file)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let key = key_in(&input::read_text(key_file)?).ok_or_else(|| {
            let file = key_file.display();
            format!("{file} holds no private key in PEM form; name the key's own file too")
        })?;
        let identity = identity(certificates(chain)?, key);
        let identity = identity.map_err(|why| format!("{}: {why}", chain.display()))?;
        Ok(builder.with_client_cert_resolver(identity))
    }

    /// `explain` says what to do about a certificate that is refused.
    pub fn connector(&self, explain: fn(&CertificateError) -> String) -> Result<Connector, String> {
        Ok(Connector {
            config: Arc::new(self.config()?),
            server_name: self.server_name.clone(),
            explain,
        })
    }
}

/// A client certificate to log in with.
///
/// rustls cannot parse X.509 version 1, which MicroK8s issues and the API server accepts. Such a
/// certificate is sent without a check that it belongs to its key.
pub fn identity(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<Arc<dyn ResolvesClientCert>, String> {
    let key = provider().key_provider.load_private_key(key).map_err(describe)?;
    let certified = CertifiedKey::new(chain, key);
    if certified.keys_match() == Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) {
        return Err("the client certificate does not belong to its key".to_owned());
    }
    Ok(Arc::new(SingleCertAndKey::from(certified)))
}

#[derive(Clone)]
pub struct Connector {
    config: Arc<ClientConfig>,
    server_name: Option<String>,
    explain: fn(&CertificateError) -> String,
}

impl Connector {
    pub async fn connect<Stream: AsyncRead + AsyncWrite + Unpin>(
        &self,
        host: &str,
        stream: Stream,
    ) -> Result<TlsStream<Stream>, String> {
        let name = ServerName::try_from(self.server_name.as_deref().unwrap_or(host).to_owned())
            .map_err(describe)?;
        let connected = TlsConnector::from(Arc::clone(&self.config)).connect(name, stream).await;
        connected.map_err(|error| match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(Error::InvalidCertificate(fault)) => (self.explain)(fault),
            Some(other) => tls_fault::describe(other),
            None => format!("TLS failed: {error}"),
        })
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    certificates_in(&input::read_text(file)?)
        .ok_or_else(|| format!("{} holds no certificate in PEM form", file.display()))
}

pub fn certificates_in(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty())
}

/// The parser's own error is dropped, since it could quote a line of the key.
pub fn key_in(pem: &str) -> Option<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()
}
