//! Keeps images channels-last between convolutions, whose vectors run along the channels.
//!
//! Only a buffer that never leaves the plan can be, and the kernels see just another view of it.

use fuel_core::{Shape, View, kernel::Family};

use super::{Layout, Task};

/// With fewer channels, a vector of them would be partly idle.
const MIN_CHANNELS: usize = 16;

/// Turns each buffer that only convolutions and pools write and read, but for the `results`.
pub(super) fn choose(tasks: &mut [Task], is_result: &[bool]) {
    let has_windows =
        |task: &Task| matches!(task.code.kernel.family, Family::Conv { .. } | Family::Pool(_));
    let mut is_turned = vec![false; is_result.len()];
    for task in tasks.iter() {
        for write in &task.writes {
            is_turned[write.buffer] =
                has_windows(task) && write.layout == Layout::RowMajor && !is_result[write.buffer];
        }
        for (input, read) in task.reads.iter().enumerate() {
            let is_filters = (1..task.code.kernel.family.head_inputs()).contains(&input);
            is_turned[read.buffer] &= has_windows(task) && read.via == read.buffer && !is_filters;
        }
    }
    for task in tasks {
        for write in task.writes.iter_mut().filter(|write| is_turned[write.buffer]) {
            write.layout = Layout::ChannelsLast;
        }
        task.reads.iter_mut().for_each(|read| read.is_channels_last = is_turned[read.buffer]);
    }
}

/// Where such a buffer has the elements of `shape`.
pub(crate) fn view(shape: &Shape) -> View {
    match *shape.dims() {
        [images, channels, height, width] if channels >= MIN_CHANNELS => {
            let strides = [height * width * channels, 1, width * channels, channels];
            View::new([images, channels, height, width].into_iter().zip(strides), 0)
        }
        _ => shape.into(),
    }
}
