//! A real kube-apiserver and etcd on loopback, with no controllers and no nodes, and pods for them.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use hyper::Request;
use kube_client::config::Kubeconfig;
use serde_json::{Value, json};

use crate::run::{Outcome, binary, eventually, program, status_kib};
use crate::tree::Tree;

/// A command with no environment but this kubeconfig, so that it can reach no other server.
pub fn isolated(program: impl AsRef<Path>, kubeconfig: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    let home = kubeconfig.parent().unwrap();
    command
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .env("HOME", home)
        .current_dir(home);
    command.stdin(Stdio::null());
    command
}

pub fn cleanup(kubeconfig: &Path, args: &[&str]) -> Command {
    let mut command = isolated(binary(), kubeconfig);
    command.arg("cleanup").args(args);
    command
}

pub fn kubeconfig(cluster: Value, user: Value) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    });
    format!("{config:#}")
}

/// Runs a command that must succeed, and gives the most memory that it had, in KiB.
pub fn peak_memory(command: &mut Command) -> u64 {
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut peak = None;
    while child.try_wait().unwrap().is_none() {
        peak = status_kib(child.id(), "VmHWM").or(peak);
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success(), "{command:?}");
    peak.unwrap()
}

pub const LOW_ON_MEMORY: &str =
    "The node was low on resource: memory. Threshold quantity: 100Mi, available: 90Mi. ";

/// An evicted pod of the Deployment `web`, with about as much in it as a real one.
pub fn evicted(namespace: &str, name: &str) -> Value {
    let env = (0..12).map(|n| json!({"name": format!("KEY_{n}"), "value": format!("secret-{n}")}));
    json!({
        "metadata": {
            "namespace": namespace,
            "name": name,
            "labels": {"app": "web", "pod-template-hash": "7d9f"},
            "ownerReferences": [owner("apps/v1", "ReplicaSet", "web-7d9f", "web-uid")],
        },
        "spec": {
            "nodeName": "node-1",
            "containers": [{
                "name": "web",
                "image": "web:1",
                "env": env.collect::<Value>(),
                "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
            }],
        },
        "status": {"phase": "Failed", "reason": "Evicted", "message": LOW_ON_MEMORY},
    })
}

pub fn owner(api_version: &str, kind: &str, name: &str, uid: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true})
}

/// The object with one field set, which is named as in `metadata.name`.
pub fn with(mut object: Value, field: &str, value: impl Into<Value>) -> Value {
    *field
        .split('.')
        .fold(&mut object, |parent, key| &mut parent[key]) = value.into();
    object
}

pub fn running(namespace: &str, name: &str) -> Value {
    with(
        evicted(namespace, name),
        "status",
        json!({"phase": "Running"}),
    )
}

/// A pod that failed by itself, so that only its container has a reason.
pub fn crashed(namespace: &str, name: &str, reason: &str) -> Value {
    let state = json!({"terminated": {"exitCode": 137, "reason": reason}});
    let status = json!({"phase": "Failed", "containerStatuses": [{"name": "web", "state": state}]});
    with(evicted(namespace, name), "status", status)
}

/// A pod that was evicted, and whose container exited with 0.
pub fn evicted_politely(namespace: &str, name: &str) -> Value {
    let condition = json!({
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "TerminationByKubelet",
        "message": LOW_ON_MEMORY,
    });
    with(
        evicted(namespace, name),
        "status",
        json!({"phase": "Succeeded", "conditions": [condition]}),
    )
}

/// A process that is killed when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Cluster {
    _servers: [Process; 2],
    pub url: String,
    kubectl: PathBuf,
    pub home: Tree,
}

impl Cluster {
    /// `None` if a program is missing. `deploy/cleanup.yaml` is applied, warnings being errors.
    pub fn start(flags: &[&str]) -> Option<Self> {
        let etcd = program("etcd");
        let api_server = program("kube-apiserver");
        let kubectl = program("kubectl");
        let etcd = etcd?;
        let api_server = api_server?;
        let kubectl = kubectl?;
        let [client, peer, secure] = [(); 3]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|listener| listener.local_addr().unwrap().port());
        let [client, peer] = [client, peer].map(|port| format!("http://127.0.0.1:{port}"));
        let key = rcgen::KeyPair::generate().unwrap();
        let token: String = key
            .public_key_raw()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let home = Tree::new()
            .file("/sa.key", key.serialize_pem())
            .file("/sa.pub", key.public_key_pem())
            .file("/tokens.csv", format!("{token},admin,1,system:masters\n"));

        let spawn = |program: &Path, name: &str, flags: String| {
            let log = File::create(home.at(format!("/{name}.log"))).unwrap();
            let mut command = isolated(program, &home.at("/none"));
            command
                .args(flags.split_whitespace())
                .stdout(Stdio::null())
                .stderr(log);
            Process(command.spawn().unwrap())
        };
        let etcd_flags = format!(
            "--data-dir=etcd --listen-client-urls={client} --advertise-client-urls={client} \
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} \
             --initial-cluster=default={peer}"
        );
        let api_flags = format!(
            "--etcd-servers={client} --secure-port={secure} --cert-dir=certs \
             --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --endpoint-reconciler-type=none --token-auth-file=tokens.csv \
             --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24 \
             --service-account-issuer=test --service-account-key-file=sa.pub \
             --service-account-signing-key-file=sa.key {}",
            flags.join(" ")
        );
        let servers = [
            spawn(&api_server, "api", api_flags),
            spawn(&etcd, "etcd", etcd_flags),
        ];

