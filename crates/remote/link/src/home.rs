//! Where state and caches live, and which ticket and hub the environment names.

use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::PoolError;
use crate::address::Address;
use crate::ticket::{Role, Ticket};

/// The variables that choose a ticket or a hub.
pub const VARIABLES: [&str; 5] = [
    "LDGPU_TICKET",
    "LDGPU_TICKET_FILE",
    "LDGPU_HUB",
    "AGENT_ADDR",
    "AGENT_PORT",
];

/// More text than any pasted ticket, and little enough to read from a wrong file.
const TICKET_TEXT_LIMIT: u64 = 16 << 10;

/// The folder of saved tickets.
pub fn tickets() -> io::Result<PathBuf> {
    Ok(folder("", "XDG_CONFIG_HOME", ".config")?.join("tickets"))
}

/// The folder of the hub's key and records.
pub fn hub() -> io::Result<PathBuf> {
    Ok(folder("", "XDG_STATE_HOME", ".local/state")?.join("hub"))
}

/// The folder of what can be made again.
pub fn cache() -> io::Result<PathBuf> {
    folder("cache", "XDG_CACHE_HOME", ".cache")
}

/// The ticket for acting as `role`: the environment's, or else a saved one. Its address is
/// replaced if the environment names the hub.
pub fn ticket(role: Role) -> Result<Ticket, PoolError> {
    let mut ticket = match given_ticket()? {
        Some(ticket) => ticket,
        None => saved_ticket(role)?.ok_or(match role {
            Role::Client => PoolError::NoTicket,
            _ => PoolError::NoTicketFor(role),
        })?,
    };
    ticket.hub = hub_address()?.unwrap_or(ticket.hub);
    Ok(ticket)
}

/// The ticket in `LDGPU_TICKET` or `LDGPU_TICKET_FILE`.
pub fn given_ticket() -> Result<Option<Ticket>, PoolError> {
    if let Some(text) = variable("LDGPU_TICKET") {
        return read_ticket(text.as_encoded_bytes(), "LDGPU_TICKET").map(Some);
    }
    let path = variable("LDGPU_TICKET_FILE").map(PathBuf::from);
    path.map(|path| read_ticket_file(&path)).transpose()
}

/// The address in `LDGPU_HUB`, or in CLara's `AGENT_ADDR` and `AGENT_PORT`.
pub fn hub_address() -> Result<Option<Address>, PoolError> {
    if let Some(address) = setting("LDGPU_HUB", "HOST:PORT")? {
        return Ok(Some(address));
    }
    let Some(address) = setting::<Address>("AGENT_ADDR", "the hub's host")? else {
        return Ok(None);
    };
    let port = setting("AGENT_PORT", "the hub's port number")?.unwrap_or(address.port());
    Ok(Some(address.with_port(port)))
}

/// Reads a ticket from `source`, which errors call `origin`.
pub fn read_ticket(source: impl Read, origin: &str) -> Result<Ticket, PoolError> {
    let mut text = Vec::new();
    let read = source.take(TICKET_TEXT_LIMIT).read_to_end(&mut text);
    read.map_err(|cause| PoolError::UnreadableTicket(origin.to_owned(), cause))?;
    Ticket::parse(&text).map_err(|cause| PoolError::BadTicket(origin.to_owned(), cause))
}

/// Saves `ticket` in place of any other of its role, and returns the file.
pub fn save_ticket(ticket: &Ticket) -> io::Result<PathBuf> {
    let path = tickets()?.join(ticket.role.name());
    write_private(&path, format!("{}\n", ticket.reveal()).as_bytes())?;
    Ok(path)
}

/// Replaces `path` with a file that only its owner can read. A crash leaves the old or the new.
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_private(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

/// Makes `folder` and its missing parents, for their owner alone.
pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Whether the variable `name` turns something on.
pub fn switch(name: &'static str) -> Result<bool, PoolError> {
    Ok(setting::<u8>(name, "1 or 0")? > Some(0))
}

/// The variable `name`, parsed. Errors say that it should be `expected`.
pub(crate) fn setting<T: std::str::FromStr>(
    name: &'static str,
    expected: &'static str,
) -> Result<Option<T>, PoolError> {
    let parse = |value: OsString| {
        let value = value.to_string_lossy().trim().to_owned();
        value.parse().map_err(|_| PoolError::BadSetting {
            name,
            value,
            expected,
        })
    };
    variable(name).map(parse).transpose()
}

/// Of two that would do, the one that was saved last, since the other may be for an earlier pool.
fn saved_ticket(needed: Role) -> Result<Option<Ticket>, PoolError> {
    let Ok(folder) = tickets() else {
        return Ok(None);
    };
    let roles = Role::ALL.into_iter().filter(|role| role.covers(needed));
    let files = roles.map(|role| folder.join(role.name()));
    let dated = files.filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file)));
    dated
        .max()
        .map(|(_, file)| read_ticket_file(&file))
        .transpose()
}

fn read_ticket_file(path: &Path) -> Result<Ticket, PoolError> {
    let origin = path.display().to_string();
    match File::open(path) {
        Ok(file) => read_ticket(file, &origin),
        Err(cause) => Err(PoolError::UnreadableTicket(origin, cause)),
    }
}

fn folder(under_ldgpu_home: &str, xdg: &str, under_home: &str) -> io::Result<PathBuf> {
    if let Some(home) = variable("LDGPU_HOME") {
        return std::path::absolute(Path::new(&home).join(under_ldgpu_home));
    }
    // The XDG specification has relative paths ignored.
    let base = variable(xdg).map(PathBuf::from).filter(|p| p.is_absolute());
    base.or_else(|| Some(std::env::home_dir()?.join(under_home)))
        .map(|base| base.join("ldgpu"))
        .ok_or_else(|| io::Error::other("this user has no home folder\nhint: set LDGPU_HOME"))
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
