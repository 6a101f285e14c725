//! Chooses the cluster and the credentials, as kubectl does.

use std::env;
use std::path::{Path, PathBuf};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::input::{self, decode};
use evictcast_formats::base::text::list;
use hyper::header::{HeaderValue, USER_AGENT};
use kube_client::config::{
    AuthInfo, Context, KubeConfigOptions, Kubeconfig, KubeconfigError, NamedCluster, NamedContext,
};
use kube_client::{Client, Config};

use super::connection;
use crate::http::url::{DefaultPorts, Url};

/// A kubeconfig takes about 6 KiB for each cluster.
const SIZE_LIMIT: u64 = 16 << 20;

/// kubectl's flags. Each replaces what the kubeconfig says.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Login {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub server: Option<String>,
    pub token: Option<String>,
    pub impersonate: Option<String>,
    pub impersonate_groups: Vec<String>,
    pub certificate_authority: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    pub tls_server_name: Option<String>,
    pub is_insecure: bool,
    /// Heeds neither `$KUBECONFIG` nor `~/.kube/config`, which on a node may be an
    /// administrator's.
    pub ignores_defaults: bool,
}

impl Login {
    /// A client, and its server's address without any credentials. No request is made yet.
    pub async fn connect(&self) -> Result<(Client, String), Failure> {
        let mut config = self.config().await?;

        let agent = concat!("evictcast/", env!("CARGO_PKG_VERSION"));
        config
            .headers
            .push((USER_AGENT, HeaderValue::from_static(agent)));

        let url = &config.cluster_url;
        let (Some(scheme), Some(authority)) = (url.scheme(), url.authority()) else {
            let advice = "the kubeconfig's server must be a URL, such as https://10.0.0.1:6443";
            return Err(Failure::Input(advice.to_owned()));
        };
        let host = authority.as_str().rsplit('@').next().unwrap_or_default();
        let server = format!("{scheme}://{host}{}", url.path().trim_end_matches('/'));
        let ports = DefaultPorts {
            http: 80,
            https: 443,
        };
        if Url::parse(&server, ports).is_none_or(|url| url.is_exposed()) {
            if self.token.is_some() {
                return Err(Failure::input(
                    "the token would cross the network unencrypted; use an https URL",
                ));
            }
            // kubectl too sends no credentials without TLS, as to a `kubectl proxy`.
            config.auth_info = AuthInfo {
                impersonate: config.auth_info.impersonate.take(),
                impersonate_groups: config.auth_info.impersonate_groups.take(),
                ..AuthInfo::default()
            };
        }
        match connection::client(config) {
            Ok(client) => Ok((client, server)),
            Err(why) => Err(Failure::Environment(format!(
                "cannot log in to {server}: {why}"
            ))),
        }
    }

