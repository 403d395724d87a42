//! Samplers.

use std::sync::Arc;

use ldgpu_opencl_protocol::{Outcome, Request, SamplerId};
use ldgpu_stream::Payload;

use super::handle::handle;
use super::{Context, Header};

#[repr(C)]
pub(crate) struct Sampler {
    header: Header,
    pub(crate) id: SamplerId,
    pub(crate) context: Arc<Context>,
    /// Its normalisation, addressing mode and filter mode.
    pub(crate) modes: [u32; 3],
    /// The list that the program gave, with its terminator.
    pub(crate) properties: Vec<u64>,
}
handle!(Sampler, CL_INVALID_SAMPLER);

impl Sampler {
    pub(crate) fn new(
        context: Arc<Context>,
        modes: [u32; 3],
        properties: Vec<u64>,
    ) -> Outcome<Arc<Self>> {
        let id = SamplerId(context.session.name());
        let sampler = Arc::new(Self {
            header: Header::default(),
            id,
            context,
            modes,
            properties,
        });
        let context = &sampler.context;
        let in_doubt = context.samplers.recall(&modes).is_none();
        context.session.tell(
            Request::CreateSampler(id, context.id, modes),
            Payload::NONE,
            in_doubt,
        )?;
        context.samplers.remember(modes, ());
        Ok(sampler)
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.context.session.release(self.id);
    }
}
