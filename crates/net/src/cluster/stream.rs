//! An answer of the API server that is read as it arrives, such as a watch.

use std::io::{self, BufRead, ErrorKind, Read};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Buf, Bytes};
use kube_client::client::Body;

use super::Cluster;
use super::connection::ConnectionError;
use crate::http::error::root_cause;
use crate::http::reply::Reply;

/// A refusal is a short `Status`.
const LARGEST_REFUSAL: u32 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error("it answered {words}")]
    Refused {
        status: StatusCode,
        words: String,
        retry_after: Option<Duration>,
    },
}

/// A read fails with [`ErrorKind::TimedOut`] if the server has been silent for too long.
pub struct Stream<'a> {
    cluster: &'a Cluster,
    body: Body,
    unread: Bytes,
    longest_silence: Duration,
}

impl Cluster {
    /// One try, for a caller that has a schedule of its own.
    pub fn stream(&self, path: &str, longest_silence: Duration) -> Result<Stream<'_>, OpenError> {
        let response = self.wait(self.api.open(path))?;
        if response.status() == StatusCode::OK {
            return Ok(Stream {
                cluster: self,
                body: response.into_body(),
                unread: Bytes::new(),
                longest_silence,
            });
        }
        let read = async { Ok(Reply::read(response, LARGEST_REFUSAL).await?) };
        let refusal = self.wait(self.api.in_time(read))?;
        Err(OpenError::Refused {
            status: refusal.status,
            words: refusal.description(),
            retry_after: refusal.retry_after(),
        })
    }
}

impl BufRead for Stream<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.unread.is_empty() {
            let next =
                async { tokio::time::timeout(self.longest_silence, self.body.frame()).await };
            let Some(frame) = self.cluster.wait(next).map_err(|_| ErrorKind::TimedOut)? else {
                break;
            };
            let frame = frame.map_err(|error| io::Error::other(root_cause(&error)))?;
            self.unread = frame.into_data().unwrap_or_default();
        }
        Ok(&self.unread)
    }

    fn consume(&mut self, amount: usize) {
        self.unread.advance(amount);
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let amount = Read::read(&mut self.fill_buf()?, buffer)?;
        self.consume(amount);
        Ok(amount)
    }
}
