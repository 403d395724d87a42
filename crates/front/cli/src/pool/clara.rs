//! CLara's `clarad` and `clarac`, as other spellings of `ldgpu hub` and `ldgpu provide`.

use std::ffi::OsString;
use std::path::Path;

use clap::Parser;
use ldgpu_link::address::Address;

/// Run a hub, as `ldgpu hub` does. Machines still need tickets: see `ldgpu ticket new`
#[derive(Parser)]
#[command(name = "clarad", version)]
struct Clarad {
    /// The address to listen on
    #[arg(short, value_name = "ADDR", default_value = "0.0.0.0")]
    address: Address,
    /// The port to listen on [default: 52428]
    #[arg(short)]
    port: Option<u16>,
    /// Give each client a platform to itself
    #[arg(short)]
    batch: bool,
}

/// Offer this machine's devices, as `ldgpu provide` does. It needs a ticket: see `ldgpu join`
#[derive(Parser)]
#[command(name = "clarac", version)]
struct Clarac {
    /// The hub's address [default: the one in the ticket]
    #[arg(short, value_name = "ADDR")]
    address: Option<Address>,
    /// The hub's port [default: 52428]
    #[arg(short, requires = "address")]
    port: Option<u16>,
    /// Offer only the device with this number
    #[arg(short, value_name = "N")]
    device: Option<u32>,
    /// List the devices with their numbers
    #[arg(short)]
    list: bool,
}

/// The command line of `ldgpu` that `typed` stands for, if the program has one of CLara's names.
pub(crate) fn translate(typed: Vec<OsString>) -> Vec<OsString> {
    let name = typed
        .first()
        .and_then(|program| Path::new(program).file_name()?.to_str());
    let at = |address: Address, port: Option<u16>| {
        let port = port.unwrap_or(address.port());
        address.with_port(port)
    };
    let mut words = vec!["ldgpu".to_owned()];
    match name {
        Some("clarad") => {
            let Clarad {
                address,
                port,
                batch,
            } = Clarad::parse_from(&typed);
            words.extend(["hub".to_owned(), format!("--listen={}", at(address, port))]);
            words.extend(batch.then(|| "--exclusive".to_owned()));
        }
        Some("clarac") => {
            let Clarac {
                address,
                port,
                device,
                list,
            } = Clarac::parse_from(&typed);
            words.push("provide".to_owned());
            words.extend(address.map(|address| format!("--hub={}", at(address, port))));
            words.extend(list.then(|| "--list".to_owned()));
            if let Some(number) = device {
                // One machine may run a `clarac` for each of its devices.
                let name = format!("--name={}/{number}", super::provide::host_name());
                words.extend([name, format!("--device=#{number}")]);
            }
        }
        _ => return typed,
    }
    words.into_iter().map(OsString::from).collect()
}
