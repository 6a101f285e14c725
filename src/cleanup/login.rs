//! Chooses the cluster and the credentials, as kubectl does.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};

use hyper::header::{HeaderValue, USER_AGENT};
use kube_client::client::AuthError;
use kube_client::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube_client::{Client, Config};

use crate::base::failure::Failure;
use crate::base::input::decode;
use crate::base::text::list;

pub struct Login {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Login {
    /// A client, and its server's address without any credentials. No request is made yet.
    pub async fn connect(&self) -> Result<(Client, String), Failure> {
        let mut config = self.config().await?;
        // The client's own retries would bypass our rate limit.
        config.default_retry = false;
        let agent = concat!("evictcast/", env!("CARGO_PKG_VERSION"));
        config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));

        let url = &config.cluster_url;
        let (Some(scheme), Some(authority)) = (url.scheme(), url.authority()) else {
            let advice = "the kubeconfig's server must be a URL, such as https://10.0.0.1:6443";
            return Err(Failure::Input(advice.to_owned()));
        };
        let host = authority.as_str().rsplit('@').next().unwrap_or_default();
        let server = format!("{scheme}://{host}{}", url.path().trim_end_matches('/'));
        match Client::try_from(config) {
            Ok(client) => Ok((client, server)),
            Err(error) => {
                Err(Failure::Environment(format!("cannot log in to {server}: {}", explain(&error))))
            }
        }
    }

    /// Avoids `Config::infer`, which falls back from a broken kubeconfig to the pod's own cluster.
    /// That could delete pods in the wrong cluster.
    async fn config(&self) -> Result<Config, Failure> {
        let files = self.files();
        if !files.is_empty() {
            return self.read(&files).await;
        }
        if self.context.is_some() || env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
            return Err(Failure::Environment(
                "found no kubeconfig in $KUBECONFIG or ~/.kube/config; name one with --kubeconfig"
                    .to_owned(),
            ));
        }
        Config::incluster().map_err(|error| {
            let advice = "check that its token is mounted, or give --kubeconfig";
            Failure::Environment(format!("cannot use the pod's ServiceAccount: {error}; {advice}"))
        })
    }

    fn files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.kubeconfig {
            return vec![file.clone()];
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
        let merged = files.iter().try_fold(Kubeconfig::default(), |merged, file| {
            let next = Kubeconfig::read_from(file).and_then(|next| merged.merge(next));
            next.map_err(|error| unreadable(file, &error))
        })?;
        let contexts: Vec<_> = merged.contexts.iter().map(|named| named.name.clone()).collect();
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let why = match Config::from_custom_kubeconfig(merged, &options).await {
            Ok(config) => return Ok(config),
            Err(_) if contexts.is_empty() => "it has no contexts".to_owned(),
            Err(KubeconfigError::CurrentContextNotSet) => {
                format!("it has no current context; give --context one of {}", contexts.join(", "))
            }
            Err(KubeconfigError::LoadContext(name)) => {
                format!("it has no context {name:?}; give --context one of {}", contexts.join(", "))
            }
            Err(error) => error.to_string(),
        };
        let names = list(files.iter().map(|file| format!("{file:?}")));
        Err(Failure::Input(format!("cannot use the kubeconfig {names}: {why}")))
    }
}

fn unreadable(file: &Path, error: &KubeconfigError) -> Failure {
    let why = match error {
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        // The parser would quote the lines around the fault, and they can hold a token.
        KubeconfigError::Parse(error) => match error.location() {
            Some(place) => format!("line {} is not valid", place.line()),
            None => "it is not valid".to_owned(),
        },
        other => other.to_string(),
    };
    let advice = "check --kubeconfig and $KUBECONFIG";
    Failure::Input(format!("cannot read the kubeconfig {file:?}: {why}; {advice}"))
}

/// The cause of a client's error. A credential plugin's stdout is left out, since it holds tokens.
pub fn explain(error: &kube_client::Error) -> String {
    match error {
        kube_client::Error::Auth(AuthError::AuthExecRun { cmd, out }) => {
            let said = decode(&out.stderr);
            format!("the credential plugin {cmd} failed ({}) {said}", out.status).trim().to_owned()
        }
        kube_client::Error::Auth(AuthError::AuthExecParse(_)) => {
            "the credential plugin did not print an ExecCredential".to_owned()
        }
        kube_client::Error::Auth(AuthError::AuthExecStart(error)) => {
            format!("cannot run the kubeconfig's credential plugin: {error}")
        }
        kube_client::Error::Auth(error) => error.to_string(),
        _ => root_cause(error),
    }
}

/// The innermost error. The outer ones only repeat it.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
