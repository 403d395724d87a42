//! `ldgpu ticket` and `ldgpu join`.

use std::io::{self, IsTerminal};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ldgpu_link::control;
use ldgpu_link::home;
use ldgpu_link::keys::Secret;
use ldgpu_link::message::{NewTicket, Request, Response};
use ldgpu_link::text::printable;
use ldgpu_link::ticket::{Role, Ticket, TicketError};
use serde::Serialize;

use super::admin;
use super::report::{Format, Table};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a ticket and print it. It is shown only this once
    New {
        /// Who or what the ticket is for
        name: String,
        /// What its holder may do
        #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(Role::ALL.map(Role::name)).try_map(|name| name.parse::<Role>()))]
        role: Role,
        /// How long it works, such as 8h or 30days [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        expires: Option<Duration>,
    },
    /// List the tickets that this hub has made
    List(Format),
    /// Make a ticket useless, and end its sessions
    Revoke {
        /// The ticket's name
        name: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct Join {
    /// The ticket [default: read from standard input, which keeps it out of the shell's history]
    ticket: Vec<String>,
}

#[derive(Serialize)]
struct Listed {
    name: String,
    role: Role,
    state: &'static str,
    created: String,
    expires: Option<String>,
}

impl Command {
    pub(super) fn run(self) -> Result<()> {
        match self {
            Self::New {
                name,
                role,
                expires,
            } => {
                let secret = Secret::generate()?;
                let request = Request::AddTicket(NewTicket {
                    name,
                    role,
                    key: secret.public_key()?,
                    lifetime: expires.map(|time| time.as_secs()),
                });
                let (Response::Address(hub), used) = admin::ask_about_tickets(&request)? else {
                    return Err(control::unexpected().into());
                };
                let ticket = Ticket {
                    hub,
                    role,
                    secret,
                    ..used
                };
                crate::output::print(ticket.reveal() + "\n")
            }
            Self::List(format) => list(format),
            Self::Revoke { name } => {
                admin::ask_about_tickets(&Request::Revoke(name.clone()))?;
                eprintln!("Revoked ticket {}", printable(&name));
                Ok(())
            }
        }
    }
}

fn list(format: Format) -> Result<()> {
    let (Response::Tickets(records), _) = admin::ask_about_tickets(&Request::Tickets)? else {
        return Err(control::unexpected().into());
    };
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
    let listed = records.into_iter().map(|record| Listed {
        state: match (record.revoked, record.check(now)) {
            (Some(_), _) => "revoked",
            (None, Err(_)) => "expired",
            (None, Ok(())) => "valid",
        },
        name: record.name,
        role: record.role,
        created: date(record.created),
        expires: record.expires.map(date),
    });
    format.print(&listed.collect::<Vec<_>>(), |listed| {
        let mut table = Table::new(&["NAME", "ROLE", "STATE", "CREATED", "EXPIRES"]);
        for ticket in listed {
            let expires = ticket.expires.as_deref().unwrap_or("never");
            table.row(&[
                &ticket.name,
                &ticket.role,
                &ticket.state,
                &ticket.created,
                &expires,
            ]);
        }
        table.finish()
    })
}

fn date(seconds: u64) -> String {
    const END_OF_9999: u64 = 253_402_300_799;
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.min(END_OF_9999));
    humantime::format_rfc3339_seconds(time).to_string()
}

impl Join {
    pub(super) fn run(self) -> Result<()> {
        let mut ticket = if self.ticket.is_empty() {
            read_pasted()?
        } else {
            home::read_ticket(self.ticket.concat().as_bytes(), "the command line")?
        };
        // The way to the hub that was checked is the one that is saved.
        ticket.hub = home::hub_address()?.unwrap_or(ticket.hub);
        let record = admin::identify(&ticket)?;
        ticket.role = record.role;
        home::save_ticket(&ticket).context("cannot save the ticket")?;
        let next = match ticket.role {
            Role::Client => {
                "`ldgpu devices` lists its devices, and `ldgpu run -- PROGRAM` uses them"
            }
            Role::Provider => "`ldgpu provide` offers this machine's devices",
            Role::Admin => "`ldgpu status` shows who is using it",
        };
        let (hub, role, name) = (&ticket.hub, ticket.role, printable(&record.name));
        eprintln!("Joined the pool at {hub} as {role} {name}\nhint: {next}");
        Ok(())
    }
}

/// At a terminal, reads until the ticket is whole or a line is empty.
fn read_pasted() -> Result<Ticket> {
    let stdin = io::stdin();
    if !stdin.is_terminal() {
        return Ok(home::read_ticket(stdin, "standard input")?);
    }
    eprintln!("Paste the ticket and press Enter:");
    let mut text = String::new();
    while stdin.read_line(&mut text)? > 1
        && Ticket::parse(text.as_bytes()) == Err(TicketError::Damaged)
    {}
    Ok(home::read_ticket(text.as_bytes(), "standard input")?)
}
