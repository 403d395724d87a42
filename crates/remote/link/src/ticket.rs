//! A ticket: one line of text that lets its holder find a hub, trust it and be known to it.
//!
//! The text is `ldgpu1-ROLE-BODY`. The digit is the format's version. The body is base 32 of the
//! hub's key, the secret, the hub's address and a checksum. Only letters and digits carry meaning,
//! in either case, so whatever mail, chat or an editor adds around and inside it does no harm.

use std::fmt;
use std::str::FromStr;

use data_encoding::BASE32_NOPAD;
use serde::{Deserialize, Serialize};

use crate::address::Address;
use crate::keys::{PublicKey, Secret, digest};

const PREFIX: &str = "ldgpu";
const FORMAT: u32 = 1;

/// What a ticket's holder may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Lists and uses devices.
    Client,
    /// Offers devices.
    Provider,
    /// Manages tickets, providers and sessions, and may do what a client may.
    Admin,
}

impl Role {
    /// Every role.
    pub const ALL: [Self; 3] = [Self::Client, Self::Provider, Self::Admin];

    /// Whether this role may do what `needed` may.
    pub fn covers(self, needed: Self) -> bool {
        self == needed || (self, needed) == (Self::Admin, Self::Client)
    }

    /// The role's name in tickets and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Provider => "provider",
            Self::Admin => "admin",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = |role: &Self| role.name().eq_ignore_ascii_case(text.trim());
        let role = Self::ALL.into_iter().find(named);
        role.ok_or("the roles are client, provider and admin")
    }
}

/// A parsed ticket. It has no `Display`, so that it cannot be logged by accident.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// Where the hub listens.
    pub hub: Address,
    /// The key that the hub must prove.
    pub hub_key: PublicKey,
    /// The role, for choosing among tickets. The hub goes by its own records.
    pub role: Role,
    /// The holder's secret.
    pub secret: Secret,
}

/// Why some text is not a ticket. The text itself is never repeated, since it may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TicketError {
    /// There were no letters or digits.
    #[error("it is empty")]
    Empty,
    /// It is something else.
    #[error("it does not start with \"{PREFIX}{FORMAT}-\"")]
    Foreign,
    /// Another release made it.
    #[error("it has format {0}, and this ldgpu reads format {FORMAT}")]
    Format(u32),
    /// The checksum does not match.
    #[error("it is cut short or mistyped")]
    Damaged,
}

/// `text` without the secret of any ticket in it, for messages that repeat what a user typed.
pub fn conceal(text: &str) -> String {
    let words = text.split_inclusive(|c: char| !c.is_ascii_alphanumeric());
    let (mut shown, mut since_prefix) = (String::new(), usize::MAX);
    for word in words {
        since_prefix = match word
            .to_ascii_lowercase()
            .contains(&format!("{PREFIX}{FORMAT}-"))
        {
            true => 0,
            false => since_prefix.saturating_add(1),
        };
        // The role comes first, and then the body.
        if since_prefix == 2 && word.len() > 32 {
            shown.push('…');
            shown += word.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
        } else {
            shown += word;
        }
    }
    shown
}

impl Ticket {
    /// Reads a ticket as it was pasted or saved.
    pub fn parse(text: &[u8]) -> Result<Self, TicketError> {
        let text: String = text
            .iter()
            .filter(|byte| byte.is_ascii_alphanumeric())
            .map(|byte| char::from(byte.to_ascii_lowercase()))
            .collect();
        if text.is_empty() {
            return Err(TicketError::Empty);
        }
        let text = text.strip_prefix(PREFIX).ok_or(TicketError::Foreign)?;
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        let (format, text) = text.split_at(digits);
        match format.parse() {
            Ok(FORMAT) => Self::parse_body(text).ok_or(TicketError::Damaged),
            Ok(other) => Err(TicketError::Format(other)),
            Err(_) => Err(TicketError::Foreign),
        }
    }

    /// The ticket's text, secret included.
    pub fn reveal(&self) -> String {
        let address = self.hub.to_string();
        let mut body = [&self.hub_key.0, &self.secret.0, address.as_bytes()].concat();
        body.extend(checksum(self.role, &body));
        let body = BASE32_NOPAD.encode(&body).to_ascii_lowercase();
        format!("{PREFIX}{FORMAT}-{}-{body}", self.role)
    }

    fn parse_body(text: &str) -> Option<Self> {
        let (role, body) = Role::ALL
            .into_iter()
            .find_map(|role| Some((role, text.strip_prefix(role.name())?)))?;
        let body = BASE32_NOPAD.decode(body.to_ascii_uppercase().as_bytes());
        let body = body.ok()?;
        let (body, sum) = body.split_last_chunk()?;
        if checksum(role, body) != *sum {
            return None;
        }
        let (hub_key, rest) = body.split_first_chunk()?;
        let (secret, address) = rest.split_first_chunk()?;
        Some(Self {
            hub: str::from_utf8(address).ok()?.parse().ok()?,
            hub_key: PublicKey(*hub_key),
            role,
            secret: Secret(*secret),
        })
    }
}

fn checksum(role: Role, body: &[u8]) -> [u8; 4] {
    digest(&[role.name().as_bytes(), body])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticket() -> Ticket {
        Ticket {
            hub: "hub.example:7".parse().unwrap(),
            hub_key: PublicKey([1; 32]),
            role: Role::Provider,
            secret: Secret([0xab; 32]),
        }
    }

    #[test]
    fn survives_pasting_and_saving() {
        let text = ticket().reveal();
        let wrapped = text.as_bytes().chunks(30).collect::<Vec<_>>();
        let utf16 = format!("\u{feff}{text}\r\n");
        for variant in [
            text.clone().into_bytes(),
            format!("\u{feff}  \"{text}\"\u{a0}\r\n\r\n").into_bytes(),
            text.to_uppercase().into_bytes(),
            wrapped.join(&b"\r\n> "[..]),
            utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ] {
            assert_eq!(Ticket::parse(&variant), Ok(ticket()));
        }
    }

    #[test]
    fn every_cut_and_every_typo_is_noticed() {
        let text = ticket().reveal().into_bytes();
        for at in 0..text.len() {
            assert!(Ticket::parse(&text[..at]).is_err());
            let mut typo = text.clone();
            typo[at] = if typo[at] == b'q' { b'r' } else { b'q' };
            assert!(Ticket::parse(&typo).is_err());
        }
    }

    #[test]
    fn another_format_is_named() {
        let text = ticket().reveal().replacen('1', "12", 1);
        assert_eq!(Ticket::parse(text.as_bytes()), Err(TicketError::Format(12)));
    }

    #[test]
    fn debug_hides_the_secret() {
        assert!(!format!("{:?}", ticket()).contains("171"));
    }
}
