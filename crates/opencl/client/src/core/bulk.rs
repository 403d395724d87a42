//! Moves large transfers over lanes of their own, each with one thread, so that encryption uses
//! several cores and small commands are not held up.

use std::convert::Infallible;
use std::sync::Arc;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{Area, Chunk, EventId};
use ldgpu_stream::{LANE_LIMIT, Lane, Lost, Payload};

use super::Session;
use crate::host::{self, Region};

impl Session {
    /// Sends every chunk of `source`, or with none asks for every chunk. This never blocks, and
    /// copies nothing.
    pub(super) fn start_chunks(
        &'static self,
        transfer: EventId,
        area: &Area,
        source: Option<&Arc<Region>>,
    ) {
        let lanes = self.bulk.get_or_init(|| {
            self.open_lanes()
                .inspect_err(|lost| self.client.lose(lost))
                .unwrap_or_default()
        });
        let chunks = (0..area.chunks()).filter_map(|index| Some((index, area.chunk(index)?.1)));
        for ((index, bytes), lane) in chunks.zip(lanes.iter().cycle()) {
            let payload =
                source.map_or(Payload::NONE, |source| Payload::Lent(source.clone(), bytes));
            lane.send(&Chunk { transfer, index }, payload);
        }
    }

    /// Both ends may share a machine, and the driver needs cores too.
    fn open_lanes(&'static self) -> Result<Vec<Arc<Lane>>, Lost> {
        let cores = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(self.platform.cores);
        let open = |number| {
            let lane = self.client.lane(number)?;
            let served = lane.clone();
            let serve = move || {
                let Err(lost) = self.receive_chunks(&served);
                self.fail(&lost);
            };
            host::spawn("ldgpu-bulk", Box::new(serve))
                .map_err(|error| Lost(format!("cannot start a thread: {error}")))?;
            Ok(lane)
        };
        (1..=(cores / 2).clamp(1, LANE_LIMIT - 1))
            .map(open)
            .collect()
    }

    fn receive_chunks(&'static self, lane: &Lane) -> Result<Infallible, Lost> {
        let mut reader = lane.claim();
        loop {
            let (chunk, length) = reader.receive::<Chunk>()?;
            let destination = lock(&self.schedule).destination(chunk.transfer);
            let received =
                destination.and_then(|(area, region)| match area.chunk(chunk.index)?.1 {
                    _ if length == 0 => Some(Ok(())),
                    bytes if bytes.len() == length => {
                        region.receive(bytes, |part| reader.read(part))
                    }
                    _ => None,
                });
            received.ok_or_else(|| Lost::violation("it sent a chunk that was not asked for"))??;
            if self.update(|schedule| schedule.landed(self, chunk.transfer)) {
                self.update_from_aside(|_| ());
            }
        }
    }
}
