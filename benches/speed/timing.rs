//! Timing commands against each other.

use std::process::{Command, Stdio};
use std::time::Instant;

/// The median wall time of each command, in milliseconds.
///
/// They run in turn, so that a drift of the machine touches all alike, and in a changing order, so
/// that none always pays for the clean-up that the kernel does after another.
pub fn medians<const N: usize>(rounds: usize, commands: [&dyn Fn() -> Command; N]) -> [f64; N] {
    let warm_up = rounds.div_ceil(20);
    let mut times = [(); N].map(|()| Vec::new());
    let mut order: [usize; N] = std::array::from_fn(|index| index);
    let mut seed = 1u64;
    for round in 0..warm_up + rounds {
        for last in (1..N).rev() {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            order.swap(last, (seed >> 33) as usize % (last + 1));
        }
        for index in order {
            let time = milliseconds(&mut commands[index]());
            if round >= warm_up {
                times[index].push(time);
            }
        }
    }
    times.map(median)
}

/// The wall time of one run, which has to succeed.
pub fn milliseconds(command: &mut Command) -> f64 {
    command.stdout(Stdio::null()).stderr(Stdio::inherit());
    let start = Instant::now();
    let status = command.status().unwrap();
    let time = start.elapsed();
    assert!(status.success(), "{command:?}: {status}");
    time.as_secs_f64() * 1e3
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
