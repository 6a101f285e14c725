//! TLS to a server. Each connector reads its files anew, so that they can rotate.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::describe;
use crate::base::input;

#[derive(Clone, Debug, Default)]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    /// Whether to trust this machine's certificate authorities too.
    pub trusts_system: bool,
    pub server_name: Option<String>,
    pub is_insecure: bool,
    /// The client's certificate and its key, which may be one file.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    pub fn config(&self) -> Result<ClientConfig, String> {
        let provider = provider();
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(describe)?;
        let builder = if self.is_insecure {
            builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms)))
        } else {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                self.ca_file.as_deref().map(certificates).transpose()?.unwrap_or_default(),
            );
            if self.trusts_system {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            }
            builder.with_root_certificates(roots)
        };
        let Some((chain, key_file)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let key = key_in(&input::read_text(key_file)?).ok_or_else(|| {
            let file = key_file.display();
            format!("{file} holds no private key in PEM form; name one with --kubelet-client-key")
        })?;
        builder
            .with_client_auth_cert(certificates(chain)?, key)
            .map_err(|error| format!("{}: {error}", chain.display()))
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

pub struct Connector {
    config: Arc<ClientConfig>,
    server_name: Option<String>,
    explain: fn(&CertificateError) -> String,
}

impl Connector {
    pub async fn connect(
        &self,
        host: &str,
        stream: TcpStream,
    ) -> Result<TlsStream<TcpStream>, String> {
        let name = ServerName::try_from(self.server_name.as_deref().unwrap_or(host).to_owned())
            .map_err(describe)?;
        let connected = TlsConnector::from(Arc::clone(&self.config)).connect(name, stream).await;
        connected.map_err(|error| match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(Error::InvalidCertificate(fault)) => (self.explain)(fault),
            _ => format!("TLS failed: {error}"),
        })
    }
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is small and links statically"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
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

/// Accepts whatever certificate the server has the key of.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, cert, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, cert, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