        let url = format!("https://127.0.0.1:{secure}");
        let mut cluster = Self {
            _servers: servers,
            url,
            kubectl,
            home,
        };
        cluster.write_kubeconfig(&cluster.admin(), &token);
        eventually("the API server", || {
            let log = fs::read_to_string(cluster.home.at("/api.log")).unwrap();
            let exits = cluster
                ._servers
                .iter_mut()
                .filter_map(|server| server.0.try_wait().unwrap());
            assert_eq!(exits.count(), 0, "a server has stopped:\n{log}");
            std::thread::sleep(Duration::from_millis(300));
            (cluster.kubectl(&cluster.admin(), "get --raw /readyz").code == 0).then_some(())
        });

        let manifest = include_str!("../../../deploy/cleanup.yaml");
        fs::write(cluster.home.at("/cleanup.yaml"), manifest).unwrap();
        cluster.must("apply --warnings-as-errors --validate=strict -f cleanup.yaml");
        let token = cluster.must("create token evictcast-cleanup -n evictcast-cleanup");
        cluster.write_kubeconfig(&cluster.service_account(), token.trim());
        Some(cluster)
    }

    fn write_kubeconfig(&self, path: &Path, token: &str) {
        let cluster = json!({"server": self.url, "certificate-authority": "certs/apiserver.crt"});
        fs::write(path, kubeconfig(cluster, json!({"token": token}))).unwrap();
    }

    pub fn admin(&self) -> PathBuf {
        self.home.at("/admin.kubeconfig")
    }

    /// The kubeconfig of the shipped ServiceAccount.
    pub fn service_account(&self) -> PathBuf {
        self.home.at("/service-account.kubeconfig")
    }

    pub fn kubectl(&self, kubeconfig: &Path, words: &str) -> Outcome {
        Outcome::of(isolated(&self.kubectl, kubeconfig).args(words.split(' ')))
    }

    /// The output of a kubectl command that must succeed for the administrator.
    pub fn must(&self, words: &str) -> String {
        let outcome = self.kubectl(&self.admin(), words);
        assert_eq!(outcome.code, 0, "{words}: {outcome:?}");
        outcome.stdout
    }

    pub fn add_namespace(&self, name: &str) {
        self.must(&format!("create namespace {name}"));
        self.must(&format!("create serviceaccount default -n {name}"));
    }

    /// A kubeconfig whose user has the shipped reader's role, and no other.
    pub fn reader(&self) -> PathBuf {
        fs::write(
            self.home.at("/reader.yaml"),
            include_str!("../../../deploy/reader-role.yaml"),
        )
        .unwrap();
        self.must("apply --warnings-as-errors --validate=strict -f reader.yaml");
        self.must("create serviceaccount reader");
        self.must(
            "create clusterrolebinding reader --clusterrole=evictcast-reader \
             --serviceaccount=default:reader",
        );
        self.login_as("default", "reader")
    }

    /// The kubeconfig of a ServiceAccount that exists.
    pub fn login_as(&self, namespace: &str, account: &str) -> PathBuf {
        let path = self.home.at(format!("/{account}.kubeconfig"));
        let token = self.must(&format!("create token {account} -n {namespace}"));
        self.write_kubeconfig(&path, token.trim());
        path
    }

    pub fn add_pods(&self, pods: impl IntoIterator<Item = Value>) {
        self.add("pods", pods);
    }

    /// Creates the objects, and then sets their status as a kubelet would.
    pub fn add(&self, resource: &str, objects: impl IntoIterator<Item = Value>) {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        runtime.block_on(async {
            let client =
                kube_client::Client::try_from(Kubeconfig::read_from(self.admin()).unwrap())
                    .unwrap();
            let send = async |request: hyper::http::request::Builder, kind, body: &Value| {
                let request = request
                    .header("Content-Type", kind)
                    .body(body.to_string().into_bytes());
                client.request_text(request.unwrap()).await.unwrap();
            };
            let add = async |object: Value| {
                let namespace = object["metadata"]["namespace"].as_str();
                let name = object["metadata"]["name"].as_str();
                let within = namespace
                    .map(|namespace| format!("namespaces/{namespace}/"))
                    .unwrap_or_default();
                let all = format!("/api/v1/{within}{resource}");
                send(Request::post(&all), "application/json", &object).await;
                let patch = Request::patch(format!("{all}/{}/status", name.unwrap()));
                send(
                    patch,
                    "application/merge-patch+json",
                    &json!({"status": object["status"]}),
                )
                .await;
            };
            stream::iter(objects).for_each_concurrent(16, add).await;
        });
    }

    /// Every pod that the field selector matches, whole.
    pub fn pods(&self, fields: &str) -> Vec<Value> {
        let list = self.must(&format!("get --raw /api/v1/pods?fieldSelector={fields}"));
        serde_json::from_str::<Value>(&list).unwrap()["items"]
            .as_array()
            .unwrap()
            .clone()
    }
}
