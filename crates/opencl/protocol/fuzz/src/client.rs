//! What a client decodes: a provider's replies and description, and a program's source and options.

#![no_main]
#![allow(dead_code, reason = "the modules are borrowed whole")]

#[path = "../../../../remote/stream/src/frame.rs"]
mod frame;
mod lane;
#[path = "../../../../remote/stream/src/ledger.rs"]
mod ledger;
#[path = "../../../client/src/includes/lexer.rs"]
mod lexer;
#[path = "../../../client/src/includes/macros.rs"]
mod macros;
#[path = "../../../client/src/includes/options.rs"]
mod options;

use lane::Lost;
use ldgpu_opencl_protocol::{Built, Facts, Loaded, PlatformDescription, Reply};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    lane::feed(bytes);
    if let Ok(Reply::Answer(_, Ok(answer))) = postcard::from_bytes(bytes) {
        let _ = postcard::from_bytes::<Loaded>(&answer);
        let built = postcard::from_bytes::<Built>(&answer);
        built
            .iter()
            .flat_map(|built| &built.devices)
            .for_each(|(_, facts)| read(facts));
    }
    PlatformDescription::decode(bytes)
        .iter()
        .for_each(|platform| read(&platform.facts));
    let mut macros = macros::Macros::default();
    for definition in options::read(bytes).definitions {
        macros.define(&lexer::tokens(&definition));
    }
    for directive in lexer::directives(bytes) {
        assert!(bytes.get(directive.span).is_some());
        if directive.defines {
            macros.define(&directive.operand);
        } else {
            macros.expansions(&directive.operand);
        }
    }
});

fn read(facts: &Facts) {
    for name in facts.0.keys() {
        let _ = (
            facts.value::<[usize; 3]>(*name),
            facts.list::<u32>(*name),
            facts.text(*name),
        );
    }
}
