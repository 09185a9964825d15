//! The instructions that compute each position from their arguments' values there.

use arrayvec::ArrayVec;

use super::{Instr, Lanes, Machine, Place};
use crate::cpu::block::{chain, ops::Operation};

impl Machine<'_> {
    /// # Safety
    /// The operation must have been chosen for the arguments' types, and each must have its values.
    #[inline(always)]
    pub(super) unsafe fn apply(&self, instr: &Instr, operation: &Operation, place: Place) -> Lanes {
        let (arch, [lines, len], [first, second, third]) =
            (self.context.arch, place.shape(), instr.operands);
        let (mut a, mut b, mut c) = (self.values[first], self.values[second], self.values[third]);
        let are_lined = a.is_lined() | b.is_lined() | c.is_lined();
        if are_lined && len < chain::LONG_LINE && !instr.links.is_empty() {
            // SAFETY: passed on from the caller.
            return unsafe { self.chain(instr, place) };
        }
        let uniforms = [a.is_uniform(), b.is_uniform(), c.is_uniform()];
        // SAFETY: passed on from the caller.
        unsafe {
            if uniforms == [true; 3] && !are_lined {
                let register = self.register(instr.register);
                (operation.run)(arch, register, a.address, b.address, c.address, 1);
                return Lanes::flat(register, true);
            }
            let run = operation.loop_for(uniforms).unwrap_or_else(|| {
                // A missing argument is the first again, and so is a square's second.
                a = self.varying(first, 0, [lines, len]);
                b = if second == first { a } else { self.varying(second, 1, [lines, len]) };
                c = if third == first { a } else { self.varying(third, 2, [lines, len]) };
                operation.run
            });
            let result = self.destination(instr, place);
            if !(are_lined | result.is_lined()) {
                run(arch, result.address.cast_mut(), a.address, b.address, c.address, lines * len);
                return result;
            }
            let start = |lanes: Lanes, of: &Instr| {
                let pitch = lanes.pitch(len * of.dtype.size_in_bytes());
                move |line: usize| lanes.address.wrapping_add(line * pitch)
            };
            let (to, instrs) = (start(result, instr), &self.code.instrs);
            let (a, b, c) =
                (start(a, &instrs[first]), start(b, &instrs[second]), start(c, &instrs[third]));
            for line in 0..lines {
                run(arch, to(line).cast_mut(), a(line), b(line), c(line), len);
            }
            result
        }
    }

    /// # Safety
    /// Each argument must have its values.
    #[inline(never)]
    pub(super) unsafe fn chain(&self, instr: &Instr, place: Place) -> Lanes {
        let mut operands = ArrayVec::<_, { chain::MAX_OPERANDS }>::new();
        let (mut are_lined, mut are_uniform) = (false, true);
        for lanes in instr.args.iter().map(|&arg| self.values[arg]) {
            (are_lined, are_uniform) =
                (are_lined | lanes.is_lined(), are_uniform & lanes.is_uniform());
            operands.push(lanes);
        }
        let (result, shape) = match are_uniform && !are_lined {
            true => (Lanes::flat(self.register(instr.register), true), [1, 1]),
            false => match self.destination(instr, place) {
                result if are_lined || result.is_lined() => (result, place.shape()),
                result => (result, [1, place.region.len()]),
            },
        };
        // SAFETY: the links came with these arguments.
        unsafe { chain::run(self.context.arch, &instr.links, &operands, result, shape) };
        result
    }
}
