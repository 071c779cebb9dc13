//! A put and a get through the loaded exit, beside the same without it and the bare cipher.

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, Throughput};
use mqseal_benches::{Loop, OpenSsl, SIZES, sandbox, site};

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
        .configure_from_args();
    let (quiet, audited) = (site(false, ""), site(true, ""));
    let mut group = criterion.benchmark_group("put and get");
    for (size, name) in SIZES {
        group.throughput(Throughput::Bytes(size as u64));
        let exits = [
            ("no exit", None),
            ("exit", Some(quiet.stanza())),
            ("exit, audited", Some(audited.stanza())),
        ];
        for (label, exit) in exits {
            let mut program = Loop::new(&sandbox(exit, "PAY.Q"), "PAY.Q", size, 4096);
            group.bench_function(BenchmarkId::new(label, name), |timer| {
                timer.iter(|| program.round_trip())
            });
        }
        let mut bare = OpenSsl::new(size).expect("OpenSSL 3 is installed");
        group.bench_function(BenchmarkId::new("OpenSSL alone", name), |timer| {
            timer.iter(|| bare.round_trip())
        });
    }
    group.finish();
}
