//! A client's view of its pool: what is on offer, and opening a session.

use std::str::FromStr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::control::{self, Control};
use crate::dial::{Dialer, Target};
use crate::keys::{Secret, Token};
use crate::message::{Request, Response, Terms};
use crate::ticket::{Role, Ticket};
use crate::{Offer, PoolError, Refusal, home, socket, tls};

/// Longer than the hub waits for a provider, so that its own explanation arrives.
const OPEN_TIMEOUT: Duration = Duration::from_secs(12);

/// How long the connection that listed the offers is trusted to open one. A hub keeps it longer.
const REUSE: Duration = Duration::from_secs(20);

/// How long a client that queues bears with a hub or a provider that is away.
const ABSENCE: Duration = Duration::from_secs(30);

/// The routes that a client may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RouteChoice {
    /// Direct where that works, and otherwise relayed.
    #[default]
    Auto,
    /// Only direct.
    Direct,
    /// Only relayed.
    Relay,
}

impl RouteChoice {
    /// The choice's name on the command line and in `LDGPU_ROUTE`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Direct => "direct",
            Self::Relay => "relay",
        }
    }
}

impl FromStr for RouteChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Auto, Self::Direct, Self::Relay]
            .into_iter()
            .find(|choice| choice.name().eq_ignore_ascii_case(text))
            .ok_or("the routes are auto, direct and relay")
    }
}

/// A pool, as one ticket's holder sees it. It may be used on both sides of a fork.
#[derive(Debug)]
pub struct Pool {
    ticket: Ticket,
    /// The routes that sessions may use.
    pub route: RouteChoice,
    /// Sessions get their platform to themselves.
    pub exclusive: bool,
    /// [`Pool::open`] queues for as long as it takes, instead of failing.
    pub wait: bool,
    kept: Mutex<Option<Kept>>,
}

/// The connection that listed the offers. Opening one over it saves two round trips.
#[derive(Debug)]
struct Kept {
    control: Control,
    process: u32,
    since: Instant,
}

impl Pool {
    /// The pool that the environment or a saved ticket names. This uses no network.
    pub fn from_environment() -> Result<Self, PoolError> {
        let mut pool = Self::new(home::ticket(Role::Client)?);
        pool.route = home::setting("LDGPU_ROUTE", "auto, direct or relay")?.unwrap_or_default();
        pool.exclusive = home::switch("LDGPU_EXCLUSIVE")?;
        pool.wait = home::switch("LDGPU_WAIT")?;
        Ok(pool)
    }

    /// The pool of `ticket`, whatever the environment says.
    pub fn new(ticket: Ticket) -> Self {
        Self {
            ticket,
            route: RouteChoice::Auto,
            exclusive: false,
            wait: false,
            kept: Mutex::new(None),
        }
    }

    /// The ticket in use.
    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// The platforms of `api`, the least loaded first. This starts no worker.
    pub fn offers(&self, api: &str, timeout: Duration) -> Result<Vec<Offer>, PoolError> {
        let deadline = socket::deadline(timeout);
        let request = Request::Offers {
            api: Some(api.to_owned()),
            exclusive: self.exclusive,
            choosing: true,
        };
        let (control, Response::Offers(offers)) = self.ask(&request, deadline, deadline)? else {
            return Err(control::unexpected());
        };
        if let Ok(mut kept) = self.kept.try_lock() {
            *kept = (!offers.is_empty()).then(|| Kept {
                control,
                process: std::process::id(),
                since: Instant::now(),
            });
        }
        Ok(offers)
    }

    /// Starts a session, with a worker of its own, on the platform of `offer`.
    pub fn open(&self, offer: &Offer) -> Result<Dialer, PoolError> {
        let secret = Secret::generate().map_err(PoolError::Key)?;
        let token = Token::generate().map_err(PoolError::Key)?;
        let request = Request::Open {
            provider: offer.provider.clone(),
            provider_id: offer.provider_id,
            terms: Terms {
                token,
                platform: offer.index,
                client_key: secret.public_key().map_err(PoolError::Key)?,
                exclusive: self.exclusive,
                wait: self.wait,
            },
        };
        if self.route == RouteChoice::Direct && !offer.direct {
            return Err(PoolError::NoDirectRoute(offer.provider.clone()));
        }
        let (control, response) = if self.wait {
            self.queue(&request)?
        } else {
            let connect_by = socket::deadline(control::PATIENCE);
            self.ask(&request, connect_by, socket::deadline(OPEN_TIMEOUT))?
        };
        let Response::Opened {
            worker_key,
            addresses,
        } = response
        else {
            return Err(control::unexpected());
        };
        Ok(Dialer::new(Target {
            provider: offer.provider.clone(),
            provider_id: offer.provider_id,
            token,
            config: tls::client(&secret, worker_key).map_err(PoolError::Key)?,
            addresses,
            hub: self.ticket.hub.clone(),
            hub_last_seen: control.peer(),
            choice: self.route,
        }))
    }

    /// Asks for as long as it takes, and asks again after the hub or the provider has been away.
    fn queue(&self, request: &Request) -> Result<(Control, Response), PoolError> {
        let mut give_up = socket::deadline(ABSENCE);
        loop {
            let connect_by = socket::deadline(control::PATIENCE);
            let outcome = self.ask(request, connect_by, socket::deadline(Duration::MAX));
            if Instant::now() > connect_by + control::PATIENCE {
                give_up = socket::deadline(ABSENCE);
            }
            match outcome {
                Err(
                    PoolError::Unreachable(..) | PoolError::Refused(Refusal::NoSuchProvider(_)),
                ) if Instant::now() < give_up => {
                    std::thread::sleep(Duration::from_millis(200));
                }
                outcome => return outcome,
            }
        }
    }

    fn ask(
        &self,
        request: &Request,
        connect_by: Instant,
        answer_by: Instant,
    ) -> Result<(Control, Response), PoolError> {
        if let Some(mut control) = self.take_kept() {
            match control.ask(request, answer_by) {
                // The hub may have restarted. Every request made here is safe to repeat.
                Err(PoolError::Unreachable(..)) if Instant::now() < connect_by => {}
                outcome => return Ok((control, outcome?)),
            }
        }
        Control::connect_and_ask(&self.ticket, request, connect_by, || answer_by)
    }

    fn take_kept(&self) -> Option<Control> {
        // A fork can copy the lock while it is held, so it is never waited for.
        let kept = self.kept.try_lock().ok()?.take()?;
        if kept.process != std::process::id() {
            // The child may have closed the descriptor, and its number may now be the program's.
            std::mem::forget(kept);
            return None;
        }
        (kept.since.elapsed() < REUSE).then_some(kept.control)
    }
}
