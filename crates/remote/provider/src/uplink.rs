//! The provider's connection to its hub, and the dialling of it again.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ldgpu_link::address::Address;
use ldgpu_link::control::PATIENCE;
use ldgpu_link::message::{Answer, FromProvider, REQUEST_LIMIT, Request, ToProvider};
use ldgpu_link::preamble::Preamble;
use ldgpu_link::{PoolError, Refusal, lock, tls};
use ldgpu_service::SILENCE;
use ldgpu_service::frames::{self, within};
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::doors::{self, Door};
use crate::{Error, Shared};

/// The pause before dialling again doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

type Stream = TlsStream<TcpStream>;

pub(crate) struct Uplink {
    pub(crate) shared: Arc<Shared>,
    connector: TlsConnector,
    door: Option<Door>,
}

/// A connection on which the provider is listed.
pub(crate) struct Connected {
    stream: Stream,
    hub: SocketAddr,
    news: mpsc::UnboundedReceiver<FromProvider>,
}

impl Uplink {
    pub(crate) fn new(shared: Arc<Shared>) -> Result<Self, PoolError> {
        let ticket = &shared.config.ticket;
        let tls = tls::client(&ticket.secret, ticket.hub_key).map_err(PoolError::Key)?;
        Ok(Self {
            shared,
            connector: tls.into(),
            door: None,
        })
    }

    pub(crate) fn addresses(&self) -> Vec<Address> {
        self.door
            .iter()
            .map(|door| door.advertised.clone())
            .collect()
    }

    /// Dials the hub and registers.
    pub(crate) async fn connect(&mut self) -> Result<Connected, Error> {
        let shared = self.shared.clone();
        let address = &shared.config.ticket.hub;
        let failed = |error| PoolError::from_io(address, error);
        let dial = async {
            let mut socket = TcpStream::connect(address.parts()).await?;
            doors::announce(&mut socket, Preamble::Control).await?;
            let ends = (socket.local_addr()?, socket.peer_addr()?);
            Ok((self.connector.connect(tls::no_name(), socket).await?, ends))
        };
        let (mut stream, (local, hub)) = within(PATIENCE, dial).await.map_err(failed)?;
        if let Some(direct) = &shared.config.direct {
            Door::open(&mut self.door, &shared, direct, local.ip()).await?;
        }
        let (registration, news) = lock(&shared.sessions).register(&shared, self.addresses());
        let register = async {
            frames::send(&mut stream, &Request::Provide(registration)).await?;
            frames::receive::<Answer>(&mut stream, REQUEST_LIMIT).await
        };
        let answer = within(SILENCE, register).await.map_err(failed)?;
        answer.map_err(PoolError::Refused)?;
        Ok(Connected { stream, hub, news })
    }

    /// Stays in the pool until the provider has finished, or the hub has done with its ticket.
    pub(crate) async fn keep(&mut self, mut connected: Connected) -> Result<(), Error> {
        loop {
            let Connected { stream, hub, news } = connected;
            let (reader, writer) = tokio::io::split(stream);
            let lost = tokio::select! {
                outcome = self.listen(reader, hub) => match outcome {
                    Ok(refusal) => return Err(PoolError::Refused(refusal).into()),
                    Err(error) => error,
                },
                outcome = self.speak(writer, news) => match outcome {
                    Ok(()) => return Ok(()),
                    Err(error) => error,
                },
            };
            lock(&self.shared.sessions).disconnect();
            let cause = match lost.kind() {
                io::ErrorKind::UnexpectedEof => "it hung up".to_owned(),
                _ => lost.to_string(),
            };
            tracing::warn!(cause, "lost the hub; dialling again");
            connected = self.reconnect().await?;
            tracing::info!("joined the pool again");
        }
    }

    async fn reconnect(&mut self) -> Result<Connected, Error> {
        let (mut pause, mut told) = (FIRST_PAUSE, String::new());
        loop {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            match self.connect().await {
                Ok(connected) => return Ok(connected),
                Err(
                    error @ Error::Pool(PoolError::Refused(
                        Refusal::UnknownTicket | Refusal::Revoked(_) | Refusal::Expired(_),
                    )),
                ) => return Err(error),
                Err(error) => {
                    lock(&self.shared.sessions).disconnect();
                    let text = error.to_string();
                    if text != told {
                        tracing::warn!("{}", text.replace('\n', "; "));
                        told = text;
                    }
                }
            }
        }
    }

    /// Does as the hub says. Returns why the hub has dismissed this provider.
    async fn listen(&self, mut reader: ReadHalf<Stream>, hub: SocketAddr) -> io::Result<Refusal> {
        let shared = &self.shared;
        loop {
            let message = within(SILENCE, frames::receive(&mut reader, REQUEST_LIMIT)).await?;
            let mut sessions = lock(&shared.sessions);
            match message {
                ToProvider::Open(order) => sessions.open(shared, order),
                ToProvider::Call { call, session } => {
                    tokio::spawn(doors::answer(shared.clone(), hub, call, session));
                }
                ToProvider::End(token, reason) => sessions.end(shared, token, reason),
                ToProvider::Drain(draining) => sessions.drain(shared, draining),
                ToProvider::Ping => sessions.report(),
                ToProvider::Dismissed(refusal) => {
                    sessions.end_all(&format!("the provider's {}", refusal.sentence()));
                    return Ok(refusal);
                }
            }
        }
    }

    /// Passes news on. Returns once the provider has finished and all is said.
    async fn speak(
        &self,
        mut writer: WriteHalf<Stream>,
        mut news: mpsc::UnboundedReceiver<FromProvider>,
    ) -> io::Result<()> {
        let mut finished = self.shared.finished.subscribe();
        loop {
            let message = tokio::select! {
                biased;
                Some(message) = news.recv() => message,
                _ = finished.wait_for(|finished| *finished) => break,
            };
            frames::send(&mut writer, &message).await?;
        }
        within(SILENCE, writer.shutdown()).await
    }
}
