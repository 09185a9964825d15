//! Times every row on every device, as `<device>/<row>`. An argument filters them:
//!
//! ```text
//! cargo bench -p fuel-benches -- cpu/matmul
//! ```

use anyhow::Result;
use criterion::{Criterion, SamplingMode};
use fuel_benches::operands::write_task;
use fuel_benches::rows::Row;
use fuel_benches::worker::Runner;
use fuel_tensor::{Device, DeviceLocation};
use tempfile::TempDir;

fn prepare(row: &Row, location: DeviceLocation) -> Result<Runner> {
    let folder = TempDir::new()?;
    Runner::new(&write_task(row, None, folder.path())?, &Device::new(location)?)
}

fn main() {
    // A call of the largest rows takes a good part of a second.
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    for location in Device::detect_all_devices() {
        let mut group = criterion.benchmark_group(location.to_string());
        group.sampling_mode(SamplingMode::Flat);
        for row in Row::all() {
            // Made on first use, so that a row that is filtered out downloads nothing.
            let mut runner = None;
            group.bench_function(row.to_string(), |bencher| {
                let runner =
                    runner.get_or_insert_with(|| prepare(&row, location).expect("the row loads"));
                bencher.iter_custom(|calls| {
                    (0..calls).map(|_| runner.call().expect("the row runs").1).sum()
                });
            });
        }
        group.finish();
    }
    criterion.final_summary();
}
