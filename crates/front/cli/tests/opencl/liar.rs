//! A provider cannot make a client write anything but what its program named, while it named it.

use std::sync::Arc;
use std::time::Duration;

use ldgpu_link::ticket::Ticket;
use ldgpu_link::{Acceptor, Device, Platform};
use ldgpu_opencl_protocol::{
    API, ByteBuf, CHUNK, Chunk, DeviceDescription, Envelope, Facts, Operation, PlatformDescription,
    Reply, Request, VERSION, cl,
};
use ldgpu_provider::{Config, Direct, Launcher, Offered, Provider};
use ldgpu_stream::{Lane, Lost, Payload, Server};

use crate::harness::*;
use crate::support::*;

const LIES: [&str; 4] = ["too-long", "no-bytes", "after-the-end", "stray-chunk"];

#[test]
fn a_lying_worker_is_dropped_and_touches_nothing() {
    // This program is also the worker.
    if let Ok(lie) = std::env::var("LIE") {
        let serve = move |number, lane: Arc<Lane>| drop(tell(&lie, number, &lane));
        Server::run(
            Acceptor::inherited().unwrap(),
            VERSION,
            Duration::from_secs(1),
            || 0,
            serve,
        )
        .unwrap();
        return;
    }
    let (pool, runtime) = (Pool::new(&[]), tokio::runtime::Runtime::new().unwrap());
    let config = Config {
        ticket: Ticket::parse(pool.ticket("liar", "provider").as_bytes()).unwrap(),
        name: "liar".into(),
        platforms: LIES.map(offer).into(),
        direct: Some(Direct::default()),
        session_limit: 8,
        launcher: Launcher {
            program: "/bin/sh".into(),
            arguments: vec!["-c".into(), r#"LIE=$1 exec "$2" liar::"#.into()],
            confinement: None,
        },
        cache: pool.home("cache"),
        private: false,
    };
    runtime.spawn(runtime.block_on(Provider::start(config)).unwrap().serve());
    for lie in LIES {
        let output = passes(Daemon::start(&mut scenario(
            pool.run(&["--device", lie]),
            &["is_lied_to", lie],
        )));
        assert!(
            output.contains("the peer broke the protocol"),
            "{lie}: {output}"
        );
    }
}

fn offer(lie: &str) -> Offered {
    let number = |value: u64| Ok(ByteBuf::from(value.to_le_bytes()));
    let text = |name| (name, Ok(ByteBuf::from("cl_khr_icd\0")));
    let device = Facts(
        [
            (cl::CL_DEVICE_TYPE, number(cl::CL_DEVICE_TYPE_GPU)),
            (cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE, number(1 << 30)),
        ]
        .into(),
    );
    let description = PlatformDescription {
        facts: Facts(
            [cl::CL_PLATFORM_EXTENSIONS, cl::CL_PLATFORM_ICD_SUFFIX_KHR]
                .map(text)
                .into(),
        ),
        devices: vec![DeviceDescription {
            facts: device,
            default: true,
        }],
        cores: 1,
        memory_limit: None,
    };
    let devices = vec![Device {
        name: lie.into(),
        kind: "GPU".into(),
        memory: 0,
    }];
    let program = std::env::current_exe().unwrap();
    Offered {
        platform: Platform {
            api: API.into(),
            name: lie.into(),
            devices,
            description: description.encode().unwrap(),
        },
        worker_arguments: vec![lie.into(), program.into()],
        driver_files: Vec::new(),
    }
}

/// Serves one lane as a worker would, apart from the lie.
fn tell(lie: &str, number: usize, lane: &Lane) -> Result<(), Lost> {
    let (mut reader, mut read) = (lane.claim(), None);
    let bytes = |length| Payload::Lent(Arc::new(vec![9; length]), 0..length);
    loop {
        if number > 0 {
            let (Chunk { transfer, .. }, _) = reader.receive()?;
            lane.send(&Chunk { transfer, index: 2 }, bytes(CHUNK));
            continue;
        }
        let (Envelope { call, request }, _) = reader.receive()?;
        if let Some(call) = call {
            lane.send(&Reply::Answer(call, Ok(ByteBuf::new())), Payload::NONE);
        }
        let Request::Enqueue(command) = request else {
            continue;
        };
        let Some(event) = command.event else { continue };
        let length = match (lie, command.operation) {
            (_, Operation::BulkRead(..)) => continue,
            ("too-long", _) => 32,
            ("no-bytes", _) => 0,
            _ => 16,
        };
        // Every report is about the first command, even once that has ended.
        lane.send(
            &Reply::Completed(*read.get_or_insert(event), 0, None),
            bytes(length),
        );
    }
}
