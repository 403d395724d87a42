//! The benchmarks behind the manual's figures, each beside its peer.

pub(crate) mod audit;
pub(crate) mod find;
mod link;
pub(crate) mod load;
pub(crate) mod remote;
mod table;

/// There must be at least one sample.
fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
