//! Certificates for scripted servers and their clients.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedKey, IsCa, KeyPair, PKCS_ECDSA_P256_SHA256,
    PublicKeyData, SigningKey, date_time_ymd,
};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::sign::{self, SingleCertAndKey};
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

/// `openssl req -x509` marks its certificates as authorities.
pub fn self_signed(name: &str, is_authority: bool, last_year: i32) -> CertifiedKey<KeyPair> {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    let signing_key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap();
    params.not_after = date_time_ymd(last_year, 1, 1);
    if is_authority {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    }
    CertifiedKey {
        cert: params.self_signed(&signing_key).unwrap(),
        signing_key,
    }
}

/// With a `client`, nobody else may connect.
pub fn server_config(
    server: &CertifiedKey<KeyPair>,
    client: Option<&CertifiedKey<KeyPair>>,
) -> ServerConfig {
    let verifier = client.map_or_else(WebPkiClientVerifier::no_client_auth, |client| {
        let mut roots = RootCertStore::empty();
        roots.add(client.cert.der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider())
            .build()
            .unwrap()
    });
    serving(server.cert.der(), &server.signing_key, verifier)
}

pub fn serving(
    certificate: &[u8],
    key: &KeyPair,
    verifier: Arc<dyn ClientCertVerifier>,
) -> ServerConfig {
    let key = provider()
        .key_provider
        .load_private_key(PrivateKeyDer::try_from(key.serialize_der()).unwrap())
        .unwrap();
    let identity = SingleCertAndKey::from(sign::CertifiedKey::new(
        vec![certificate.to_vec().into()],
        key,
    ));
    let builder = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap();
    builder
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(identity))
}

#[expect(deprecated, reason = "the product uses ring too")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// A self-signed certificate of X.509 version 1 for an administrator. rcgen makes only version 3.
pub fn version_1(key: &KeyPair) -> Vec<u8> {
    let der = |tag: u8, body: &[u8]| {
        let head = match u16::try_from(body.len()).unwrap().to_be_bytes() {
            [0, short @ ..128] => vec![tag, short],
            [0, long] => vec![tag, 0x81, long],
            [high, low] => vec![tag, 0x82, high, low],
        };
        [&head, body].concat()
    };
    let sequence = |parts: &[&[u8]]| der(0x30, &parts.concat());
    let attribute =
        |id: u8, text: &[u8]| der(0x31, &sequence(&[&der(6, &[0x55, 4, id]), &der(12, text)]));
    let name = sequence(&[&attribute(10, b"system:masters"), &attribute(3, b"admin")]);
    let ecdsa_sha256 = sequence(&[&der(6, &[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2])]);
    let dates = sequence(&[&der(0x17, b"200101000000Z"), &der(0x18, b"29990101000000Z")]);
    let body = sequence(&[
        &der(2, &[1]),
        &ecdsa_sha256,
        &name,
        &dates,
        &name,
        &key.subject_public_key_info(),
    ]);
    sequence(&[
        &body,
        &ecdsa_sha256,
        &der(3, &[vec![0], key.sign(&body).unwrap()].concat()),
    ])
}

pub fn pem(certificate: &[u8]) -> String {
    format!(
        "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
        BASE64_STANDARD.encode(certificate)
    )
}
