//! What a worker decodes, and the sizes that it works out from it.

#![no_main]
#![allow(dead_code, reason = "the modules are borrowed whole")]

#[path = "../../../../remote/stream/src/frame.rs"]
mod frame;
mod lane;
#[path = "../../../../remote/stream/src/ledger.rs"]
mod ledger;

use lane::Lost;
use ldgpu_opencl_protocol::{CHUNK, Chunk, Envelope, Operation, Request, Shape};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    lane::feed(bytes);
    let Ok((Envelope { request, .. }, rest)) = postcard::take_from_bytes(bytes) else {
        return;
    };
    match request {
        Request::Enqueue(command) => {
            if let Operation::BulkRead(area, _) | Operation::BulkWrite(area, _) = command.operation
                && let Ok(Chunk { index, .. }) = postcard::from_bytes(rest)
                && let Some((chunk, range)) = area.chunk(index)
            {
                assert!(range.len() <= CHUNK && Some(range.end) <= area.bytes());
                assert_eq!(chunk.bytes(), Some(range.len()));
            }
        }
        Request::CreateMemory(_, _, _, Shape::Image(image)) => _ = image.bytes(),
        _ => {}
    }
});
