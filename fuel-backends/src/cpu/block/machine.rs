//! One thread's registers, and the execution of instructions on them.

use std::slice;

use fuel_core::{DType, Fault, Result, Scalar, WithDType};
use smallvec::{SmallVec, smallvec};

use super::{
    Code, Lanes,
    code::{Action, Instr},
    ops::Operation,
    random,
    reduce::BlockShape,
    with_compute_type,
};
use crate::cpu::{
    Context,
    array::{Array, Region},
    copy::{Strided, copy_matrix},
    halves,
    lookahead::{Intent, LINE, Lookahead},
    memory::Scratch,
};

/// Registers for what an instruction needs only while it runs: one for each argument.
const SPARES: usize = 3;

/// The positions that one run of the code covers.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Tile {
    pub elements: Region,
    /// In a rows kernel, the rows that the elements are in.
    pub rows: Region,
    /// In a rows kernel, how the elements make up those rows.
    pub shape: BlockShape,
    /// In a rows kernel, how far along its row the first element is.
    pub along: usize,
}

impl From<Region> for Tile {
    fn from(elements: Region) -> Self {
        Self { elements, rows: elements, shape: [elements.len(), 1, 1], along: 0 }
    }
}

pub(in crate::cpu) struct Machine<'a> {
    code: &'a Code,
    context: &'a Context<'a>,
    /// The registers, the spares, and then the scalars.
    memory: *mut u8,
    register_bytes: usize,
    /// By instruction.
    pub values: SmallVec<[Lanes; 16]>,
    /// The per-element operands that are worth prefetching.
    far_arrays: SmallVec<[(&'a Array, Intent); 4]>,
    _scratch: Scratch,
}

impl<'a> Machine<'a> {
    /// A machine for tiles of up to `capacity` elements. `code` must be that of the kernel which
    /// `context` was checked against.
    pub fn new(code: &'a Code, context: &'a Context, capacity: usize) -> Result<Self> {
        // An odd number of lines, so that registers do not fall on the same cache sets.
        let register_bytes = ((capacity * size_of::<u64>()).div_ceil(LINE) | 1) * LINE;
        let scalars_at = (code.registers + SPARES) * register_bytes;
        let mut scratch = Scratch::new::<u8>(scalars_at + code.instrs.len() * size_of::<u64>())?;
        let memory = scratch.as_mut_ptr::<u8>();
        let mut values: SmallVec<_> = smallvec![Lanes::varying(memory); code.instrs.len()];
        for (index, instr) in code.instrs.iter().enumerate() {
            if let Action::Scalar(slot) = instr.action {
                let address = memory.wrapping_add(scalars_at + index * size_of::<u64>());
                // SAFETY: the scratch has an aligned word here for each instruction.
                with_compute_type!(instr.dtype, T => unsafe {
                    address.cast::<T>().write(T::from_scalar(context.scalars[slot]));
                });
                values[index] = Lanes::uniform(address);
            }
        }
        let arrays =
            code.instrs.iter().rev().filter(|instr| !instr.per_row).filter_map(|instr| match instr
                .action
            {
                Action::Load(input) => Some((&context.inputs[input], Intent::Read)),
                Action::Store(output) => Some((&context.outputs[output], Intent::Write)),
                _ => None,
            });
        let far_arrays = arrays.filter(|(array, _)| array.is_far).collect();
        Ok(Self { code, context, memory, register_bytes, values, far_arrays, _scratch: scratch })
    }

    /// Runs all of the code on `tile`, whose head values are packed at `head`.
    ///
    /// # Safety
    /// The tile must fit the capacity and lie within the launch, and no other thread may be
    /// running on its positions. If the code has a head, `head` must hold it in its compute type.
    pub unsafe fn run(&mut self, tile: &Tile, head: *const u8) {
        // SAFETY: passed on from the caller.
        unsafe { self.run_inline(tile, head) }
    }

    #[inline(always)]
    unsafe fn run_inline(&mut self, tile: &Tile, head: *const u8) {
        for &index in &self.code.per_tile {
            // SAFETY: passed on from the caller, and each instruction follows its arguments.
            unsafe { self.execute(index, tile, head) };
        }
    }

    /// [`run`](Self::run) with no head, which meanwhile prefetches what `next` will need.
    /// That may lie past the end.
    ///
    /// # Safety
    /// As for `run`.
    pub unsafe fn run_before(&mut self, tile: &Tile, next: Region, ahead: &mut Lookahead) {
        ahead.clear();
        if !self.far_arrays.is_empty() {
            self.foresee(next, ahead);
            ahead.spread_over(self.code.per_tile.len());
        }
        for &index in &self.code.per_tile {
            ahead.turn();
            // SAFETY: passed on from the caller, and each instruction follows its arguments.
            unsafe { self.execute(index, tile, std::ptr::null()) };
        }
    }

    /// Adds to `ahead` the distant memory that the code will read and write for `region`.
    #[inline]
    pub fn foresee(&self, region: Region, ahead: &mut Lookahead) {
        for &(array, intent) in &self.far_arrays {
            for (start, _) in region.row_starts() {
                if let Some((address, 1)) = array.run(Region::run(start, region.columns)) {
                    ahead.push(address, region.columns * array.dtype.size_in_bytes(), intent);
                }
            }
        }
    }

    /// Runs the code on a matrix of head values, of `pitch` elements a row, which it may rearrange.
    ///
    /// # Safety
    /// As for [`run`](Self::run), with a capacity of at least `rows * columns`.
    pub unsafe fn run_matrix<T>(
        &mut self,
        first: usize,
        [rows, columns]: [usize; 2],
        width: usize,
        head: *mut T,
        pitch: usize,
    ) {
        // Long rows are worth a run each, in which operands are used where they lie.
        const LONG_ROW: usize = 256;
        // SAFETY: passed on from the caller.
        unsafe {
            if columns >= LONG_ROW && (columns != width || columns != pitch) {
                for row in 0..rows {
                    self.run_inline(
                        &Region::run(first + row * width, columns).into(),
                        head.add(row * pitch).cast(),
                    );
                }
                return;
            }
            for row in (1..rows).filter(|_| pitch != columns) {
                head.add(row * columns).copy_from(head.add(row * pitch), columns);
            }
            self.run(&Region::new(first, rows, columns, width).into(), head.cast());
        }
    }

    /// The `len` values of the last step in the latest run.
    ///
    /// # Safety
    /// `T` must be that step's compute type, and `len` that run's.
    pub unsafe fn result<T>(&mut self, len: usize) -> &[T] {
        // SAFETY: passed on from the caller.
        unsafe { slice::from_raw_parts(self.filled_out(self.code.result, 0, len).cast(), len) }
    }

    /// The register of instruction `index`, which from now on holds that instruction's values.
    pub fn claim(&mut self, index: usize) -> *mut u8 {
        let register = self.register(self.code.instrs[index].register);
        self.values[index] = Lanes::varying(register);
        register
    }

    fn register(&self, number: usize) -> *mut u8 {
        self.memory.wrapping_add(number * self.register_bytes)
    }

    fn spare(&self, number: usize) -> *mut u8 {
        self.register(self.code.registers + number)
    }

    /// Runs one instruction.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and its arguments must have been run on this tile.
    #[inline(always)]
    pub unsafe fn execute(&mut self, index: usize, tile: &Tile, head: *const u8) {
        let (instr, context) = (&self.code.instrs[index], self.context);
        // By fields: a wide load of the narrow stores that made the tile would wait for every
        // earlier store, some of which are on their way to memory.
        let of = |field: fn(&Region) -> usize| {
            std::hint::select_unpredictable(instr.per_row, field(&tile.rows), field(&tile.elements))
        };
        let region = Region {
            start: of(|it| it.start),
            rows: of(|it| it.rows),
            columns: of(|it| it.columns),
            pitch: of(|it| it.pitch),
        };
        let register = self.register(instr.register);
        // SAFETY: a register holds `region.len()` values of any type, and differs from those of the
        // instruction's arguments. The launch was checked to have each operand's positions.
        self.values[index] = unsafe {
            match instr.action {
                Action::Scalar(_) => return,
                Action::Head => Lanes::varying(head),
                Action::Load(input) => self.load(&context.inputs[input], region, register),
                Action::Store(output) => {
                    return self.store(instr, &context.outputs[output], region);
                }
                Action::Apply(ref operation) => self.apply(instr, operation, region),
                Action::Spread => self.spread(instr, tile),
                Action::Reduce(_) => {
                    self.reduce(index, tile, register);
                    Lanes::varying(register)
                }
                Action::CheckDivisor => {
                    let divisors = self.filled_out(instr.args[0], 0, region.len());
                    if with_compute_type!(instr.dtype, T => {
                        slice::from_raw_parts(divisors.cast::<T>(), region.len()).contains(&T::default())
                    }) {
                        context.raise(Fault::DivisionByZero);
                    }
                    return;
                }
                _ => self.generate(instr, tile, region),
            }
        };
    }

    /// Applies the reduction that is instruction `index` to `tile`, into `results`.
    ///
    /// # Safety
    /// As for [`execute`](Self::execute), and `results` must have room for the tile's rows.
    pub unsafe fn reduce(&mut self, index: usize, tile: &Tile, results: *mut u8) {
        let instr = &self.code.instrs[index];
        if let Action::Reduce(reducer) = instr.action {
            // SAFETY: the argument has the tile's elements, and a spare has room for as many.
            unsafe {
                let values = self.filled_out(instr.args[0], 0, tile.elements.len());
                reducer.apply(self.context.arch, results, values, self.spare(1), tile.shape);
            }
        }
    }

    /// The address of `len` values of instruction `index`, which go in a spare if they are uniform.
    #[inline]
    unsafe fn filled_out(&self, index: usize, spare: usize, len: usize) -> *const u8 {
        let Lanes { address, uniform } = self.values[index];
        if !uniform || len == 1 {
            return address;
        }
        let (size, spare) = (self.code.instrs[index].dtype.size_in_bytes(), self.spare(spare));
        let (to, from) = (Strided::row_major(spare, 0), Strided::new(address, 0, 0));
        // SAFETY: a spare has room for a tile.
        unsafe { copy_matrix(self.context.arch, size, to, from, [1, len]) };
        spare
    }

    /// Where `instr` should put its values: in its output if that is one stretch of memory.
    #[inline(always)]
    fn destination(&self, instr: &Instr, region: Region) -> *mut u8 {
        let in_output = instr.output.and_then(|output| self.context.outputs[output].run(region));
        in_output.map_or(self.register(instr.register), |(address, _)| address)
    }

    #[inline(always)]
    unsafe fn apply(&self, instr: &Instr, operation: &Operation, region: Region) -> Lanes {
        let [a, b, c] = instr.operands;
        let uniform = [self.values[a].uniform, self.values[b].uniform, self.values[c].uniform];
        let mut args = [self.values[a].address, self.values[b].address, self.values[c].address];
        let (arch, mut run, len) = (self.context.arch, operation.run, region.len());
        // SAFETY: the operation was chosen for the arguments' types, and each has `len` values.
        unsafe {
            match (uniform, operation.with_uniform) {
                ([false, false, false], _) => {}
                ([true, true, true], _) => {
                    let register = self.register(instr.register);
                    run(arch, register, args[0], args[1], args[2], 1);
                    return Lanes::uniform(register);
                }
                ([_, second, _], Some(loops)) => run = loops[usize::from(second)],
                _ => {
                    for (at, &arg) in instr.args.iter().enumerate() {
                        args[at] = self.filled_out(arg, at, len);
                    }
                }
            }
            let result = self.destination(instr, region);
            run(arch, result, args[0], args[1], args[2], len);
            Lanes::varying(result)
        }
    }

    #[inline(always)]
    unsafe fn load(&self, array: &Array, region: Region, register: *mut u8) -> Lanes {
        let (arch, is_half) = (self.context.arch, array.dtype.is_half());
        // SAFETY: the array has the region, and a register or spare has room for it.
        unsafe {
            let stored = match array.run(region) {
                Some((address, stride)) => Lanes { address, uniform: stride == 0 },
                None => {
                    let packed = if is_half { self.spare(0) } else { register };
                    array.read(arch, region, packed);
                    Lanes::varying(packed)
                }
            };
            if !is_half {
                return stored;
            }
            let len = if stored.uniform { 1 } else { region.len() };
            let bits = slice::from_raw_parts(stored.address.cast(), len);
            halves::widen(arch, array.dtype, slice::from_raw_parts_mut(register.cast(), len), bits);
            Lanes { address: register, ..stored }
        }
    }

    #[inline(always)]
    unsafe fn store(&self, instr: &Instr, array: &Array, region: Region) {
        let (arch, len) = (self.context.arch, region.len());
        let in_place = array.run(region).map(|(address, _)| address);
        // SAFETY: the array has the region, which is this thread's, and spares have room for it.
        unsafe {
            let mut values = self.filled_out(instr.args[0], 0, len);
            if array.dtype.is_half() {
                let narrowed = in_place.unwrap_or(self.spare(1));
                let bits = slice::from_raw_parts_mut(narrowed.cast(), len);
                halves::narrow(arch, array.dtype, bits, slice::from_raw_parts(values.cast(), len));
                values = narrowed;
            }
            if in_place != Some(values.cast_mut()) {
                array.write(arch, region, values);
            }
        }
    }

    unsafe fn spread(&self, instr: &Instr, tile: &Tile) -> Lanes {
        let (source, [outer, len, inner]) = (self.values[instr.args[0]], tile.shape);
        if source.uniform || outer * inner == 1 {
            return Lanes::uniform(source.address);
        }
        let (arch, size) = (self.context.arch, instr.dtype.size_in_bytes());
        let register = self.register(instr.register);
        // SAFETY: the source has a value for each row, and the register room for each element.
        unsafe {
            if inner == 1 {
                let (to, from) =
                    (Strided::row_major(register, len), Strided::new(source.address, 1, 0));
                copy_matrix(arch, size, to, from, [outer, len]);
            }
            for slab in (0..outer).filter(|_| inner > 1) {
                let to = Strided::row_major(register.add(slab * len * inner * size), inner);
                let from = Strided::row_major(source.address.add(slab * inner * size), 0);
                copy_matrix(arch, size, to, from, [len, inner]);
            }
        }
        Lanes::varying(register)
    }

    /// The instructions whose values come from the tile's place or shape.
    unsafe fn generate(&self, instr: &Instr, tile: &Tile, region: Region) -> Lanes {
        let (context, size) = (self.context, instr.dtype.size_in_bytes());
        let result = self.destination(instr, region);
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
                        self.filled_out(instr.args[0], 0, region.len()),
                        bytes.len(),
                    )
                };
                match instr.dtype {
                    DType::F64 => divide::<f64>(bytes, sums, context.row_len()),
                    _ => divide::<f32>(bytes, sums, context.row_len()),
                }
            }
        }
        Lanes::varying(result)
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
