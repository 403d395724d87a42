//! Joins a client's connection to one that its provider dials in answer to the hub's call.

use std::collections::HashMap;
use std::io;
use std::sync::Mutex;
use std::time::Duration;

use ldgpu_link::keys::{ProviderId, Token};
use ldgpu_link::lock;
use ldgpu_link::message::ToProvider;
use ldgpu_link::preamble::Reply;
use ldgpu_service::Visitor;
use ldgpu_service::tcp::Ends;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use crate::Shared;
use crate::member::OnDrop;
use crate::splice::Pipes;

/// The most relayed connections that one session may have at once.
const CONNECTION_LIMIT: usize = 64;

/// How long a provider has to answer a call.
const RING: Duration = Duration::from_secs(5);

/// How long the last bytes of a session that has ended have to get through.
const LAST_WORDS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Relay {
    calls: Mutex<HashMap<Token, oneshot::Sender<TcpStream>>>,
    pub(crate) pipes: Pipes,
}

impl Relay {
    pub(crate) fn answer(&self, call: Token, socket: TcpStream) {
        if let Some(caller) = lock(&self.calls).remove(&call) {
            let _ = caller.send(socket);
        }
    }
}

/// Tells a client whether its session lives.
pub(crate) async fn inquire(hub: &Shared, visitor: Visitor, provider: ProviderId, token: Token) {
    let trouble = lock(&hub.directory).session(provider, token).err();
    visitor.turn_away(&trouble.unwrap_or(Reply::Accepted)).await;
}

/// Carries a client's connection to its worker, until either has finished with it.
pub(crate) async fn carry(
    hub: &Shared,
    visitor: Visitor,
    provider: ProviderId,
    session: Token,
) -> io::Result<()> {
    let call = Token::generate()?;
    let (mut far, mut over) = match ring(hub, &visitor.socket, provider, session, call).await {
        Ok(answered) => answered,
        Err(reply) => {
            visitor.turn_away(&reply).await;
            return Ok(());
        }
    };
    let Visitor {
        socket: mut near,
        seat,
    } = visitor;
    drop(seat);
    let accepted = Reply::Accepted.encode();
    near.write_all(&accepted).await?;
    far.write_all(&accepted).await?;
    let cut = async {
        // A provider that merely loses the hub keeps its relays.
        if over.wait_for(|over| *over).await.is_err() {
            std::future::pending::<()>().await;
        }
        sleep(LAST_WORDS).await;
    };
    tokio::select! {
        outcome = hub.relay.pipes.join(&near, &far) => outcome,
        () = cut => Ok(()),
    }
}

async fn ring(
    hub: &Shared,
    client: &TcpStream,
    provider: ProviderId,
    session: Token,
    call: Token,
) -> Result<(TcpStream, watch::Receiver<bool>), Reply> {
    let (caller, answered) = oneshot::channel();
    lock(&hub.relay.calls).insert(call, caller);
    let _hang_up = OnDrop(|| drop(lock(&hub.relay.calls).remove(&call)));
    let mut over = {
        let mut directory = lock(&hub.directory);
        let (running, outbox) = directory.session(provider, session)?;
        if running.over.receiver_count() >= CONNECTION_LIMIT {
            let cause = format!("the session is at its limit of {CONNECTION_LIMIT} connections");
            return Err(Reply::Busy(cause));
        }
        let _ = outbox.try_send(ToProvider::Call { call, session });
        running.client = Ends::of(client).ok();
        running.over.subscribe()
    };
    tokio::select! {
        Ok(socket) = answered => return Ok((socket, over)),
        _ = over.changed() => {}
        () = sleep(RING) => {}
    }
    lock(&hub.directory).session(provider, session)?;
    Err(Reply::Busy("the provider does not answer".into()))
}
