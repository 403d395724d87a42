//! `ldgpu run`: checks that the pool can serve the program, then starts it.

use std::ffi::OsString;
use std::process::{Command, ExitCode};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use ldgpu_link::control::{self, Control};
use ldgpu_link::message::{Request, Response};
use ldgpu_link::ticket::{Role, Ticket};
use ldgpu_link::{Offer, PoolError, RouteChoice, home};

use super::private::PrivatePool;
use super::{admin, child, devices};
use crate::opencl::{self, ClientOptions};

/// How long a taken platform is watched, since the last program's worker may still be exiting.
const COURTESY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How to reach the provider: auto, direct or relay
    #[arg(long, env = "LDGPU_ROUTE", default_value = "auto")]
    route: RouteChoice,
    #[command(flatten)]
    client: ClientOptions,
    /// Share the platform with no other session
    #[arg(long)]
    exclusive: bool,
    /// Queue for a platform that is taken, instead of failing
    #[arg(long)]
    wait: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    program: Vec<OsString>,
}

impl Options {
    pub(super) fn run(mut self) -> Result<ExitCode> {
        let mut command = Command::new(&self.program[0]);
        command
            .args(&self.program[1..])
            .env("LDGPU_ROUTE", self.route.name());
        for (name, on) in [
            ("LDGPU_EXCLUSIVE", &mut self.exclusive),
            ("LDGPU_WAIT", &mut self.wait),
        ] {
            *on |= home::switch(name)?;
            command.envs(on.then_some((name, "1")));
        }
        let (ticket, private) = find_pool()?;
        // The program's client library looks only for tickets that are given or saved.
        if home::ticket(Role::Client).is_err() {
            command.env("LDGPU_TICKET", ticket.reveal());
        }
        // The program may change its folder before it reads the ticket.
        if let Some(file) = std::env::var_os("LDGPU_TICKET_FILE").filter(|file| !file.is_empty()) {
            command.env("LDGPU_TICKET_FILE", std::path::absolute(file)?);
        }
        self.check(&ticket)?;
        let prepared = self.client.prepare(&mut command)?;
        let ending = child::supervise(command)?;
        prepared.finish();
        drop(private);
        Ok(ending.imitate())
    }

    /// Fails for whatever the program would only see as a missing platform or device.
    fn check(&self, ticket: &Ticket) -> Result<()> {
        let began = Instant::now();
        loop {
            let offers = self.matching_offers(ticket)?;
            let obstacles = offers.into_iter().map(|offer| offer.obstacle);
            let Some(obstacles) = obstacles.collect::<Option<Vec<_>>>() else {
                return Ok(());
            };
            if self.wait {
                eprintln!("ldgpu: waiting for a turn: {}", obstacles[0].sentence());
                return Ok(());
            }
            if began.elapsed() > COURTESY {
                bail!(obstacles[0].clone());
            }
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// The platforms that the program will see. There is at least one.
    fn matching_offers(&self, ticket: &Ticket) -> Result<Vec<Offer>> {
        let request = Request::Offers {
            api: Some(opencl::API.to_owned()),
            exclusive: self.exclusive,
            choosing: false,
        };
        let ask = || match Control::ask_once(ticket, &request)? {
            Response::Offers(offers) => Ok(offers),
            _ => Err(control::unexpected()),
        };
        let mut offers = ask()?;
        if offers.is_empty() && self.wait {
            eprintln!("ldgpu: waiting for a provider: the pool has no devices");
            while offers.is_empty() {
                thread::sleep(COURTESY);
                offers = ask()?;
            }
        }
        ensure!(!offers.is_empty(), devices::EMPTY_POOL);
        offers.retain(|offer| self.client.matches(offer));
        let Some(first) = offers.first() else {
            bail!(
                "no device in the pool matches\nhint: `ldgpu devices` lists what `--provider` and `--device` can name"
            );
        };
        if self.route == RouteChoice::Direct && !offers.iter().any(|offer| offer.direct) {
            bail!(PoolError::NoDirectRoute(first.provider.clone()));
        }
        Ok(offers)
    }
}

/// The ticket of the pool that is configured or that this user hosts, or else of a private pool.
fn find_pool() -> Result<(Ticket, Option<PrivatePool>)> {
    let missing = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(PoolError::NoTicket));
    match admin::ticket(Role::Client) {
        Err(error) if missing(&error) && home::hub_address()?.is_none() => {
            let private = PrivatePool::start().map_err(|error| {
                anyhow!("{error:#}\nhint: to use other machines' devices, first `ldgpu join` their pool with a client ticket")
            })?;
            eprintln!(
                "ldgpu: no hub is configured, so this program runs on a private pool of this machine's devices"
            );
            Ok((private.ticket.clone(), Some(private)))
        }
        outcome => Ok((outcome?, None)),
    }
}
