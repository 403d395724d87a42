//! One member's connection: who it is, and its requests. The ticket is checked anew for each.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ldgpu_link::keys::{ProviderId, PublicKey};
use ldgpu_link::message::{
    Answer, Order, PROVIDER_LIMIT, REQUEST_LIMIT, Request, Response, SESSION_LIMIT, Terms,
    TicketRecord, ToProvider,
};
use ldgpu_link::preamble::Reply;
use ldgpu_link::text::printable;
use ldgpu_link::ticket::Role;
use ldgpu_link::{Refusal, lock, tls};
use ldgpu_service::frames::{self, within};
use ldgpu_service::{SILENCE, Tenancy, Visitor};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use crate::directory::Opening;
use crate::{Shared, provider, store};

/// How long a member may stay connected without asking anything.
const IDLE: Duration = Duration::from_secs(60);

pub(crate) type Stream = tokio_rustls::server::TlsStream<TcpStream>;

pub(crate) async fn serve(hub: &Shared, visitor: Visitor) -> io::Result<()> {
    let Visitor {
        mut socket,
        mut seat,
    } = visitor;
    socket.write_all(&Reply::Accepted.encode()).await?;
    let mut stream = seat.hold(hub.acceptor.accept(socket)).await?;
    let key = tls::peer_key(stream.get_ref().1).ok_or(io::ErrorKind::PermissionDenied)?;
    let ticket = lock(&hub.store).check(&key);
    let limit = match ticket {
        Ok(ticket) if ticket.role == Role::Provider => PROVIDER_LIMIT,
        Ok(_) => REQUEST_LIMIT,
        Err(refusal) => {
            hub.counters.count_refusal();
            return seat.hold(refuse(stream, refusal)).await;
        }
    };
    drop(seat);
    let mut claim = None;
    loop {
        let request = next_request(&mut stream, limit).await?;
        let answer = match (authorize(hub, &key, &request), request) {
            (Err(refusal), _) => Err(refusal),
            (Ok(ticket), Request::Provide(details)) => {
                return provider::serve(hub, stream, &ticket, details).await;
            }
            (Ok(ticket), request) => {
                let mut byte = [0];
                tokio::select! {
                    biased;
                    answer = answer(hub, ticket, request, &mut claim) => answer,
                    // A member that waits for an answer says nothing, so this one has left.
                    _ = stream.read(&mut byte) => return Ok(()),
                }
            }
        };
        frames::send(&mut stream, &answer).await?;
    }
}

async fn next_request(stream: &mut Stream, limit: usize) -> io::Result<Request> {
    let outcome = within(IDLE, frames::receive(stream, limit)).await;
    if let Err(error) = &outcome
        && error.kind() == io::ErrorKind::InvalidData
    {
        let answer: Answer = Err(Refusal::HubFailed(error.to_string()));
        frames::send(stream, &answer).await?;
    }
    outcome
}

/// Answers without reading the request, then lets the member finish sending it.
async fn refuse(mut stream: Stream, refusal: Refusal) -> io::Result<()> {
    frames::send(&mut stream, &Answer::Err(refusal)).await?;
    let mut request = stream.take(2 * PROVIDER_LIMIT as u64);
    tokio::io::copy(&mut request, &mut tokio::io::sink())
        .await
        .map(drop)
}

fn authorize(hub: &Shared, key: &PublicKey, request: &Request) -> Result<TicketRecord, Refusal> {
    let ticket = lock(&hub.store).check(key)?;
    match (ticket.role, request.role()) {
        (held, Some(needed)) if !held.covers(needed) => Err(Refusal::WrongRole { held, needed }),
        _ => Ok(ticket),
    }
}

