//! Which relocations tie code to a fixed address or to a program, on x86-64 and AArch64.

use object::elf;

pub(super) enum Class {
    /// Holds an address in too few bits for the loader to fill in.
    Absolute(&'static str),
    /// Holds an offset into the program's own thread-local storage.
    LocalExec(&'static str),
    /// Holds a distance, so its symbol must end up in the same file.
    Relative,
    Independent,
}

#[inline]
pub(super) fn classify(machine: elf::Machine, relocation: elf::RelocationType) -> Class {
    macro_rules! classes {
        ($($class:ident: $($name:ident)*;)* _: $($relative:ident)*) => {
            match relocation {
                $($(elf::$name => Class::$class(stringify!($name)),)*)*
                $(elf::$relative => Class::Relative,)*
                _ => Class::Independent,
            }
        };
    }
    match machine {
        elf::EM_X86_64 => classes! {
            Absolute: R_X86_64_32 R_X86_64_32S R_X86_64_16 R_X86_64_8;
            LocalExec: R_X86_64_TPOFF32;
            _: R_X86_64_PC32
        },
        elf::EM_AARCH64 => classes! {
            Absolute: R_AARCH64_ABS32 R_AARCH64_ABS16 R_AARCH64_MOVW_UABS_G0_NC
                R_AARCH64_MOVW_UABS_G1_NC R_AARCH64_MOVW_UABS_G2_NC R_AARCH64_MOVW_UABS_G3;
            LocalExec: R_AARCH64_TLSLE_ADD_TPREL_HI12;
            _: R_AARCH64_ADR_PREL_PG_HI21
        },
        _ => Class::Independent,
    }
}
