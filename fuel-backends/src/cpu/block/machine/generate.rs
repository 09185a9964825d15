//! The instructions whose values come from the tile's place or shape.

use std::slice;

use fuel_core::{DType, Scalar, WithDType};

use super::{Action, Instr, Lanes, Machine, Place, Region, Tile};
use crate::cpu::block::random;

impl Machine<'_> {
    pub(super) unsafe fn generate(&self, instr: &Instr, tile: &Tile, region: Region) -> Lanes {
        let (context, size) = (self.context, instr.dtype.size_in_bytes());
        let flat = Place { region: &region, lines: &Region::run(region.start, region.len()) };
        let result = self.destination(instr, flat).address.cast_mut();
        // SAFETY: the destination has room for the region, and nothing else is using it.
        let bytes = unsafe { slice::from_raw_parts_mut(result, region.len() * size) };
        let rows = region.row_starts().zip(bytes.chunks_exact_mut(region.columns * size));
        match instr.action {
            Action::Position => {
                rows.for_each(|((start, _), row)| count_up(row, start as i64, |at| at as i64))
            }
            Action::Random(distribution, dtype, slot) => {
                let [seed, counter] =
                    [slot, slot + 1].map(|at| context.scalars[at].as_i64() as u64);
                for ((start, _), row) in rows {
                    random::draw(context.arch, (distribution, dtype), (seed, counter), start, row);
                }
            }
            Action::IndexAlong => {
                let [_, len, inner] = tile.shape;
                for slab in bytes.chunks_exact_mut(len * inner * size) {
                    if inner == 1 {
                        count_up(slab, tile.along as u32, |at| at as u32);
                        continue;
                    }
                    let lines = bytemuck::cast_slice_mut::<_, u32>(slab).chunks_exact_mut(inner);
                    lines.zip(tile.along..).for_each(|(line, along)| line.fill(along as u32));
                }
            }
            _ => {
                // SAFETY: this is `PerElement`, whose argument has a float for each row.
                let sums = unsafe {
                    slice::from_raw_parts(
                        self.filled_out(instr.args[0], 0, flat.shape()),
                        bytes.len(),
                    )
                };
                match instr.dtype {
                    DType::F64 => divide::<f64>(bytes, sums, context.row_len()),
                    _ => divide::<f32>(bytes, sums, context.row_len()),
                }
            }
        }
        Lanes::packed(result)
    }
}

fn count_up<T: WithDType + std::ops::Add<Output = T>>(
    results: &mut [u8],
    first: T,
    from_index: impl Fn(usize) -> T,
) {
    for (index, result) in bytemuck::cast_slice_mut(results).iter_mut().enumerate() {
        *result = first + from_index(index);
    }
}

fn divide<T: WithDType + std::ops::Div<Output = T>>(results: &mut [u8], sums: &[u8], count: usize) {
    let count = T::from_scalar(Scalar::Int(count as i64));
    for (result, &sum) in
        bytemuck::cast_slice_mut(results).iter_mut().zip(bytemuck::cast_slice::<_, T>(sums))
    {
        *result = sum / count;
    }
}
