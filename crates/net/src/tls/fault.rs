//! A failure of TLS in plain words. rustls gives only the names of its own types.

use std::io;

use tokio_rustls::rustls::{AlertDescription, CertificateError, Error};

#[derive(Clone, Debug, thiserror::Error)]
pub enum TlsFault {
    #[error("its certificate is not trusted ({0})")]
    Untrusted(CertificateFault),
    #[error("it wants a client certificate, and none was given")]
    NoClientCertificate,
    #[error("it says that the client certificate has expired; renew it")]
    ClientCertificateExpired,
    #[error("it says that the client certificate does not belong to its key")]
    ClientKeyMismatch,
    #[error("it refuses the client certificate, or wants one; check who signed it")]
    ClientCertificateRefused,
    #[error("it does not speak TLS; try http:// in place of https://")]
    NotTls,
    #[error("TLS failed: {0}")]
    Other(Error),
}

/// What is wrong with a server's certificate.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CertificateFault {
    #[error("its signer is unknown")]
    UnknownSigner,
    #[error("it is of X.509 version 1, which names no host, so it can only be accepted unchecked")]
    Version1,
    #[error("it is self-signed")]
    SelfSigned,
    #[error("{0}")]
    WrongName(CertificateError),
    #[error("{0}")]
    Other(CertificateError),
}

impl TlsFault {
    /// The failure of TLS that caused this error, if one did.
    pub(crate) fn behind(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        if let Some(error) = error.downcast_ref::<Error>() {
            return Some(Self::of(error));
        }
        // An I/O error's source is that of the error inside it, which would be passed over.
        if let Some(inside) = error
            .downcast_ref::<io::Error>()
            .and_then(io::Error::get_ref)
        {
            return Self::behind(inside);
        }
        Self::behind(error.source()?)
    }

    fn of(error: &Error) -> Self {
        match error {
            Error::InvalidCertificate(fault) => Self::Untrusted(CertificateFault::of(fault)),
            Error::AlertReceived(AlertDescription::CertificateRequired) => {
                Self::NoClientCertificate
            }
            Error::AlertReceived(AlertDescription::CertificateExpired) => {
                Self::ClientCertificateExpired
            }
            Error::AlertReceived(AlertDescription::DecryptError) => Self::ClientKeyMismatch,
            Error::AlertReceived(
                AlertDescription::BadCertificate | AlertDescription::UnknownCA,
            ) => Self::ClientCertificateRefused,
            Error::InvalidMessage(_) => Self::NotTls,
            other => Self::Other(other.clone()),
        }
    }

    pub(crate) fn is_about_a_certificate(&self) -> bool {
        !matches!(self, Self::NotTls | Self::Other(_))
    }
}

impl CertificateFault {
    fn of(fault: &CertificateError) -> Self {
        match fault {
            CertificateError::UnknownIssuer | CertificateError::BadSignature => Self::UnknownSigner,
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                Self::WrongName(fault.clone())
            }
            // rustls hides these two of webpki's errors behind their names.
            CertificateError::Other(other) if is_version_1(&other.to_string()) => Self::Version1,
            CertificateError::Other(other) if other.to_string().contains("CaUsedAsEndEntity") => {
                Self::SelfSigned
            }
            other => Self::Other(other.clone()),
        }
    }
}

/// Whether webpki's words are for a certificate of X.509 version 1.
pub(crate) fn is_version_1(words: &str) -> bool {
    words.contains("UnsupportedCertVersion")
}