async fn answer(
    hub: &Shared,
    ticket: TicketRecord,
    request: Request,
    claim: &mut Option<Arc<()>>,
) -> Answer {
    *claim = None;
    match request {
        Request::Identify => Ok(Response::Ticket(ticket)),
        Request::Offers {
            api,
            exclusive,
            choosing,
        } => {
            let mut directory = lock(&hub.directory);
            let offers = directory.offers(api.as_deref(), exclusive || hub.exclusive);
            *claim = offers
                .first()
                .filter(|_| choosing)
                .map(|first| directory.claim(first));
            Ok(Response::Offers(offers))
        }
        Request::Open {
            provider,
            provider_id,
            mut terms,
        } => {
            terms.exclusive |= hub.exclusive;
            open(hub, ticket, provider, provider_id, terms).await
        }
        Request::Status => Ok(Response::Status(hub.status())),
        Request::Drain(name, draining) => {
            let mut directory = lock(&hub.directory);
            let (_, provider) = directory
                .named(&name)
                .ok_or(Refusal::NoSuchProvider(name))?;
            provider.tell(ToProvider::Drain(draining))?;
            provider.details.draining = draining;
            Ok(Response::Done)
        }
        Request::End(label) => {
            let reason = format!("admin {} ended the session", ticket.name);
            lock(&hub.directory).end(label.trim(), reason)
        }
        request => {
            let answer = lock(&hub.store).answer(&request);
            let response = answer.ok_or(Refusal::HubFailed("it is not a question".into()))??;
            match request {
                Request::AddTicket(new) => {
                    tracing::info!(name = new.name, role = %new.role, by = ticket.name, "made a ticket");
                }
                Request::Revoke(name) => {
                    tracing::info!(
                        name = printable(&name),
                        by = ticket.name,
                        "revoked a ticket"
                    );
                }
                _ => {}
            }
            Ok(response)
        }
    }
}

async fn open(
    hub: &Shared,
    ticket: TicketRecord,
    name: String,
    id: ProviderId,
    terms: Terms,
) -> Answer {
    let (token, wait) = (terms.token, terms.wait);
    let (answer, answered) = oneshot::channel();
    let request = Arc::new(());
    {
        let mut directory = lock(&hub.directory);
        let provider = directory.providers.get_mut(&id);
        let provider = provider.ok_or_else(|| Refusal::NoSuchProvider(name.clone()))?;
        // Tokens cross the network in the clear, so they give no right to another's session.
        let running = provider
            .sessions
            .get(&token)
            .map(|running| running.session.owner);
        let owner = running.or(provider.opening.get(&token).map(|opening| opening.owner));
        if owner.is_some_and(|owner| owner != ticket.key) {
            return Err(provider.failed("the session belongs to another ticket"));
        }
        if provider.opening.len() >= SESSION_LIMIT as usize {
            return Err(provider.failed(&format!("{SESSION_LIMIT} sessions already queue for it")));
        }
        let opening = Opening {
            tenancy: Tenancy {
                platform: terms.platform,
                exclusive: terms.exclusive,
            },
            owner: ticket.key,
            answer,
            request: request.clone(),
        };
        provider.tell(ToProvider::Open(Order {
            terms,
            owner: ticket.key,
            owner_name: ticket.name,
            lifetime: ticket.expires.map(|time| time.saturating_sub(store::now())),
        }))?;
        provider.opening.insert(token, opening);
    }
    let _withdraw = OnDrop(|| {
        if let Some(provider) = lock(&hub.directory).providers.get_mut(&id)
            && provider
                .opening
                .get(&token)
                .is_some_and(|o| Arc::ptr_eq(&o.request, &request))
        {
            provider.opening.remove(&token);
            let _ = provider.tell(ToProvider::End(token, "its client has gone".into()));
        }
    });
    let patience = if wait { Duration::MAX } else { SILENCE };
    match tokio::time::timeout(patience, answered).await {
        Ok(Ok(answer)) => answer.inspect(|_| hub.counters.count_session()),
        Ok(Err(_)) => Err(Refusal::NoSuchProvider(name)),
        Err(_) => Err(Refusal::ProviderFailed(name, "it does not answer".into())),
    }
}

/// Cleans up however a task ends, which includes its being dropped half way.
pub(crate) struct OnDrop<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
