//! Which servers' certificates are accepted. It follows Go, so that what kubectl accepts works
//! here.

use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

#[derive(Debug)]
pub(crate) struct Trust {
    /// `None` accepts any server.
    trusted: Option<Trusted>,
    pinned: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    signers: RootCertStore,
    accepts_expired: bool,
}

impl Trust {
    pub(crate) fn anyone() -> Self {
        Self {
            trusted: None,
            pinned: Vec::new(),
            algorithms: super::provider().signature_verification_algorithms,
        }
    }

    /// Accepts these certificates, and those that they have signed. With `accepts_expired`, these
    /// very certificates are accepted at any date.
    pub(crate) fn only(certificates: Vec<CertificateDer<'static>>, accepts_expired: bool) -> Self {
        let mut signers = RootCertStore::empty();
        signers.add_parsable_certificates(certificates.iter().cloned());
        Self {
            trusted: Some(Trusted {
                certificates,
                signers,
                accepts_expired,
            }),
            ..Self::anyone()
        }
    }

    /// Also accepts a server that proves to hold the key of one of these, under any name and at any
    /// date. A kubelet makes its own certificate for its node's name and not for its address, and
    /// never renews it.
    pub(crate) fn with_pinned(self, pinned: Vec<CertificateDer<'static>>) -> Self {
        Self { pinned, ..self }
    }
}

/// The dates are checked before anything else, so any other fault means that they are in order.
fn is_out_of_date(error: &Error) -> bool {
    use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
    matches!(
        error,
        Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. }
        )
    )
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trusted) = &self.trusted else {
            return Ok(ServerCertVerified::assertion());
        };
        let parsed = ParsedCertificate::try_from(certificate)?;
        if self.pinned.iter().any(|pinned| pinned == certificate) {
            return Ok(ServerCertVerified::assertion());
        }
        let signed = verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &trusted.signers,
            intermediates,
            now,
            self.algorithms.all,
        );
        // A certificate that is trusted itself needs no signer.
        let is_listed = trusted
            .certificates
            .iter()
            .any(|listed| listed == certificate);
        match signed {
            Err(error) if is_listed && (trusted.accepts_expired || !is_out_of_date(&error)) => {}
            signed => signed?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    // If any server is accepted, proof that it has its key adds nothing. Skipping that proof lets
    // through an X.509 version 1 certificate, which rustls cannot parse.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trusted {
            Some(_) => verify_tls12_signature(message, certificate, signed, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trusted {
            Some(_) => verify_tls13_signature(message, certificate, signed, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
