//! Acts on what the worker sends on the main lane, and on the loss of the session.

use std::sync::atomic::Ordering;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{ContextId, Reply};
use ldgpu_stream::{Lost, Reader};

use super::Session;
use crate::host;

impl Session {
    /// Reads whenever none of the program's threads is waiting.
    pub(super) fn stand_by(&'static self) {
        let lost = loop {
            if let Err(lost) = self
                .lane
                .stand_by()
                .and_then(|mut reader| self.read_replies(&mut reader))
            {
                break lost;
            }
        };
        self.fail(&lost);
    }

    pub(super) fn read_replies(&'static self, reader: &mut Reader) -> Result<(), Lost> {
        while reader.has_input() {
            match reader.receive()? {
                (Reply::Completed(id, status, times), length) if status <= 0 => {
                    let destination = lock(&self.schedule).destination(id);
                    let all = destination.filter(|(area, _)| area.bytes() == Some(length));
                    if length > 0 {
                        let received = all.and_then(|(_, region)| {
                            region.receive(0..length, |part| reader.read(part))
                        });
                        received.ok_or_else(|| {
                            Lost::violation("it sent bytes that were not asked for")
                        })??;
                    }
                    let landing = self.update(|schedule| {
                        schedule.reported(self, id, (status, times), length > 0)
                    })?;
                    if let Some(landing) = landing {
                        landing.wait();
                    }
                }
                (Reply::Answer(call, answer), 0) => {
                    self.update(|schedule| schedule.answer(call, answer));
                }
                (Reply::Failed(context, queue, code @ ..0), 0) => {
                    if self.update(|schedule| schedule.fail_queue(queue, code)) {
                        self.complain(context, code);
                    }
                }
                (Reply::Spoiled(id, code @ ..0), 0) => {
                    self.context(id)
                        .inspect(|context| context.spoiled.store(code, Ordering::Release));
                    self.complain(id, code);
                }
                (Reply::Notice(id, text), 0) => {
                    drop(self.context(id).inspect(|context| context.notify(&text)))
                }
                (Reply::Output(bytes), 0) => host::print(&bytes),
                _ => return Err(Lost::violation("a malformed reply")),
            }
        }
        // Completions may have let held commands go.
        self.lane.flush();
        Ok(())
    }

    fn context(&self, id: ContextId) -> Option<std::sync::Arc<super::Context>> {
        lock(&self.contexts).get(&id)?.upgrade()
    }

    fn complain(&self, context: ContextId, code: i32) {
        let text = format!(
            "a command failed on {} with error {code}",
            self.platform.offer.provider
        );
        self.context(context)
            .inspect(|context| context.notify(text.as_bytes()));
        host::warn(format_args!(
            "{text}\nhint: `ldgpu run --strict` gives a refused command's error to the call that made it"
        ));
    }

    /// Wakes every waiter with an error, and says why.
    pub(super) fn fail(&'static self, lost: &Lost) {
        self.client.lose(lost);
        let text = format!(
            "lost the session on {}: {lost}",
            self.platform.offer.provider
        );
        let first = self.update_from_aside(|schedule| {
            let first = !self.lost.swap(true, Ordering::AcqRel);
            if first {
                host::warn(&text);
            }
            schedule.abandon(self);
            first
        });
        let contexts: Vec<_> = lock(&self.contexts)
            .values()
            .filter(|_| first)
            .cloned()
            .collect();
        contexts
            .iter()
            .filter_map(|context| context.upgrade())
            .for_each(|context| context.notify(text.as_bytes()));
    }
}
