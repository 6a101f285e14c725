//! `--web.config.file`, in the format of the Prometheus exporter toolkit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use evictcast_formats::base::input;
use evictcast_formats::base::input::FileError;
use evictcast_formats::base::yaml::{self, At, YamlFileError, or_default};
use serde::Deserialize;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, version};

use crate::tls::{certificates_in, key_in, provider};

/// The toolkit's keys that we do not support. Ignoring one could leave the port less protected.
const UNSUPPORTED: [&str; 6] = [
    "client_allowed_sans",
    "cipher_suites",
    "curve_preferences",
    "prefer_server_cipher_suites",
    "headers",
    "rate_limit",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(deserialize_with = "or_default")]
    tls_server_config: TlsKeys,
    #[serde(deserialize_with = "or_default")]
    http_server_config: HttpKeys,
    #[serde(deserialize_with = "or_default")]
    basic_auth_users: BTreeMap<String, At<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TlsKeys {
    cert: Option<String>,
    cert_file: Option<PathBuf>,
    key: Option<String>,
    key_file: Option<PathBuf>,
    client_ca: Option<String>,
    client_ca_file: Option<PathBuf>,
    client_auth_type: Option<ClientAuth>,
    min_version: Option<TlsVersion>,
    max_version: Option<TlsVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HttpKeys {
    http2: Option<At<bool>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) enum ClientAuth {
    NoClientCert,
    VerifyClientCertIfGiven,
    RequireAndVerifyClientCert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum TlsVersion {
    Tls12,
    Tls13,
}

/// The file and those that it names, as they were at one moment.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct WebConfig {
    tls: Option<Tls>,
    /// Each user's bcrypt hash.
    pub users: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Eq)]
struct Tls {
    /// The chain and the key are in PEM form.
    chain: String,
    key: String,
    client_ca: Option<ClientCa>,
    versions: std::ops::RangeInclusive<TlsVersion>,
}

#[derive(Clone, PartialEq, Eq)]
struct ClientCa {
    pem: String,
    auth: ClientAuth,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum WebConfigError {
    #[error(transparent)]
    Unreadable(#[from] FileError),
    #[error(transparent)]
    Yaml(#[from] YamlFileError),
    #[error("{}: it holds several YAML documents; join them into one", .0.display())]
    SeveralDocuments(PathBuf),
    #[error("{}: {fault}", .path.display())]
    Tls {
        path: PathBuf,
        fault: TlsConfigFault,
    },
    #[error("the new one drops TLS, client certificates or passwords, which takes a restart")]
    DropsProtection,
}

/// What is wrong under `tls_server_config`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum TlsConfigFault {
    #[error(transparent)]
    Unreadable(#[from] FileError),
    #[error(
        "a client CA has no effect without client_auth_type; set it to RequireAndVerifyClientCert"
    )]
    ClientCaUnused,
    #[error("{0:?} needs client_ca_file")]
    ClientCaMissing(ClientAuth),
    #[error("the client CA holds no certificate in PEM form")]
    ClientCaNotPem,
    #[error("the client CA: {0}")]
    ClientCaRefused(String),
    #[error("tls_server_config needs both cert_file and key_file")]
    Incomplete,
    #[error("min_version is above max_version")]
    NoVersion,
    #[error("the certificate is not in PEM form")]
    CertificateNotPem,
    #[error("the key is no private key in PEM form")]
    KeyNotPem,
    #[error("the certificate and the key do not work together: {0}")]
    Mismatch(String),
}

impl TlsConfigFault {
    pub(super) fn in_file(self, path: &Path) -> WebConfigError {
        WebConfigError::Tls {
            path: path.to_owned(),
            fault: self,
        }
    }
}

impl WebConfig {
    pub(super) fn read(path: &Path) -> Result<Self, WebConfigError> {
        let place = path.display();
        let explain = |mut fault: yaml::YamlError| {
            if let Some(key) = fault
                .unknown_key
                .take_if(|key| UNSUPPORTED.contains(&key.as_str()))
            {
                fault.message =
                    format!("evictcast does not support {key}; remove it, or put a proxy in front");
            }
            fault.in_file(&place)
        };
        let documents = yaml::documents::<Option<File>>(&input::read(path)?).map_err(explain)?;
        let mut documents = documents.into_iter().flatten();
        let file = documents.next().unwrap_or_default();
        if documents.next().is_some() {
            return Err(WebConfigError::SeveralDocuments(path.to_owned()));
        }
        if let Some(http2) = file.http_server_config.http2
            && *http2
        {
            let fault =
                http2.fault("evictcast serves only HTTP/1.1; remove http2, or set it to false");
            return Err(fault.in_file(&place).into());
        }
        let mut users = BTreeMap::new();
        for (user, hash) in file.basic_auth_users {
            if hash.parse::<bcrypt::HashParts>().is_err() {
                let fault = hash.fault(format!(
                    "the password of {user:?} is no bcrypt hash; make one with `htpasswd -nBC 10 \
                     USER`"
                ));
                return Err(fault.in_file(&place).into());
            }
            users.insert(user, hash.value);
        }
        let directory = path.parent().unwrap_or(path);
        let tls = file
            .tls_server_config
            .read(directory)
            .map_err(|fault| fault.in_file(path))?;
        Ok(Self { tls, users })
    }

