//! One thread's registers, and the execution of instructions on them.

mod compute;
mod generate;

use std::slice;

use fuel_core::{Fault, Result, WithDType};
use smallvec::{SmallVec, smallvec};

use super::{
    Code, LANES, Lanes, Tile,
    code::{Action, Instr},
    tile::Place,
    with_compute_type,
};
use crate::cpu::{
    Context,
    array::{Array, Region},
    copy::{Strided, copy_matrix},
    halves,
    lookahead::{Area, Intent, LINE, Lookahead},
    memory::Scratch,
};

/// Registers for what an instruction needs only while it runs: one for each argument.
const SPARES: usize = 3;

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
        let register_bytes = ((capacity * code.element_bytes).div_ceil(LINE) | 1) * LINE;
        let scalars_at = (code.registers + SPARES) * register_bytes;
        let mut scratch = Scratch::new::<u8>(scalars_at + code.instrs.len() * size_of::<u64>())?;
        let memory = scratch.as_mut_ptr::<u8>();
        let mut values: SmallVec<_> = smallvec![Lanes::packed(memory); code.instrs.len()];
        for (index, instr) in code.instrs.iter().enumerate() {
            if let Action::Scalar(slot) = instr.action {
                let address = memory.wrapping_add(scalars_at + index * size_of::<u64>());
                // SAFETY: the scratch has an aligned word here for each instruction.
                with_compute_type!(instr.dtype, T => unsafe {
                    address.cast::<T>().write(T::from_scalar(context.scalars[slot]));
                });
                values[index] = Lanes::flat(address, true);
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

    /// Runs all of the code on the `len` positions from `start` on, whose head values are at `head`.
    ///
    /// # Safety
    /// As for [`run_matrix`](Self::run_matrix).
    pub unsafe fn run(&mut self, start: usize, len: usize, head: *const u8) {
        // SAFETY: passed on from the caller.
        unsafe { self.run_tile(&Tile::run(start, len), Lanes::packed(head), None) }
    }

    /// Runs the code on a matrix of head values, of `pitch` elements a row, which it may rearrange.
    /// The rows' positions are `width` apart.
    ///
    /// # Safety
    /// The matrix must fit the capacity and lie within the launch, and no other thread may be
    /// running on its positions. If the code has a head, `T` must be its compute type.
    pub unsafe fn run_matrix<T>(
        &mut self,
        first: usize,
        [rows, columns]: [usize; 2],
        width: usize,
        head: *mut T,
        pitch: usize,
    ) {
        let tile = Tile::with_lines_from(LANES, first, [rows, columns], width);
        // SAFETY: passed on from the caller.
        unsafe {
            if pitch != columns && tile.lines.rows > 1 {
                return self.run_tile(
                    &tile,
                    Lanes::lined(head.cast(), false, pitch * size_of::<T>()),
                    None,
                );
            }
            for row in (1..rows).filter(|_| pitch != columns) {
                head.add(row * columns).copy_from(head.add(row * pitch), columns);
            }
            self.run_tile(&tile, Lanes::packed(head.cast()), None);
        }
    }

    /// Runs code that has no head on `tile`, and meanwhile prefetches what `next` will need, if any.
    ///
    /// # Safety
    /// As for [`run_matrix`](Self::run_matrix).
    pub unsafe fn run_before(&mut self, tile: &Tile, next: Option<Region>, ahead: &mut Lookahead) {
        ahead.clear();
        if let Some(next) = next.filter(|_| !self.far_arrays.is_empty()) {
            self.foresee(next, ahead);
            ahead.spread_over(self.code.per_tile.len());
        }
        // SAFETY: passed on from the caller.
        unsafe { self.run_tile(tile, Lanes::packed(std::ptr::null()), Some(ahead)) };
    }

    #[inline(never)]
    unsafe fn run_tile(&mut self, tile: &Tile, head: Lanes, mut ahead: Option<&mut Lookahead>) {
        for &index in &self.code.per_tile {
            if let Some(ahead) = &mut ahead {
                ahead.turn();
            }
            // SAFETY: passed on from the caller, and each instruction follows its arguments.
            unsafe { self.execute(index, tile, head) };
        }
    }

    /// Adds to `ahead` the distant memory that the code will read and write for `region`.
    #[inline]
    pub fn foresee(&self, region: Region, ahead: &mut Lookahead) {
        for &(array, intent) in &self.far_arrays {
            if let Some(at) = array.matrix(region) {
                let shape = [region.rows, region.columns];
                ahead.push(Area::of(at, array.dtype.size_in_bytes(), shape), intent);
            }
        }
    }

    /// The values of the last step in the latest run, which was on `shape`, packed.
    ///
    /// # Safety
    /// `T` must be that step's compute type.
    pub unsafe fn result<T>(&mut self, shape: [usize; 2]) -> &[T] {
        // SAFETY: passed on from the caller.
        unsafe {
            slice::from_raw_parts(
                self.filled_out(self.code.result, 0, shape).cast(),
                shape[0] * shape[1],
            )
        }
    }

    /// Where the head's values for `region` are to be stored as they are, if that is one stretch.
    pub fn head_output(&self, region: Region) -> Option<*mut u8> {
        let (address, stride) = self.context.outputs[self.code.head_output?].run(region)?;
        (stride == 1).then_some(address)
    }

    /// The register of instruction `index`, which from now on holds that instruction's values.
    pub fn claim(&mut self, index: usize) -> *mut u8 {
        let register = self.register(self.code.instrs[index].register);
        self.values[index] = Lanes::packed(register);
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
    pub unsafe fn execute(&mut self, index: usize, tile: &Tile, head: Lanes) {
        let (instr, context) = (&self.code.instrs[index], self.context);
        let (register, place) = (self.register(instr.register), tile.place(instr.per_row));
        // SAFETY: a register holds `region.len()` values of any type, and differs from those of the
        // instruction's arguments. The launch was checked to have each operand's positions.
        self.values[index] = unsafe {
            match instr.action {
                Action::Scalar(_) | Action::Absorbed => return,
                Action::Head => head,
                Action::Load(input) => self.load(&context.inputs[input], place, register),
                Action::Store(output) => return self.store(instr, &context.outputs[output], place),
                Action::Apply(ref operation) => self.apply(instr, operation, place),
                Action::Chain => self.chain(instr, place),
                Action::Spread => self.spread(instr, tile),
                Action::Reduce(_) => {
                    self.reduce(index, tile, register);
                    Lanes::packed(register)
                }
                Action::CheckDivisor => {
                    let divisors = self.filled_out(instr.args[0], 0, place.shape());
                    if with_compute_type!(instr.dtype, T => {
                        slice::from_raw_parts(divisors.cast::<T>(), place.region.len()).contains(&T::default())
                    }) {
                        context.raise(Fault::DivisionByZero);
                    }
                    return;
                }
                _ => self.generate(instr, tile, *place.region),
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
                let values = self.varying(instr.args[0], 0, tile.place(false).shape());
                reducer.apply(self.context.arch, results, values, self.spare(1), tile.shape);
            }
        }
    }

    /// The address of instruction `index`'s lines, packed: in a spare if they are not already.
    #[inline]
    unsafe fn filled_out(&self, index: usize, spare: usize, [lines, len]: [usize; 2]) -> *const u8 {
        let lanes = self.values[index];
        if !(lanes.is_uniform() || lanes.is_lined()) || lines * len == 1 {
            return lanes.address;
        }
        let (size, spare) = (self.code.instrs[index].dtype.size_in_bytes(), self.spare(spare));
        let shape = if lanes.is_lined() { [lines, len] } else { [1, lines * len] };
        // SAFETY: a spare has room for a tile.
        unsafe {
            copy_matrix(
                self.context.arch,
                size,
                Strided::row_major(spare, len),
                lanes.matrix(size, len),
                shape,
            )
        };
        spare
    }

    /// Instruction `index`'s lines with a value for each position: in a spare if they lack that.
    #[inline(always)]
    unsafe fn varying(&self, index: usize, spare: usize, shape: [usize; 2]) -> Lanes {
        match self.values[index] {
            lanes if lanes.is_uniform() => {
                // SAFETY: passed on from the caller.
                Lanes::packed(unsafe { self.filled_out(index, spare, shape) })
            }
            lanes => lanes,
        }
    }

    /// Where `instr` should put its values: in its output if that has whole lines.
    #[inline(always)]
    fn destination(&self, instr: &Instr, place: Place) -> Lanes {
        let in_output = instr.output.and_then(|output| place.find(&self.context.outputs[output]));
        in_output.unwrap_or(Lanes::packed(self.register(instr.register)))
    }

    #[inline(always)]
    unsafe fn load(&self, array: &Array, place: Place, register: *mut u8) -> Lanes {
        let (arch, is_half) = (self.context.arch, array.dtype.is_half());
        // SAFETY: the array has the region, and a register or spare has room for it.
        unsafe {
            let stored =
                place.find(array).filter(|it| !(is_half && it.is_lined())).unwrap_or_else(|| {
                    let packed = if is_half { self.spare(0) } else { register };
                    array.read(arch, *place.region, packed);
                    Lanes::packed(packed)
                });
            if !is_half {
                return stored;
            }
            let len = if stored.is_uniform() { 1 } else { place.region.len() };
            let bits = slice::from_raw_parts(stored.address.cast(), len);
            halves::widen(arch, array.dtype, slice::from_raw_parts_mut(register.cast(), len), bits);
            Lanes::flat(register, stored.is_uniform())
        }
    }

    #[inline(always)]
    unsafe fn store(&self, instr: &Instr, array: &Array, place: Place) {
        let (arch, size, [lines, len]) =
            (self.context.arch, array.dtype.size_in_bytes(), place.shape());
        let (mut values, own) = (self.values[instr.args[0]], place.find(array));
        // SAFETY: the array has the region, which is this thread's, and spares have room for it.
        unsafe {
            if array.dtype.is_half() {
                let floats = self.filled_out(instr.args[0], 0, [lines, len]);
                values = own.filter(|own| !own.is_lined()).unwrap_or(Lanes::packed(self.spare(1)));
                let bits = slice::from_raw_parts_mut(values.address.cast_mut().cast(), lines * len);
                halves::narrow(
                    arch,
                    array.dtype,
                    bits,
                    slice::from_raw_parts(floats.cast(), lines * len),
                );
            }
            match own {
                Some(own) if own.address == values.address => {}
                Some(own) => {
                    let shape = if own.is_lined() | values.is_lined() {
                        [lines, len]
                    } else {
                        [1, lines * len]
                    };
                    copy_matrix(arch, size, own.matrix(size, len), values.matrix(size, len), shape)
                }
                None if array.dtype.is_half() => array.write(arch, *place.region, values.address),
                None => array.write(
                    arch,
                    *place.region,
                    self.filled_out(instr.args[0], 0, [lines, len]),
                ),
            }
        }
    }

    unsafe fn spread(&self, instr: &Instr, tile: &Tile) -> Lanes {
        let (source, [outer, len, inner]) = (self.values[instr.args[0]], tile.shape);
        let (arch, size) = (self.context.arch, instr.dtype.size_in_bytes());
        match tile.lines.rows > 1 {
            _ if source.is_uniform() || outer * inner == 1 => {
                return Lanes::flat(source.address, true);
            }
            true if inner == 1 => return Lanes::lined(source.address, true, size),
            true if outer == 1 => return Lanes::lined(source.address, false, 0),
            _ => {}
        }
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
        Lanes::packed(register)
    }
}
