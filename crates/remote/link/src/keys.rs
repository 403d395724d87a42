//! Secrets, the Ed25519 keys that derive from them, and the tokens that name things on the wire.
//!
//! No type here shows a secret or a whole token through `Debug` or `Display`.

use std::{fmt, io};

use aws_lc_rs::digest::{Context, SHA256};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use data_encoding::HEXLOWER;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Random bytes from which a key pair derives.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(#[serde(with = "bytes")] pub(crate) [u8; 32]);

impl Secret {
    /// Draws a new secret from the system's generator.
    pub fn generate() -> io::Result<Self> {
        random().map(Self)
    }

    /// The key by which others know the holder.
    pub fn public_key(&self) -> io::Result<PublicKey> {
        let pair = self.key_pair()?;
        let bytes = pair.public_key().as_ref().try_into();
        bytes.map(PublicKey).map_err(io::Error::other)
    }

    pub(crate) fn key_pair(&self) -> io::Result<Ed25519KeyPair> {
        Ed25519KeyPair::from_seed_unchecked(&self.0).map_err(io::Error::other)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// An Ed25519 public key. It displays as hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PublicKey(#[serde(with = "bytes")] pub(crate) [u8; 32]);

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&HEXLOWER.encode(&self.0))
    }
}

/// An unguessable name for a session, a relay call or one run of a provider.
///
/// It gets a connection as far as a TLS handshake, and no further. It displays as a short label,
/// from which it cannot be recovered.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Token(pub(crate) [u8; 16]);

impl Token {
    /// Draws a new token from the system's generator.
    pub fn generate() -> io::Result<Self> {
        random().map(Self)
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&HEXLOWER.encode(&digest::<4>(&[&self.0])))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Token({self})")
    }
}

/// Names a provider across its restarts, and apart from any other that has the same private address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProviderId(pub(crate) [u8; 16]);

impl ProviderId {
    /// The provider that holds the ticket `key` and calls itself `name`.
    pub fn new(key: &PublicKey, name: &str) -> Self {
        Self(digest(&[&key.0, name.as_bytes()]))
    }
}

/// A file name that stands for `text`, whatever that holds.
pub fn file_name(text: &str) -> String {
    HEXLOWER.encode(&digest::<16>(&[text.as_bytes()]))
}

/// The first `N` bytes of the SHA-256 of `parts`.
pub(crate) fn digest<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    const { assert!(N <= 32) };
    let mut context = Context::new(&SHA256);
    parts.iter().for_each(|part| context.update(part));
    let hash = context.finish();
    std::array::from_fn(|index| hash.as_ref()[index])
}

fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| io::Error::other("no random numbers"))?;
    Ok(bytes)
}

/// Keys are hexadecimal in files and plain bytes on the wire.
mod bytes {
    use serde::de::Error;

    use super::{Deserialize, Deserializer, HEXLOWER, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(key: &[u8; 32], to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            HEXLOWER.encode(key).serialize(to)
        } else {
            key.serialize(to)
        }
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<[u8; 32], D::Error> {
        if !from.is_human_readable() {
            return Deserialize::deserialize(from);
        }
        let bytes = HEXLOWER.decode(String::deserialize(from)?.as_bytes());
        let key = bytes.ok().and_then(|bytes| bytes.try_into().ok());
        key.ok_or_else(|| D::Error::custom("expected 64 hexadecimal digits"))
    }
}