    /// Whether it demands TLS, client certificates and passwords wherever `before` does.
    pub(crate) fn keeps_protection_of(&self, before: &Self) -> bool {
        let keeps_tls = self.tls.is_some() || before.tls.is_none();
        let keeps_certificates =
            self.demands_client_certificate() || !before.demands_client_certificate();
        let keeps_passwords = !self.users.is_empty() || before.users.is_empty();
        keeps_tls && keeps_certificates && keeps_passwords
    }

    pub(super) fn demands_client_certificate(&self) -> bool {
        let client_ca = self.tls.as_ref().and_then(|tls| tls.client_ca.as_ref());
        client_ca.is_some_and(|ca| ca.auth == ClientAuth::RequireAndVerifyClientCert)
    }

    pub(super) fn server(&self) -> Result<Option<Arc<ServerConfig>>, TlsConfigFault> {
        let Some(tls) = &self.tls else {
            return Ok(None);
        };
        let verifier = match &tls.client_ca {
            Some(client_ca) => client_ca.verifier()?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut protocols = Vec::new();
        if tls.versions.contains(&TlsVersion::Tls12) {
            protocols.push(&version::TLS12);
        }
        if tls.versions.contains(&TlsVersion::Tls13) {
            protocols.push(&version::TLS13);
        }
        let builder = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&protocols)
            .map_err(|_| TlsConfigFault::NoVersion)?;
        let chain = certificates_in(&tls.chain).ok_or(TlsConfigFault::CertificateNotPem)?;
        let key = key_in(&tls.key).ok_or(TlsConfigFault::KeyNotPem)?;
        let config = builder
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)
            .map_err(|error| TlsConfigFault::Mismatch(error.to_string()))?;
        Ok(Some(config.into()))
    }
}

impl ClientCa {
    fn verifier(
        &self,
    ) -> Result<Arc<dyn tokio_rustls::rustls::server::danger::ClientCertVerifier>, TlsConfigFault>
    {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            certificates_in(&self.pem).ok_or(TlsConfigFault::ClientCaNotPem)?,
        );
        let mut builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        if self.auth == ClientAuth::VerifyClientCertIfGiven {
            builder = builder.allow_unauthenticated();
        }
        builder
            .build()
            .map_err(|error| TlsConfigFault::ClientCaRefused(error.to_string()))
    }
}

impl TlsKeys {
    /// As in the toolkit, a file beats text, and a path is relative to the configuration.
    fn read(self, directory: &Path) -> Result<Option<Tls>, TlsConfigFault> {
        let pem = |file: Option<PathBuf>, text: Option<String>| match file {
            Some(file) if !file.as_os_str().is_empty() => {
                input::read_text(&directory.join(file)).map(Some)
            }
            _ => Ok(text.filter(|text| !text.is_empty())),
        };
        let chain = pem(self.cert_file, self.cert)?;
        let key = pem(self.key_file, self.key)?;
        let auth = self
            .client_auth_type
            .filter(|auth| *auth != ClientAuth::NoClientCert);
        let client_ca = match (pem(self.client_ca_file, self.client_ca)?, auth) {
            (Some(pem), Some(auth)) => Some(ClientCa { pem, auth }),
            (Some(_), None) => return Err(TlsConfigFault::ClientCaUnused),
            (None, Some(auth)) => return Err(TlsConfigFault::ClientCaMissing(auth)),
            (None, None) => None,
        };
        let has_other_keys = client_ca.is_some() || self.min_version.or(self.max_version).is_some();
        let versions = self.min_version.unwrap_or(TlsVersion::Tls12)
            ..=self.max_version.unwrap_or(TlsVersion::Tls13);
        match (chain, key) {
            (Some(chain), Some(key)) => Ok(Some(Tls {
                chain,
                key,
                client_ca,
                versions,
            })),
            (None, None) if !has_other_keys => Ok(None),
            _ => Err(TlsConfigFault::Incomplete),
        }
    }
}
