//! A relay before a server. It keeps each request, so that a test can count them and a benchmark
//! can time them alone.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::server::{Reply, StandIn};

pub struct Tap {
    pub address: String,
    server: String,
    requests: Arc<Mutex<Vec<Vec<u8>>>>,
}

pub struct Fetched {
    pub seconds: f64,
    pub bytes: u64,
}

/// Sends a request as it is, and copies the answer without looking at it.
fn fetch(server: &str, request: &[u8], to: &mut impl Write) -> u64 {
    let mut stream = TcpStream::connect(server).unwrap();
    stream.write_all(request).unwrap();
    io::copy(&mut stream, to).unwrap()
}

/// The server's whole answer to a GET, for a stand-in to pass on.
pub fn passed_on(server: &str, path: &str) -> Reply {
    let mut answer = Vec::new();
    let request = format!("GET {path} HTTP/1.1\r\nhost: {server}\r\nconnection: close\r\n\r\n");
    fetch(server, request.as_bytes(), &mut answer);
    Reply::Raw(answer)
}

impl Tap {
    /// `server` is a host and a port.
    pub fn start(server: &str) -> Self {
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let kept = Arc::clone(&requests);
        let target = server.to_owned();
        let relay = StandIn::start(move |request| {
            let head = request.head.replace('\n', "\r\n");
            let request = format!("{head}\r\nconnection: close\r\n\r\n{}", request.body);
            let mut answer = Vec::new();
            fetch(&target, request.as_bytes(), &mut answer);
            kept.lock().unwrap().push(request.into_bytes());
            Reply::Raw(answer)
        });
        Self {
            address: relay.address.to_string(),
            server: server.to_owned(),
            requests,
        }
    }

    pub fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// Sends every request so far to the server again.
    pub fn fetch_again(&self, threads: usize) -> Fetched {
        let requests = self.requests.lock().unwrap();
        let began = Instant::now();
        let queue = Mutex::new(requests.iter());
        let work = || {
            std::iter::from_fn(|| queue.lock().unwrap().next())
                .map(|request| fetch(&self.server, request, &mut io::sink()))
                .sum::<u64>()
        };
        let bytes = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            workers.into_iter().map(|it| it.join().unwrap()).sum()
        });
        Fetched {
            seconds: began.elapsed().as_secs_f64(),
            bytes,
        }
    }
}
