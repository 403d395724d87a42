//! Version numbers, and sets of CUDA major versions.

use std::fmt;

use serde::{Serialize, Serializer};

/// Numbers joined by dots, such as `12.9` or `535.104.05`. They are ordered as numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    numbers: Box<[u32]>,
    text: Box<str>,
}

impl Version {
    /// The version at the start of `text`, whatever follows it.
    pub fn parse(text: &str) -> Option<Self> {
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
        let text = text[..end.unwrap_or(text.len())].trim_end_matches('.');
        let numbers = text.split('.').map(|number| number.parse().ok());
        Some(Self {
            numbers: numbers.collect::<Option<_>>()?,
            text: text.into(),
        })
    }

    pub(crate) fn new(major: u32, minor: u32) -> Self {
        Self {
            numbers: [major, minor].into(),
            text: format!("{major}.{minor}").into(),
        }
    }

    /// The first number.
    pub fn major(&self) -> u32 {
        self.numbers[0]
    }

    /// The second number.
    pub fn minor(&self) -> Option<u32> {
        self.numbers.get(1).copied()
    }

    /// Whether the numbers that both have are the same.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        self.numbers.iter().zip(&other.numbers).all(|(a, b)| a == b)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The major versions of CUDA that the catalogue describes, the newest first.
pub const CUDA_MAJORS: [u32; 3] = [13, 12, 11];

/// The major versions of CUDA that a file may belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Majors(u64);

impl Majors {
    /// Nothing is known, or the file is no part of CUDA.
    pub const ANY: Self = Self(u64::MAX);

    pub(crate) const fn only(major: u32) -> Self {
        Self::between(major, major)
    }

    pub(crate) const fn between(first: u32, last: u32) -> Self {
        if last < 63 {
            Self((2 << last) - (1 << first))
        } else {
            Self(0)
        }
    }

    /// Whether the file may belong to `major`.
    pub fn contains(self, major: u32) -> bool {
        self.0 & Self::only(major).0 != 0
    }

    /// The major version, if just one is possible.
    pub fn single(self) -> Option<u32> {
        self.0.is_power_of_two().then(|| self.0.ilog2())
    }

    /// Adds weaker evidence, which counts only where it does not contradict this.
    pub(crate) fn narrow(self, evidence: impl FnOnce() -> Option<Self>) -> Self {
        if self.single().is_some() {
            return self;
        }
        let both = evidence().map(|other| Self(self.0 & other.0));
        both.filter(|both| both.0 != 0).unwrap_or(self)
    }

    fn iter(self) -> impl Iterator<Item = u32> {
        (0..63).filter(move |major| self != Self::ANY && self.contains(*major))
    }
}

impl fmt::Display for Majors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let majors: Vec<String> = self.iter().map(|major| major.to_string()).collect();
        f.write_str(&majors.join(" or "))
    }
}

impl Serialize for Majors {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
