//! Samplers.

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::{Outcome, cl, require};

use super::c::{Answer, Properties, Raw, made};
use super::counted;
use crate::core::{self, Sampler, find};

const MODES: [u32; 3] = [
    cl::CL_SAMPLER_NORMALIZED_COORDS,
    cl::CL_SAMPLER_ADDRESSING_MODE,
    cl::CL_SAMPLER_FILTER_MODE,
];

counted!(Sampler, clRetainSampler, clReleaseSampler);

#[entry(clCreateSampler)]
fn create(context: Raw, normalized: u32, addressing: u32, filter: u32) -> Outcome<Raw> {
    made(Sampler::new(
        find(context)?,
        [normalized, addressing, filter],
        Vec::new(),
    ))
}

#[entry(clCreateSamplerWithProperties)]
fn create_with_properties(context: Raw, properties: Properties<u64>) -> Outcome<Raw> {
    let (context, mut given) = (find(context)?, [false; 3]);
    let mut modes = [cl::CL_TRUE, cl::CL_ADDRESS_CLAMP, cl::CL_FILTER_NEAREST];
    for pair in properties.pairs().chunks_exact(2) {
        let position = MODES
            .iter()
            .position(|name| u64::from(*name) == pair[0])
            .ok_or(cl::CL_INVALID_VALUE)?;
        require(
            !std::mem::replace(&mut given[position], true),
            cl::CL_INVALID_VALUE,
        )?;
        modes[position] = u32::try_from(pair[1]).map_err(|_| cl::CL_INVALID_VALUE)?;
    }
    made(Sampler::new(context, modes, properties.0))
}

#[entry(clGetSamplerInfo)]
fn info(sampler: Raw, name: u32, answer: Answer) -> Outcome {
    let sampler = find::<Sampler, _>(sampler)?;
    match name {
        cl::CL_SAMPLER_REFERENCE_COUNT => answer.value(core::count(&*sampler)),
        cl::CL_SAMPLER_CONTEXT => answer.handle(Some(&sampler.context)),
        cl::CL_SAMPLER_PROPERTIES => answer.list(&sampler.properties),
        _ => answer.value(
            sampler.modes[MODES
                .iter()
                .position(|mode| *mode == name)
                .ok_or(cl::CL_INVALID_VALUE)?],
        ),
    }
}
