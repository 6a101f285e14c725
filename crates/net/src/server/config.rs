//! `--web.config.file`, in the format of the Prometheus exporter toolkit.

use std::collections::BTreeMap;
use std::path::Path;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use tokio_rustls::rustls::RootCertStore;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::version;

use crate::provider;
use crate::tls::certificates_in;
use crate::tls::key_in;
use evictcast_formats::base::input;
use evictcast_formats::base::yaml::At;
use evictcast_formats::base::yaml::or_default;
use evictcast_formats::base::yaml::{self};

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
enum ClientAuth {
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
pub struct WebConfig {
    tls: Option<Tls>,
    /// Each user's bcrypt hash.
    pub users: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Eq)]
struct Tls {
    /// These three are in PEM form.
    chain: String,
    key: String,
    client_ca: Option<(String, ClientAuth)>,
    versions: [TlsVersion; 2],
}

impl WebConfig {
    pub fn read(path: &Path) -> Result<Self, String> {
        let place = path.display();
        let explain = |mut fault: yaml::YamlError| {
            if let Some(key) = fault.unknown_key.take_if(|key| UNSUPPORTED.contains(&key.as_str()))
            {
                fault.message =
                    format!("evictcast does not support {key}; remove it, or put a proxy in front");
            }
            fault.in_file(&place)
        };
        let documents = yaml::documents::<Option<File>>(&input::read(path)?).map_err(explain)?;
        let mut documents = documents.into_iter().flatten();
        let (file, None) = (documents.next().unwrap_or_default(), documents.next()) else {
            return Err(format!("{place}: it holds several YAML documents; join them into one"));
        };
        if let Some(http2) = file.http_server_config.http2.filter(|http2| **http2) {
            return Err(http2
                .fault("evictcast serves only HTTP/1.1; remove http2, or set it to false")
                .in_file(&place));
        }
        let is_bcrypt = |hash: &str| hash.parse::<bcrypt::HashParts>().is_ok();
        if let Some((user, hash)) = file.basic_auth_users.iter().find(|(_, hash)| !is_bcrypt(hash))
        {
            let said = format!(
                "the password of {user:?} is no bcrypt hash; make one with `htpasswd -nBC 10 USER`"
            );
            return Err(hash.fault(said).in_file(&place));
        }
        Ok(Self {
            tls: file
                .tls_server_config
                .read(path.parent().unwrap_or(path))
                .map_err(|why| format!("{place}: {why}"))?,
            users: file
                .basic_auth_users
                .into_iter()
                .map(|(user, hash)| (user, hash.value))
                .collect(),
        })
    }

    /// Which of TLS, client certificates and passwords it demands.
    pub fn guards(&self) -> [bool; 3] {
        let client_auth =
            self.tls.as_ref().and_then(|tls| tls.client_ca.as_ref()).map(|(_, auth)| *auth);
        [
            self.tls.is_some(),
            client_auth == Some(ClientAuth::RequireAndVerifyClientCert),
            !self.users.is_empty(),
        ]
    }

    pub fn server(&self) -> Result<Option<Arc<ServerConfig>>, String> {
        let Some(Tls { chain, key, client_ca, versions: [least, most] }) = &self.tls else {
            return Ok(None);
        };
        let verifier = client_ca.as_ref().map_or(
            Ok(WebPkiClientVerifier::no_client_auth()),
            |(ca, auth)| {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(
                    certificates_in(ca).ok_or("the client CA holds no certificate in PEM form")?,
                );
                let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
                let builder = if *auth == ClientAuth::VerifyClientCertIfGiven {
                    builder.allow_unauthenticated()
                } else {
                    builder
                };
                builder.build().map_err(|error| format!("the client CA: {error}"))
            },
        )?;
        let versions = [(TlsVersion::Tls12, &version::TLS12), (TlsVersion::Tls13, &version::TLS13)];
        let versions =
            versions.into_iter().filter(|(version, _)| (least..=most).contains(&version));
        let versions: Vec<_> = versions.map(|(_, protocol)| protocol).collect();
        let config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&versions)
            .map_err(|_| "min_version is above max_version")?
            .with_client_cert_verifier(verifier)
            .with_single_cert(
                certificates_in(chain).ok_or("the certificate is not in PEM form")?,
                key_in(key).ok_or("the key is no private key in PEM form")?,
            );
        let mismatch = |error| format!("the certificate and the key do not work together: {error}");
        Ok(Some(config.map_err(mismatch)?.into()))
    }
}

impl TlsKeys {
    /// As in the toolkit, a file beats text, and a path is relative to the configuration.
    fn read(self, directory: &Path) -> Result<Option<Tls>, String> {
        let text = |file: Option<PathBuf>, text: Option<String>| match file
            .filter(|file| !file.as_os_str().is_empty())
        {
            Some(file) => input::read_text(&directory.join(file)).map(Some),
            None => Ok(text.filter(|text| !text.is_empty())),
        };
        let (chain, key) = (text(self.cert_file, self.cert)?, text(self.key_file, self.key)?);
        let auth = self.client_auth_type.filter(|auth| *auth != ClientAuth::NoClientCert);
        let client_ca = match (text(self.client_ca_file, self.client_ca)?, auth) {
            (Some(_), None) => return Err("a client CA has no effect without client_auth_type; set it to RequireAndVerifyClientCert".to_owned()),
            (None, Some(auth)) => return Err(format!("{auth:?} needs client_ca_file")),
            (ca, auth) => ca.zip(auth),
        };
        let versions = [
            self.min_version.unwrap_or(TlsVersion::Tls12),
            self.max_version.unwrap_or(TlsVersion::Tls13),
        ];
        match (chain, key) {
            (Some(chain), Some(key)) => Ok(Some(Tls { chain, key, client_ca, versions })),
            (None, None)
                if client_ca.is_none() && self.min_version.or(self.max_version).is_none() =>
            {
                Ok(None)
            }
            _ => Err("tls_server_config needs both cert_file and key_file".to_owned()),
        }
    }
}