    /// Avoids `Config::infer`, which falls back from a broken kubeconfig to the pod's own cluster.
    /// That could delete pods in the wrong cluster.
    async fn config(&self) -> Result<Config, Failure> {
        let files = self.files();
        if !files.is_empty() || self.server.is_some() {
            return self.read(&files).await;
        }
        if self.ignores_defaults && env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
            return Err(Failure::Input(
                "outside a pod there is no ServiceAccount to log in with; give --kubeconfig"
                    .to_owned(),
            ));
        }
        if self.context.is_some() || env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
            return Err(Failure::Environment(
                "found no kubeconfig in $KUBECONFIG or ~/.kube/config; name one with --kubeconfig"
                    .to_owned(),
            ));
        }
        let mut config = Config::incluster().map_err(|error| {
            let advice = "check that its token is mounted, or give --kubeconfig";
            Failure::Environment(format!(
                "cannot use the pod's ServiceAccount: {error}; {advice}"
            ))
        })?;
        self.apply_to_user(&mut config.auth_info);
        Ok(config)
    }

    /// Whether there is anything to log in with.
    pub fn is_possible(&self) -> bool {
        *self != Self::default()
            || !self.files().is_empty()
            || env::var_os("KUBERNETES_SERVICE_HOST").is_some()
    }

    fn files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.kubeconfig {
            return vec![file.clone()];
        }
        if self.ignores_defaults {
            return Vec::new();
        }
        let Some(list) = env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
            let default = env::home_dir().map(|home| home.join(".kube/config"));
            return default.into_iter().filter(|file| file.exists()).collect();
        };
        // The list may name files that are missing, as long as one is there.
        let (present, missing): (Vec<_>, _) =
            env::split_paths(&list).partition(|file| file.exists());
        if present.is_empty() { missing } else { present }
    }

    async fn read(&self, files: &[PathBuf]) -> Result<Config, Failure> {
        let mut merged = files
            .iter()
            .try_fold(Kubeconfig::default(), |merged, file| {
                merged
                    .merge(read_file(file)?)
                    .map_err(|error| unreadable(file, describe(&error)))
            })?;
        let contexts: Vec<_> = merged
            .contexts
            .iter()
            .map(|named| named.name.clone())
            .collect();
        self.apply(&mut merged);
        let options = KubeConfigOptions {
            context: self.context.clone(),
            cluster: self.cluster.clone(),
            user: self.user.clone(),
        };
        let why = match Config::from_custom_kubeconfig(merged, &options).await {
            Ok(mut config) => {
                self.apply_to_user(&mut config.auth_info);
                return Ok(config);
            }
            Err(_) if contexts.is_empty() && self.server.is_none() => {
                "it has no contexts".to_owned()
            }
            Err(KubeconfigError::CurrentContextNotSet) => {
                format!(
                    "it has no current context; give --context one of {}",
                    contexts.join(", ")
                )
            }
            Err(KubeconfigError::LoadContext(name)) => {
                format!(
                    "it has no context {name:?}; give --context one of {}",
                    contexts.join(", ")
                )
            }
            Err(error) => error.to_string(),
        };
        let names = list(files.iter().map(|file| format!("{file:?}")));
        Err(Failure::Input(format!(
            "cannot use the kubeconfig {names}: {why}"
        )))
    }

    /// Lays the flags over each cluster. As in kubectl, `--server` needs no kubeconfig.
    fn apply(&self, config: &mut Kubeconfig) {
        if self.server.is_some() && self.context.is_none() && config.current_context.is_none() {
            let name = "--server".to_owned();
            let context = Some(Context {
                cluster: name.clone(),
                ..Context::default()
            });
            config.clusters.push(NamedCluster {
                name: name.clone(),
                cluster: Some(Default::default()),
                ..Default::default()
            });
            config.contexts.push(NamedContext {
                name: name.clone(),
                context,
                ..Default::default()
            });
            config.current_context = Some(name);
        }
        for cluster in config
            .clusters
            .iter_mut()
            .filter_map(|named| named.cluster.as_mut())
        {
            cluster.server = self.server.clone().or(cluster.server.take());
            cluster.tls_server_name = self
                .tls_server_name
                .clone()
                .or(cluster.tls_server_name.take());
            if self.is_insecure || self.certificate_authority.is_some() {
                cluster.insecure_skip_tls_verify = Some(self.is_insecure);
                cluster
                    .certificate_authority
                    .clone_from(&self.certificate_authority);
                cluster.certificate_authority_data = None;
            }
        }
    }

    fn apply_to_user(&self, user: &mut AuthInfo) {
        if let Some(token) = &self.token {
            user.token = Some(token.as_str().into());
            user.token_file = None;
            user.exec = None;
            user.auth_provider = None;
        }
        if self.client_certificate.is_some() {
            user.client_certificate = self.client_certificate.clone();
            user.client_certificate_data = None;
        }
        if self.client_key.is_some() {
            user.client_key = self.client_key.clone();
            user.client_key_data = None;
        }
        if self.impersonate.is_some() {
            user.impersonate.clone_from(&self.impersonate);
            user.impersonate_groups = Some(self.impersonate_groups.clone());
        }
    }
}

fn read_file(file: &Path) -> Result<Kubeconfig, Failure> {
    let bytes =
        input::read_up_to(file, SIZE_LIMIT).map_err(|error| unreadable(file, error.cause))?;
    // kube-client resolves relative paths only in a file that it reads itself. A pipe cannot be
    // read a second time, and nothing is relative to it.
    let read = if file.is_file() {
        Kubeconfig::read_from(file)
    } else {
        Kubeconfig::from_yaml(&decode(&bytes))
    };
    let mut config = read.map_err(|error| unreadable(file, describe(&error)))?;
    // To kubectl an empty value is an unset one, which a later file may set.
    let clusters = config
        .clusters
        .iter_mut()
        .filter_map(|named| named.cluster.as_mut())
        .flat_map(|cluster| {
            [
                &mut cluster.certificate_authority,
                &mut cluster.certificate_authority_data,
                &mut cluster.tls_server_name,
                &mut cluster.proxy_url,
            ]
        });
    for value in clusters.chain([
        &mut config.current_context,
        &mut config.kind,
        &mut config.api_version,
    ]) {
        value.take_if(|text| text.is_empty());
    }
    Ok(config)
}

fn describe(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        // The parser would quote the lines around the fault, and they can hold a token.
        KubeconfigError::Parse(error) => match error.location() {
            Some(place) => format!("line {} is not valid", place.line()),
            None => "it is not valid".to_owned(),
        },
        other => other.to_string(),
    }
}

fn unreadable(file: &Path, why: impl std::fmt::Display) -> Failure {
    let advice = "check --kubeconfig and $KUBECONFIG";
    Failure::Input(format!(
        "cannot read the kubeconfig {file:?}: {why}; {advice}"
    ))
}
