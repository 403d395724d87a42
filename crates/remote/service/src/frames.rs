//! The frames of [`ldgpu_link::message`], on an asynchronous stream.

use std::io;
use std::time::Duration;

use ldgpu_link::message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::SILENCE;

/// Reads one message of at most `limit` bytes. Memory is taken only as the bytes arrive.
pub async fn receive<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    limit: usize,
) -> io::Result<T> {
    let mut header = [0; 4];
    stream.read_exact(&mut header).await?;
    let length = message::body_length(header, limit)?;
    let mut body = Vec::new();
    if stream.take(length as u64).read_to_end(&mut body).await? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    message::decode(&body)
}

/// Writes one message, unless the other side has stopped reading.
pub async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let frame = message::encode(message)?;
    for part in frame.chunks(64 << 10) {
        within(SILENCE, stream.write_all(part)).await?;
    }
    within(SILENCE, stream.flush()).await
}

/// The outcome of `work`, or an error after `limit`.
pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let outcome = tokio::time::timeout(limit, work).await;
    outcome.map_err(|_| ldgpu_link::socket::timed_out())?
}
