//! A failure of TLS in plain words. rustls gives only the names of its own types.

use std::error::Error as AnyError;
use std::io;

use tokio_rustls::rustls::AlertDescription;
use tokio_rustls::rustls::CertificateError;
use tokio_rustls::rustls::Error;

/// The failure of TLS that caused this error, if one did.
pub fn find<'a>(error: &'a (dyn AnyError + 'static)) -> Option<&'a Error> {
    // An I/O error's source is that of the error inside it, which would be passed over.
    let inside = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
    error
        .downcast_ref()
        .or_else(|| find(inside.map(|inside| inside as &dyn AnyError).or(error.source())?))
}

pub fn describe(error: &Error) -> String {
    use AlertDescription::BadCertificate;
    use AlertDescription::CertificateExpired;
    use AlertDescription::CertificateRequired;
    use AlertDescription::DecryptError;
    use AlertDescription::UnknownCA;
    match error {
        Error::InvalidCertificate(fault) => {
            format!("its certificate is not trusted ({})", of_certificate(fault))
        }
        Error::AlertReceived(CertificateRequired) => {
            "it wants a client certificate, and none was given".to_owned()
        }
        Error::AlertReceived(CertificateExpired) => {
            "it says that the client certificate has expired; renew it".to_owned()
        }
        Error::AlertReceived(DecryptError) => {
            "it says that the client certificate does not belong to its key".to_owned()
        }
        Error::AlertReceived(BadCertificate | UnknownCA) => {
            "it refuses the client certificate, or wants one; check who signed it".to_owned()
        }
        Error::InvalidMessage(_) => {
            "it does not speak TLS; try http:// in place of https://".to_owned()
        }
        other => format!("TLS failed: {other}"),
    }
}

pub fn of_certificate(fault: &CertificateError) -> String {
    match fault {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "its signer is unknown".to_owned()
        }
        CertificateError::Other(other) if other.to_string().contains("UnsupportedCertVersion") => {
            "it is of X.509 version 1, which names no host, so it can only be accepted unchecked"
                .to_owned()
        }
        CertificateError::Other(other) if other.to_string().contains("CaUsedAsEndEntity") => {
            "it is self-signed".to_owned()
        }
        other => other.to_string(),
    }
}
