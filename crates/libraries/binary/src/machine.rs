//! What a file was built for.

use std::fmt;

use serde::Serialize;

/// A file format and a processor. A process can hold only files of its own machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Machine {
    /// The file format.
    pub format: Format,
    /// The processor.
    pub architecture: Architecture,
    /// Whether addresses have 64 bits.
    pub wide: bool,
}

/// The format of a program or shared library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Linux's.
    Elf,
    /// Windows's.
    Pe,
}

/// A processor family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Architecture {
    /// 64-bit x86.
    X86_64,
    /// 32-bit x86.
    X86,
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit Arm.
    Arm,
    /// Another, by the format's own number.
    Other(u16),
}

impl Machine {
    /// The machine of this process.
    pub const HOST: Self = Self {
        format: if cfg!(windows) {
            Format::Pe
        } else {
            Format::Elf
        },
        architecture: cfg_select! {
            target_arch = "x86_64" => Architecture::X86_64,
            target_arch = "x86" => Architecture::X86,
            target_arch = "aarch64" => Architecture::Aarch64,
            target_arch = "arm" => Architecture::Arm,
            _ => Architecture::Other(0),
        },
        wide: cfg!(target_pointer_width = "64"),
    };

    /// The name of the folder under `/usr/lib` in which Debian keeps this machine's libraries.
    pub fn multiarch(self) -> Option<&'static str> {
        match (self.architecture, self.wide) {
            (Architecture::X86_64, true) => Some("x86_64-linux-gnu"),
            (Architecture::X86_64, false) => Some("x86_64-linux-gnux32"),
            (Architecture::X86, _) => Some("i386-linux-gnu"),
            (Architecture::Aarch64, _) => Some("aarch64-linux-gnu"),
            (Architecture::Arm, _) => Some("arm-linux-gnueabihf"),
            (Architecture::Other(_), _) => None,
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.architecture {
            Architecture::X86_64 if self.wide => f.write_str("x86-64"),
            Architecture::X86_64 => f.write_str("x32"),
            Architecture::X86 => f.write_str("32-bit x86"),
            Architecture::Aarch64 => f.write_str("64-bit Arm"),
            Architecture::Arm => f.write_str("32-bit Arm"),
            Architecture::Other(number) => write!(f, "processor {number}"),
        }?;
        f.write_str(match self.format {
            Format::Elf => " Linux",
            Format::Pe => " Windows",
        })
    }
}
