//! The frames inside a lane's TLS connection: a kind, a 64-bit value and, for data, a body.

use crate::Lost;

/// The most bytes of the stream that one frame carries.
pub(crate) const DATA_LIMIT: usize = 256 << 10;
/// This much is encrypted and sent at a time, so that the peer decrypts meanwhile. With its headers
/// it makes four records, and one of the kernel's largest packets.
pub(crate) const STRIDE: usize = 63 << 10;
pub(crate) const HEADER: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Opens every connection in both directions. Its form never changes.
    Version,
    /// The client's second frame: the count of its dials, times 256, plus the lane's number.
    Lane,
    /// How many bytes the sender has received, and so where the peer is to carry on.
    Resume,
    /// The worker's grace period in milliseconds.
    Grace,
    /// The length of the bytes that follow.
    Data,
    /// The length of the LZ4 block that follows.
    Compressed,
    /// How many bytes the sender has consumed. This frees the peer's copy and renews its credit.
    Acknowledge,
    /// As `Acknowledge`, and asks for one in return.
    Ping,
    /// The client is exiting, so the worker need not wait for it to come back. Each end echoes the first.
    Leaving,
    /// The peer's frames arrive so slowly that it should compress them.
    Slow,
}

const KINDS: [Kind; 10] = [
    Kind::Version,
    Kind::Lane,
    Kind::Resume,
    Kind::Grace,
    Kind::Data,
    Kind::Compressed,
    Kind::Acknowledge,
    Kind::Ping,
    Kind::Leaving,
    Kind::Slow,
];

pub(crate) fn header(kind: Kind, value: u64) -> [u8; HEADER] {
    let mut bytes = [kind as u8; HEADER];
    bytes[1..].copy_from_slice(&value.to_le_bytes());
    bytes
}

pub(crate) fn parse(bytes: [u8; HEADER]) -> Result<(Kind, u64), Lost> {
    let [kind, value @ ..] = bytes;
    let known = KINDS.get(usize::from(kind));
    let kind = known.ok_or_else(|| Lost::violation(format_args!("a frame of kind {kind}")))?;
    Ok((*kind, u64::from_le_bytes(value)))
}

pub(crate) enum Item<'a> {
    Control(Kind, u64),
    Bytes(&'a [u8]),
}

/// Splits plaintext into items, however it is cut up.
#[derive(Default)]
pub(crate) struct Parser {
    /// The part that has arrived of a header or of a compressed body.
    partial: Vec<u8>,
    remaining: usize,
    compressed: bool,
    /// The last frame of data was a whole stride, and so hardly the last of its batch.
    full: bool,
    expanded: Vec<u8>,
}

impl Parser {
    pub(crate) fn feed(
        &mut self,
        mut input: &[u8],
        mut take: impl FnMut(Item) -> Result<(), Lost>,
    ) -> Result<(), Lost> {
        while !input.is_empty() {
            let in_body = self.remaining > 0;
            let wanted = if in_body {
                self.remaining
            } else {
                HEADER - self.partial.len()
            };
            let (part, rest) = input.split_at(wanted.min(input.len()));
            input = rest;
            if !in_body {
                self.header(part, &mut take)?;
                continue;
            }
            self.remaining -= part.len();
            if !self.compressed {
                take(Item::Bytes(part))?;
                continue;
            }
            self.partial.extend_from_slice(part);
            if self.remaining == 0 {
                self.expanded.resize(DATA_LIMIT, 0);
                let length = lz4_flex::block::decompress_into(&self.partial, &mut self.expanded)
                    .map_err(Lost::violation)?;
                self.partial.clear();
                take(Item::Bytes(&self.expanded[..length]))?;
            }
        }
        Ok(())
    }

    /// Whether the sender had more to send at once, with nothing to compress first.
    pub(crate) fn is_promised_more(&self) -> bool {
        !self.compressed && (self.remaining > 0 || self.full)
    }

    fn header(
        &mut self,
        part: &[u8],
        take: &mut impl FnMut(Item) -> Result<(), Lost>,
    ) -> Result<(), Lost> {
        self.partial.extend_from_slice(part);
        let Ok(bytes) = self.partial.as_slice().try_into() else {
            return Ok(());
        };
        self.partial.clear();
        let (kind, value) = parse(bytes)?;
        if !matches!(kind, Kind::Data | Kind::Compressed) {
            return take(Item::Control(kind, value));
        }
        self.compressed = kind == Kind::Compressed;
        self.remaining = usize::try_from(value)
            .ok()
            .filter(|length| *length <= DATA_LIMIT)
            .ok_or_else(|| {
                Lost::violation(format_args!(
                    "a frame of {value} bytes; the limit is {DATA_LIMIT}"
                ))
            })?;
        self.full = self.remaining == STRIDE;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_read_the_same_however_they_are_cut() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut wire, mut bytes, mut pings) = (Vec::new(), Vec::new(), Vec::new());
            for _ in 0..20 {
                let data: Vec<u8> = (0..random.usize(..300)).map(|_| random.u8(..3)).collect();
                let (kind, body) = match random.u8(..3) {
                    0 => (Kind::Data, data.clone()),
                    1 => (Kind::Compressed, lz4_flex::block::compress(&data)),
                    _ => {
                        pings.push(random.u64(..));
                        wire.extend(header(Kind::Ping, pings[pings.len() - 1]));
                        continue;
                    }
                };
                wire.extend(header(kind, body.len() as u64));
                wire.extend(body);
                bytes.extend(data);
            }
            let (mut got_bytes, mut got_pings) = (Vec::new(), Vec::new());
            let mut parser = Parser::default();
            for part in wire.chunks(random.usize(1..50)) {
                let take = |item: Item| {
                    match item {
                        Item::Bytes(bytes) => got_bytes.extend_from_slice(bytes),
                        Item::Control(_, value) => got_pings.push(value),
                    }
                    Ok(())
                };
                parser.feed(part, take).unwrap();
            }
            assert_eq!((got_bytes, got_pings), (bytes, pings), "seed {seed}");
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_with_the_limit() {
        let error = Parser::default().feed(&header(Kind::Data, 1 << 40), |_| Ok(()));
        assert!(error.unwrap_err().0.contains("the limit is 262144"));
    }
}
