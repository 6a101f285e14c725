//! The one stand-in HTTP server. A test's script answers each request, or misbehaves.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::Receiver;
use std::time::Instant;

use serde_json::Value;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::Role;
use tungstenite::{Message, WebSocket};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path with its query, as it was sent.
    pub target: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    /// Their names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// The request line and the headers as they were sent, each on a line.
    pub head: String,
    pub at: Instant,
}

impl Request {
    pub fn is_delete(&self) -> bool {
        self.method == "DELETE"
    }

    /// It is null unless the body is JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// `None` once the client has gone.
    fn read(stream: &mut impl BufRead) -> Option<Self> {
        let lines = stream.by_ref().lines().map_while(Result::ok);
        let lines: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let mut words = lines.first()?.split(' ');
        let method = words.next()?.to_owned();
        let target = words.next()?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));

        let mut headers = BTreeMap::new();
        for (name, value) in lines.iter().filter_map(|line| line.split_once(": ")) {
            headers.insert(name.to_lowercase(), value.to_owned());
        }
        let length = headers
            .get("content-length")
            .map_or(0, |length| length.parse().unwrap());
        Some(Self {
            method,
            target: target.to_owned(),
            path: path.to_owned(),
            query: form_urlencoded::parse(query.as_bytes())
                .into_owned()
                .collect(),
            headers,
            body: io::read_to_string(stream.take(length)).ok()?,
            head: lines.join("\n"),
            at: Instant::now(),
        })
    }
}

pub enum Reply {
    /// Each of the further headers ends with CRLF.
    Send {
        status: u16,
        headers: String,
        body: String,
    },
    /// Sends these bytes as they are, and closes the connection.
    Raw(Vec<u8>),
    HangUp,
    /// Says nothing until the client gives up.
    Stall,
    /// Accepts a `CONNECT`, and joins the client to the server at this address.
    Tunnel(String),
    /// Accepts a port-forward, and passes one exchange on to the server at this address.
    PortForward(String),
    /// Answers 200, and sends each text as it comes, until the sender is dropped.
    Stream(Receiver<String>),
}

pub fn reply(status: u16, body: impl ToString) -> Reply {
    Reply::Send {
        status,
        headers: String::new(),
        body: body.to_string(),
    }
}

/// A status and a body.
impl From<(u16, String)> for Reply {
    fn from((status, body): (u16, String)) -> Self {
        reply(status, body)
    }
}

impl Reply {
    #[must_use]
    pub fn with_header(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        if let Self::Send { headers, .. } = &mut self {
            *headers += &format!("{name}: {value}\r\n");
        }
        self
    }
}

/// It serves until the tests end, with a thread for each connection, which stays open.
pub struct StandIn {
    pub address: SocketAddr,
    pub url: String,
    connections: Arc<AtomicUsize>,
}

impl StandIn {
    pub fn start<R: Into<Reply>>(script: impl Fn(&Request) -> R + Send + Sync + 'static) -> Self {
        Self::start_on("127.0.0.1", None, script)
    }

    pub fn start_on<R: Into<Reply>>(
        ip: &str,
        tls: Option<ServerConfig>,
        script: impl Fn(&Request) -> R + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind((ip, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let server = Self {
            address,
            url: format!("{scheme}://{address}"),
            connections: Arc::default(),
        };

        let connections = Arc::clone(&server.connections);
        let tls = tls.map(Arc::new);
        let script = Arc::new(move |request: &Request| script(request).into());
        std::thread::spawn(move || {
            for socket in listener.incoming().map_while(Result::ok) {
                connections.fetch_add(1, Ordering::Relaxed);
                let tls = tls.clone();
                let script = Arc::clone(&script);
                std::thread::spawn(move || serve(&socket, tls, &*script));
            }
        });
        server
    }

    /// How many have been made so far.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

fn serve(
    socket: &TcpStream,
    tls: Option<Arc<ServerConfig>>,
    script: &impl Fn(&Request) -> Reply,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let stream: Box<dyn Stream> = match tls {
        Some(tls) => Box::new(StreamOwned::new(
            ServerConnection::new(tls).unwrap(),
            socket,
        )),
        None => Box::new(socket),
    };
    let mut stream = BufReader::new(stream);
    while let Some(request) = Request::read(&mut stream) {
        match script(&request) {
            Reply::Send {
                status,
                headers,
                body,
            } => {
                let length = body.len();
                let connection = request.headers.get("connection");
                let is_last = connection.is_some_and(|it| it == "close");
                let closing = if is_last { "Connection: close\r\n" } else { "" };
                let answer = format!(
                    "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\n\
                     {closing}{headers}\r\n{body}"
                );
                stream.get_mut().write_all(answer.as_bytes())?;
                stream.get_mut().flush()?;
                if is_last {
                    break;
                }
            }
            Reply::Raw(bytes) => return stream.get_mut().write_all(&bytes),
            Reply::PortForward(address) => {
                return port_forward(&request, stream.get_mut(), &address);
            }
            Reply::Stream(texts) => {
                let stream = stream.get_mut();
                stream.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")?;
                stream.flush()?;
                for text in texts.into_iter().chain([String::new()]) {
                    stream.write_all(format!("{:x}\r\n{text}\r\n", text.len()).as_bytes())?;
                    stream.flush()?;
                }
            }
            Reply::HangUp => break,
            Reply::Stall => return io::copy(&mut stream, &mut io::sink()).map(drop),
            Reply::Tunnel(address) => return tunnel(socket, &TcpStream::connect(address)?),
        }
    }
    Ok(())
}

fn tunnel(mut client: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    std::thread::scope(|scope| {
        scope.spawn(move || io::copy(&mut client, &mut server));
        io::copy(&mut server, &mut client).map(drop)
    })
}

/// Each message starts with its channel, which is 0 for data and 1 for errors. The first on each
/// channel names the port.
fn port_forward(request: &Request, client: &mut impl Stream, address: &str) -> io::Result<()> {
    let accept = derive_accept_key(request.headers["sec-websocket-key"].as_bytes());
    write!(
        client,
        "HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: \
         {accept}\r\nSec-WebSocket-Protocol: v4.channel.k8s.io\r\n\r\n"
    )?;
    let mut socket = WebSocket::from_raw_socket(client, Role::Server, None);
    let message = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    let port: u16 = request.query["ports"].parse().unwrap();
    for channel in [0, 1] {
        socket
            .send(message(channel, &port.to_le_bytes()))
            .map_err(io::Error::other)?;
    }
    let asked = socket.read().map_err(io::Error::other)?.into_data();
    let mut answer = Vec::new();
    let last = match TcpStream::connect(address) {
        Ok(mut server) => {
            server.write_all(&asked[1..])?;
            server.read_to_end(&mut answer)?;
            message(0, &answer)
        }
        Err(error) => message(
            1,
            format!("error forwarding port {port}: {error}").as_bytes(),
        ),
    };
    socket.send(last).map_err(io::Error::other)?;
    while socket.read().is_ok() {}
    Ok(())
}
