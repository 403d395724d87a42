//! Asking the hub with whatever standing this machine has, and the small commands that only do that.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use ldgpu_hub::Store;
use ldgpu_link::control::{self, Control};
use ldgpu_link::message::{Request, Response, TicketRecord};
use ldgpu_link::text::printable;
use ldgpu_link::ticket::{Role, Ticket};
use ldgpu_link::{PoolError, home};

/// How long a hub that was started just before this command may take to appear.
const START_UP: Duration = Duration::from_millis(1500);

#[derive(clap::Args)]
pub(crate) struct Drain {
    /// The provider's name
    provider: String,
    /// Let it take sessions again
    #[arg(long)]
    undo: bool,
}

#[derive(clap::Args)]
pub(crate) struct End {
    /// The session's id in `ldgpu status`
    session: String,
}

impl Drain {
    pub(super) fn run(self) -> Result<()> {
        ask(&Request::Drain(self.provider.clone(), !self.undo))?;
        let now = if self.undo {
            "takes sessions again"
        } else {
            "takes no new sessions"
        };
        eprintln!("Provider {} {now}", printable(&self.provider));
        Ok(())
    }
}

impl End {
    pub(super) fn run(self) -> Result<()> {
        ask(&Request::End(self.session.clone()))?;
        eprintln!("Ended session {}", self.session.trim());
        Ok(())
    }
}

/// Asks the hub one thing.
pub(super) fn ask(request: &Request) -> Result<Response> {
    Ok(Control::ask_once(
        &ticket(request.role().unwrap_or(Role::Client))?,
        request,
    )?)
}

/// Asks about tickets, which on the hub's machine works whether or not the hub runs. Also returns
/// the ticket that was used.
pub(super) fn ask_about_tickets(request: &Request) -> Result<(Response, Ticket)> {
    let outcome = once_started(|| {
        let ticket = ticket(Role::Admin)?;
        if own_ticket()?.is_some_and(|own| own.secret == ticket.secret)
            && let Some(answer) = Store::stopped(&home::hub()?)?.and_then(|mut s| s.answer(request))
        {
            return Ok((answer?, ticket));
        }
        Ok((Control::ask_once(&ticket, request)?, ticket))
    });
    outcome.map_err(|error| match error.downcast_ref() {
        Some(PoolError::NoTicketFor(_)) => anyhow!(
            "this user has run no hub here, and there is no admin ticket\nhint: start `ldgpu hub` first, or do this as the user who runs the hub, on its machine"
        ),
        _ => error,
    })
}

/// The hub's record of `ticket`.
pub(super) fn identify(ticket: &Ticket) -> Result<TicketRecord> {
    match once_started(|| Ok(Control::ask_once(ticket, &Request::Identify)?))? {
        Response::Ticket(record) => Ok(record),
        _ => Err(control::unexpected().into()),
    }
}

/// Tries again for a moment while the hub may still be starting.
fn once_started<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        let outcome = attempt();
        let cause = outcome
            .as_ref()
            .err()
            .and_then(|error| error.downcast_ref());
        let early = matches!(
            cause,
            Some(PoolError::NoTicketFor(_) | PoolError::Unreachable(..))
        );
        if !early || began.elapsed() > START_UP {
            return outcome;
        }
        thread::sleep(Duration::from_millis(20));
    }
}

/// A ticket for `role`. On the hub's machine none has to be saved.
pub(super) fn ticket(role: Role) -> Result<Ticket> {
    match home::ticket(role) {
        Err(missing @ (PoolError::NoTicket | PoolError::NoTicketFor(_))) => {
            let mut ticket = own_ticket()?.ok_or(missing)?;
            ticket.hub = home::hub_address()?.unwrap_or(ticket.hub);
            Ok(ticket)
        }
        // A lesser ticket in the environment takes nothing away from the hub's own user.
        Ok(lesser) if !lesser.role.covers(role) => {
            let own = own_ticket()?.filter(|own| own.hub_key == lesser.hub_key);
            Ok(own.unwrap_or(lesser))
        }
        outcome => Ok(outcome?),
    }
}

/// The standing of whoever runs a hub on this machine, if anybody has.
fn own_ticket() -> Result<Option<Ticket>> {
    Ok(home::hub().map_or(Ok(None), |folder| ldgpu_hub::own_ticket(&folder))?)
}
