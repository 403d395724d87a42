//! A lane's frames and numbering, driven by a peer that may send anything.

use crate::frame::{Item, Kind, Parser};
use crate::ledger::{Inbox, Outbox};

pub struct Lost;

impl Lost {
    pub fn violation(_: impl std::fmt::Display) -> Self {
        Self
    }
}

pub fn feed(bytes: &[u8]) {
    let (mut parser, mut inbox, mut outbox) =
        (Parser::default(), Inbox::default(), Outbox::default());
    let cut = bytes.first().map_or(1, |first| usize::from(*first) + 1);
    let _ = bytes
        .get(1..)
        .unwrap_or_default()
        .chunks(cut)
        .try_for_each(|part| {
            outbox.copy(part);
            outbox.emit(outbox.sendable().min(7), &mut |_| {})?;
            parser.feed(part, |item| match item {
                Item::Bytes(bytes) => inbox.receive(bytes, &mut &mut [0; 5][..]),
                Item::Control(Kind::Resume, received) => outbox.resume(received),
                Item::Control(_, consumed) => outbox.acknowledge(consumed),
            })
        });
}
