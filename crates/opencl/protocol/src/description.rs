//! What a provider tells the hub about a platform, so that clients can list it without a session.

use std::collections::BTreeMap;

use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Outcome, VERSION, cl};

/// The device queries of `cl_khr_spirv_queries` whose results are pointers to strings. [`Facts`] hold
/// the strings themselves, one after another.
pub const STRING_LISTS: [u32; 2] = [0x12B9, 0x12BA];

/// A driver's answers to the queries on one object, by parameter name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Facts(pub BTreeMap<u32, Outcome<ByteBuf>>);

impl Facts {
    /// The answer as the driver gave it.
    pub fn get(&self, name: u32) -> Outcome<&[u8]> {
        let answer = self.0.get(&name).ok_or(cl::CL_INVALID_VALUE)?;
        answer
            .as_ref()
            .map(|bytes| bytes.as_slice())
            .map_err(|code| *code)
    }

    /// A value of fixed size, or zero where the driver has none.
    pub fn value<T: Pod>(&self, name: u32) -> T {
        let bytes = self.get(name).unwrap_or_default();
        bytemuck::try_pod_read_unaligned(bytes).unwrap_or_else(|_| T::zeroed())
    }

    /// An array, or an empty one.
    pub fn list<T: Pod>(&self, name: u32) -> Vec<T> {
        bytemuck::pod_collect_to_vec(self.get(name).unwrap_or_default())
    }

    /// A string, or an empty one.
    pub fn text(&self, name: u32) -> String {
        let bytes = self.get(name).unwrap_or_default();
        String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into()
    }

    /// Replaces an answer, if the driver gave one.
    pub fn amend(&mut self, name: u32, bytes: &[u8]) {
        if let Some(Ok(answer)) = self.0.get_mut(&name) {
            *answer = ByteBuf::from(bytes);
        }
    }
}

/// One device, as programs are to see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceDescription {
    /// Its `clGetDeviceInfo`, apart from handles and the reference count.
    pub facts: Facts,
    /// It is the platform's `CL_DEVICE_TYPE_DEFAULT`.
    pub default: bool,
}

/// One platform, as programs are to see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlatformDescription {
    /// Its `clGetPlatformInfo`.
    pub facts: Facts,
    /// The devices on offer.
    pub devices: Vec<DeviceDescription>,
    /// How many cores the provider has for encryption.
    pub cores: usize,
    /// The most bytes of device memory that a session may hold.
    pub memory_limit: Option<usize>,
}

impl PlatformDescription {
    /// The description, behind a version that every release can read.
    pub fn encode(&self) -> postcard::Result<Vec<u8>> {
        postcard::to_stdvec(&(VERSION, self))
    }

    /// Fails with the writer's version if it is another, and with none if the bytes are damaged.
    pub fn decode(bytes: &[u8]) -> Result<Self, Option<u64>> {
        match postcard::take_from_bytes(bytes).map_err(|_| None)? {
            (VERSION, rest) => postcard::from_bytes(rest).map_err(|_| None),
            (other, _) => Err(Some(other)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_release_s_description_gives_its_version() {
        let description = PlatformDescription {
            facts: Facts::default(),
            devices: Vec::new(),
            cores: 3,
            memory_limit: None,
        };
        let mut bytes = description.encode().unwrap();
        assert_eq!(PlatformDescription::decode(&bytes).unwrap().cores, 3);
        assert_eq!(PlatformDescription::decode(&bytes[..2]).unwrap_err(), None);
        bytes[0] = 99;
        assert_eq!(PlatformDescription::decode(&bytes).unwrap_err(), Some(99));
    }
}
