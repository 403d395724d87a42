//! Messages on a lane: two 32-bit lengths, a head in postcard, and a payload that is never copied
//! into the head.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Lane, Lost, Reader, Source};

/// The most bytes in a message's head, which holds sources and program binaries.
pub const MESSAGE_LIMIT: usize = 512 << 20;

/// Memory is taken in steps of this size, as bytes arrive and not on the peer's word.
const STEP: usize = 1 << 20;

/// The bytes that follow a message's head.
pub enum Payload<'a> {
    /// Copied at once.
    Copied(&'a [u8]),
    /// Read when they are sent, and perhaps again.
    Lent(Arc<dyn Source>, Range<usize>),
}

impl<'a> Payload<'a> {
    /// No payload.
    pub const NONE: Self = Self::Copied(&[]);

    /// Bytes that the lane may keep. Only long ones are worth not copying.
    pub fn of(bytes: &'a mut Vec<u8>) -> Self {
        match bytes.len() {
            length if length > 16 << 10 => Self::Lent(Arc::new(std::mem::take(bytes)), 0..length),
            _ => Self::Copied(bytes),
        }
    }
}

impl Lane {
    /// Appends a message without blocking. It leaves at a [`Lane::flush`], and from a client within 200 µs.
    /// Returns false if the caller should [`Lane::wait_for_room`] once it holds no locks.
    pub fn send(&self, head: &impl Serialize, payload: Payload) -> bool {
        thread_local!(static SPARE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        // Programs call from exit handlers, when thread-local storage is gone.
        let mut bytes = SPARE.try_with(RefCell::take).unwrap_or_default();
        bytes.clear();
        bytes.resize(8, 0);
        let payload_length = match &payload {
            Payload::Copied(bytes) => bytes.len(),
            Payload::Lent(_, range) => range.len(),
        };
        let encoded = postcard::to_io(head, &mut bytes).is_ok();
        let lengths = [bytes.len() - 8, payload_length];
        if !encoded || lengths.iter().any(|length| *length > MESSAGE_LIMIT) {
            self.lose(too_large(lengths[0].max(lengths[1])));
            return true;
        }
        for (field, length) in bytes.chunks_mut(4).zip(lengths) {
            field.copy_from_slice(&length.to_le_bytes()[..4]);
        }
        let has_room = self.append(|outbox| {
            outbox.copy(&bytes);
            match payload {
                Payload::Copied([]) => {}
                Payload::Copied(bytes) => outbox.copy(bytes),
                Payload::Lent(source, range) => outbox.lend(source, range),
            }
        });
        if bytes.capacity() <= STEP {
            let _ = SPARE.try_with(|spare| spare.replace(bytes));
        }
        has_room
    }
}

impl Reader<'_> {
    /// Reads a message's head. Returns it with the length of the payload, which the caller must read.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<(T, usize), Lost> {
        let mut lengths = [[0; 4]; 2];
        self.read(lengths.as_flattened_mut())?;
        let [head, payload] = lengths.map(|field| u32::from_le_bytes(field) as usize);
        if head.max(payload) > MESSAGE_LIMIT {
            return Err(too_large(head.max(payload)));
        }
        let mut bytes = std::mem::take(&mut self.scratch);
        bytes.clear();
        while bytes.len() < head {
            let filled = bytes.len();
            bytes.resize(head.min(filled + STEP), 0);
            self.read(&mut bytes[filled..])?;
        }
        let message = postcard::from_bytes(&bytes).map_err(Lost::violation)?;
        if bytes.len() <= STEP {
            self.scratch = bytes;
        }
        Ok((message, payload))
    }

    /// Reads `length` bytes and drops them.
    pub fn skip(&mut self, mut length: usize) -> Result<(), Lost> {
        let mut bin = vec![0; length.min(STEP)];
        while length > 0 {
            let part = length.min(STEP);
            self.read(&mut bin[..part])?;
            length -= part;
        }
        Ok(())
    }
}

fn too_large(length: usize) -> Lost {
    Lost(format!(
        "a message of {length} bytes is over the limit of {MESSAGE_LIMIT}"
    ))
}
