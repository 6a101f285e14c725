//! The certificates with which a server is verified, and with which we log in to it.

pub(crate) mod fault;
pub(crate) mod trust;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use evictcast_formats::base::input::{self, FileError};
use evictcast_formats::kube::serving_certificates::ServingCertificates;
use tokio_rustls::rustls::client::ResolvesClientCert;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{ClientConfig, Error, InconsistentKeys};
use trust::Trust;

#[derive(Clone, Debug, thiserror::Error)]
pub enum TlsSetupError {
    #[error(transparent)]
    Unreadable(#[from] FileError),
    #[error("{} holds no certificate in PEM form", .0.display())]
    NoCertificate(PathBuf),
    #[error("{} holds no private key in PEM form; name the key's own file too", .0.display())]
    NoKey(PathBuf),
    #[error("{}: {cause}", .file.display())]
    Identity { file: PathBuf, cause: IdentityError },
    #[error(transparent)]
    Rustls(#[from] Error),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum IdentityError {
    #[error("the client certificate does not belong to its key")]
    KeyMismatch,
    #[error(transparent)]
    BadKey(#[from] Error),
}

#[derive(Clone, Debug, Default)]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    /// Whether to trust this machine's certificate authorities too.
    pub trusts_system: bool,
    /// Whether a certificate that is itself in `ca_file` is trusted after it has expired.
    pub accepts_expired: bool,
    pub server_name: Option<String>,
    pub is_insecure: bool,
    pub identity: Option<IdentityFiles>,
    /// Set if what is found on the server's own host is trusted too.
    pub found: Option<FoundOnHost>,
}

/// Certificates that were found on a kubelet's host. They are replaced when it is searched again.
#[derive(Clone, Debug, Default)]
pub struct FoundOnHost(Arc<Mutex<ServingCertificates>>);

impl FoundOnHost {
    pub fn replace(&self, found: ServingCertificates) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = found;
    }

    fn get(&self) -> ServingCertificates {
        let found = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        found.clone()
    }
}

/// What a client's certificates are at one moment. It changes when one of them rotates.
#[derive(PartialEq, Eq)]
pub(crate) struct TlsFiles {
    given: Vec<Vec<u8>>,
    found: Option<ServingCertificates>,
}

/// A client certificate and its key, which may be one file.
#[derive(Clone, Debug)]
pub struct IdentityFiles {
    certificate: PathBuf,
    key: PathBuf,
}

impl IdentityFiles {
    /// With no `key`, the key is in the certificate's file.
    pub fn new(certificate: PathBuf, key: Option<PathBuf>) -> Self {
        Self {
            key: key.unwrap_or_else(|| certificate.clone()),
            certificate,
        }
    }
}

impl Tls {
    pub(crate) fn read_files(&self) -> Result<TlsFiles, FileError> {
        let identity = self
            .identity
            .iter()
            .flat_map(|files| [&files.certificate, &files.key]);
        let given = self.ca_file.iter().chain(identity);
        Ok(TlsFiles {
            given: given
                .map(|file| input::read(file))
                .collect::<Result<_, _>>()?,
            found: self.found.as_ref().map(FoundOnHost::get),
        })
    }

    pub(crate) fn config(&self) -> Result<ClientConfig, TlsSetupError> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.trust()?));
        let Some(files) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let key = key_in(&input::read_text(&files.key)?)
            .ok_or_else(|| TlsSetupError::NoKey(files.key.clone()))?;
        let identity = identity(certificates(&files.certificate)?, key).map_err(|cause| {
            TlsSetupError::Identity {
                file: files.certificate.clone(),
                cause,
            }
        })?;
        Ok(builder.with_client_cert_resolver(identity))
    }

    fn trust(&self) -> Result<Trust, TlsSetupError> {
        if self.is_insecure {
            return Ok(Trust::anyone());
        }
        let mut trusted = Vec::new();
        if let Some(file) = &self.ca_file {
            trusted.extend(certificates(file)?);
        }
        if self.trusts_system {
            trusted.extend(rustls_native_certs::load_native_certs().certs);
        }
        let found = self
            .found
            .as_ref()
            .map(FoundOnHost::get)
            .unwrap_or_default();
        for pem in &found.signers {
            trusted.extend(certificates_in(pem).unwrap_or_default());
        }
        let own = found
            .own
            .iter()
            .filter_map(|pem| certificates_in(pem)?.into_iter().next());
        Ok(Trust::only(trusted, self.accepts_expired).with_pinned(own.collect()))
    }
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is small and links statically"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// A client certificate to log in with.
///
/// rustls cannot parse X.509 version 1, which MicroK8s issues and the API server accepts. Such a
/// certificate is sent without a check that it belongs to its key.
pub(crate) fn identity(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<Arc<dyn ResolvesClientCert>, IdentityError> {
    let certified = CertifiedKey::new(chain, provider().key_provider.load_private_key(key)?);
    if certified.keys_match() == Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) {
        return Err(IdentityError::KeyMismatch);
    }
    Ok(Arc::new(SingleCertAndKey::from(certified)))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, TlsSetupError> {
    certificates_in(&input::read_text(file)?)
        .ok_or_else(|| TlsSetupError::NoCertificate(file.to_owned()))
}

pub(crate) fn certificates_in(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty())
}

/// The parser's own error is dropped, since it could quote a line of the key.
pub(crate) fn key_in(pem: &str) -> Option<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()
}
