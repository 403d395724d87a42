//! No input may panic a decoder, and what is decoded must encode to the same message again.

#![no_main]

use ldgpu_link::address::Address;
use ldgpu_link::message::{self, Answer, FromProvider, Request, ToProvider};
use ldgpu_link::preamble::{Preamble, Reply};
use ldgpu_link::text::printable;
use ldgpu_link::ticket::Ticket;
use serde::Serialize;
use serde::de::DeserializeOwned;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((decoder, bytes)) = input.split_first() else {
        return;
    };
    match decoder % 8 {
        0 => drop(round_trip::<Request>(bytes)),
        1 => drop(round_trip::<FromProvider>(bytes)),
        2 => drop(round_trip::<ToProvider>(bytes)),
        3 => {
            if let Some(Err(refusal)) = round_trip::<Answer>(bytes) {
                assert_eq!(refusal.to_string().matches(char::is_control).count(), 1);
            }
        }
        4 => drop(bytes.first_chunk().map(Preamble::decode)),
        5 => drop(Reply::decode(bytes)),
        6 => drop(Ticket::parse(bytes)),
        _ => {
            let text = String::from_utf8_lossy(bytes);
            assert!(!printable(&text).contains(char::is_control));
            if let Ok(address) = text.parse::<Address>() {
                assert_eq!(address.to_string().parse().ok(), Some(address));
            }
        }
    }
});

fn round_trip<T: Serialize + DeserializeOwned>(body: &[u8]) -> Option<T> {
    let decoded: T = message::decode(body).ok()?;
    let frame = message::encode(&decoded).unwrap();
    let again: T = message::decode(&frame[4..]).unwrap();
    assert_eq!(message::encode(&again).unwrap(), frame);
    Some(decoded)
}
