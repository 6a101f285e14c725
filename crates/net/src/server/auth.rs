//! TLS and passwords. A change to their files takes effect without a restart.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use evictcast_formats::base::failure::Failure;
use hyper::StatusCode;
use hyper::header::HeaderValue;
use ring::digest::{SHA256, digest};
use tokio::sync::{oneshot, watch};
use tokio_rustls::rustls::ServerConfig;

use super::config::WebConfig;
use crate::server::config::WebConfigError;

/// Shorter than a usual scrape interval, and long enough that requests cannot keep the disk busy.
const RELOAD_PERIOD: Duration = Duration::from_secs(5);
/// bcrypt is slow on purpose. One thread runs it, and this many logins may wait for that.
const WAITING_LOGINS: usize = 8;
const REMEMBERED_LOGINS: usize = 64;

/// A password that waits for the thread that runs bcrypt.
struct LoginCheck {
    password: Vec<u8>,
    hash: String,
    result: oneshot::Sender<bool>,
}

#[derive(Default)]
struct AuthState {
    settings: WebConfig,
    tls: Option<Arc<ServerConfig>>,
    /// Digests of accepted logins. They skip bcrypt, so wrong guesses cannot delay a known
    /// scraper.
    passed: Mutex<BTreeSet<Vec<u8>>>,
}

impl AuthState {
    fn new(settings: WebConfig, path: &Path) -> Result<Arc<Self>, WebConfigError> {
        let tls = settings.server().map_err(|fault| fault.in_file(path))?;
        Ok(Arc::new(Self {
            tls,
            settings,
            passed: Mutex::default(),
        }))
    }
}

#[derive(Clone)]
pub struct Auth {
    rules: watch::Receiver<Arc<AuthState>>,
    checks: SyncSender<LoginCheck>,
}

impl Auth {
    /// No TLS and no passwords.
    pub fn open() -> Self {
        Self {
            rules: watch::channel(Arc::default()).1,
            checks: mpsc::sync_channel(0).0,
        }
    }

    /// A thread rereads the files, so that no request has to. `tell` gets each change or failure.
    pub fn of_file(
        path: PathBuf,
        tell: impl Fn(Result<&str, &str>) + Send + 'static,
    ) -> Result<Self, Failure> {
        let first = WebConfig::read(&path).and_then(|settings| AuthState::new(settings, &path));
        let (publisher, rules) = watch::channel(first.map_err(Failure::input)?);
        let reload = move || {
            let mut fault = None;
            while !publisher.is_closed() {
                std::thread::sleep(RELOAD_PERIOD);
                let before = Arc::clone(&publisher.borrow());
                match reread(&path, &before) {
                    Ok(rules) => {
                        fault = None;
                        if let Some(rules) = rules {
                            publisher.send_replace(rules);
                            tell(Ok("The web configuration has changed, and is in force"));
                        }
                    }
                    Err(why) if fault.as_ref() == Some(&why) => {}
                    Err(why) => tell(Err(&format!(
                        "The last web configuration stays in force: {}",
                        fault.insert(why)
                    ))),
                }
            }
        };
        let (checks, waiting) = mpsc::sync_channel::<LoginCheck>(WAITING_LOGINS);
        let check = move || {
            for check in waiting {
                if !check.result.is_closed() {
                    let is_right = bcrypt::verify(check.password, &check.hash).unwrap_or(false);
                    let _ = check.result.send(is_right);
                }
            }
        };
        let thread = |name: &str| std::thread::Builder::new().name(name.to_owned());
        let started = thread("web-config")
            .spawn(reload)
            .and_then(|_| thread("passwords").spawn(check));
        started.map_err(Failure::no_thread)?;
        Ok(Self { rules, checks })
    }

    pub fn tls(&self) -> Option<Arc<ServerConfig>> {
        self.rules.borrow().tls.clone()
    }

    /// Whether only those who have a password or a client certificate get an answer.
    pub(super) fn demands_login(&self) -> bool {
        let settings = &self.rules.borrow().settings;
        !settings.users.is_empty() || settings.demands_client_certificate()
    }

    /// The error is the status to answer with.
    pub async fn admit(&self, authorization: Option<&HeaderValue>) -> Result<(), StatusCode> {
        let rules = Arc::clone(&self.rules.borrow());
        let Some(any_hash) = rules.settings.users.values().next() else {
            return Ok(());
        };
        let login = authorization.and_then(|header| {
            let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
            let decoded = BASE64_STANDARD.decode(encoded.trim()).ok();
            if scheme.eq_ignore_ascii_case("basic") {
                decoded
            } else {
                None
            }
        });
        let login = login.ok_or(StatusCode::UNAUTHORIZED)?;
        let fingerprint = digest(&SHA256, &login).as_ref().to_vec();
        let passed = || rules.passed.lock().unwrap_or_else(PoisonError::into_inner);
        if passed().contains(&fingerprint) {
            return Ok(());
        }

        let colon = login
            .iter()
            .position(|byte| *byte == b':')
            .ok_or(StatusCode::UNAUTHORIZED)?;
        let hash = str::from_utf8(&login[..colon])
            .ok()
            .and_then(|user| rules.settings.users.get(user));
        // An unknown user takes as long as a known one, so that names cannot be probed.
        let (sender, result) = oneshot::channel();
        let check = LoginCheck {
            password: login[colon + 1..].to_vec(),
            hash: hash.unwrap_or(any_hash).clone(),
            result: sender,
        };
        self.checks
            .try_send(check)
            .map_err(|_| StatusCode::TOO_MANY_REQUESTS)?;
        if !(result.await == Ok(true) && hash.is_some()) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        let mut passed = passed();
        if passed.len() < REMEMBERED_LOGINS {
            passed.insert(fingerprint);
        }
        Ok(())
    }
}

/// The new rules, if they differ. A half-written file must not remove the port's protection.
fn reread(path: &Path, before: &AuthState) -> Result<Option<Arc<AuthState>>, WebConfigError> {
    let settings = WebConfig::read(path)?;
    if !settings.keeps_protection_of(&before.settings) {
        return Err(WebConfigError::DropsProtection);
    }
    if settings == before.settings {
        return Ok(None);
    }
    AuthState::new(settings, path).map(Some)
}
