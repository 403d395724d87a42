//! Records a timeline of calls, waits and device time, for `ldgpu run --trace`.
//!
//! Each line is one event of Chrome's trace format, written at once so that a crash loses nothing.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{ContextId, QueueId, Times, cl, settings};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::time::ClockId;
use serde_json::json;

use super::Event;

pub(crate) struct Trace {
    file: Option<File>,
    /// For each context, the least that the host's clock has been ahead of the device's, in µs. A
    /// report arrives after its command ends, so this is the best estimate of their difference.
    offsets: Mutex<FxHashMap<ContextId, f64>>,
    named: Mutex<FxHashSet<QueueId>>,
}

/// What a command works on.
pub(super) struct Subject {
    pub(super) kernel: Option<String>,
    /// How much it moves between the host and the device.
    pub(super) bytes: Option<usize>,
}

impl Default for Trace {
    fn default() -> Self {
        let open = |folder| {
            File::options()
                .create(true)
                .append(true)
                .open(Path::new(&folder).join(std::process::id().to_string()))
        };
        Self {
            file: std::env::var_os(settings::TRACE).and_then(|folder| open(folder).ok()),
            offsets: Mutex::default(),
            named: Mutex::default(),
        }
    }
}

impl Trace {
    pub(crate) fn is_on(&self) -> bool {
        self.file.is_some()
    }

    /// Something on this thread that has just ended.
    pub(crate) fn span(&self, name: &str, began: Instant) {
        if self.is_on() {
            let length = began.elapsed().as_secs_f64() * 1e6;
            let (thread, start) = (rustix::thread::gettid().as_raw_nonzero(), now() - length);
            let labels = format_args!(r#""name":"{name}","tid":{thread}"#);
            self.write(labels, start, length);
        }
    }

    /// A command, on its queue's own track.
    pub(super) fn device(&self, event: &Event, subject: Subject, times: &Times) {
        let (Some(queue), [_, _, Ok(start), Ok(end), _]) = (&event.queue, times) else {
            return;
        };
        let (start, end) = (*start as f64 / 1e3, *end as f64 / 1e3);
        let mut offsets = lock(&self.offsets);
        let offset = offsets.entry(event.context.id).or_insert(f64::MAX);
        *offset = offset.min(now() - end);
        let category = match event.kind {
            cl::CL_COMMAND_NDRANGE_KERNEL | cl::CL_COMMAND_TASK => "kernel",
            cl::CL_COMMAND_READ_BUFFER
            | cl::CL_COMMAND_READ_BUFFER_RECT
            | cl::CL_COMMAND_READ_IMAGE => "download",
            cl::CL_COMMAND_WRITE_BUFFER
            | cl::CL_COMMAND_WRITE_BUFFER_RECT
            | cl::CL_COMMAND_WRITE_IMAGE => "upload",
            cl::CL_COMMAND_MAP_BUFFER | cl::CL_COMMAND_MAP_IMAGE | cl::CL_COMMAND_SVM_MAP => "map",
            cl::CL_COMMAND_UNMAP_MEM_OBJECT | cl::CL_COMMAND_SVM_UNMAP => "unmap",
            cl::CL_COMMAND_FILL_BUFFER | cl::CL_COMMAND_FILL_IMAGE => "fill",
            cl::CL_COMMAND_COPY_BUFFER
            | cl::CL_COMMAND_COPY_BUFFER_RECT
            | cl::CL_COMMAND_COPY_IMAGE
            | cl::CL_COMMAND_COPY_BUFFER_TO_IMAGE
            | cl::CL_COMMAND_COPY_IMAGE_TO_BUFFER => "copy",
            cl::CL_COMMAND_MARKER | cl::CL_COMMAND_BARRIER => return,
            _ => "device command",
        };
        // Linux numbers threads below this.
        let track = queue.id.0 + (1 << 22);
        if lock(&self.named).insert(queue.id) {
            self.line(format_args!(
                r#""ph":"M","name":"thread_name","tid":{track},"args":{{"name":"device queue {}"}}"#,
                queue.id.0
            ));
        }
        let name = json!(subject.kernel.as_deref().unwrap_or(category));
        let details = (subject.bytes).map_or(json!({}), |bytes| json!({ "bytes": bytes }));
        let labels =
            format_args!(r#""name":{name},"cat":"{category}","tid":{track},"args":{details}"#);
        self.write(labels, start + *offset, end - start);
    }

    fn write(&self, labels: std::fmt::Arguments, start: f64, length: f64) {
        self.line(format_args!(
            r#""ph":"X",{labels},"ts":{start:.3},"dur":{length:.3}"#
        ));
    }

    fn line(&self, fields: std::fmt::Arguments) {
        let line = format!("{{\"pid\":{},{fields}}}\n", std::process::id());
        let _ = self
            .file
            .as_ref()
            .map(|mut file| file.write_all(line.as_bytes()));
    }
}

/// Microseconds on a clock that all processes share.
fn now() -> f64 {
    let time = rustix::time::clock_gettime(ClockId::Monotonic);
    time.tv_sec as f64 * 1e6 + time.tv_nsec as f64 / 1e3
}
