//! Reductions of four values at once, across a team of threads and across a workgroup's teams.

use std::array;

use super::TEAM;
use crate::code::{Quad, Shared, Value};

pub(super) type Op<'c> = fn(Value<'c>, Value<'c>) -> Value<'c>;

/// The teams of a workgroup. The whole workgroup must call each method.
#[derive(Clone, Copy)]
pub(super) struct Crew<'c> {
    /// It has a quad for each thread, and holds nothing else meanwhile.
    pub memory: Shared<'c>,
    pub subgroup_width: u32,
}

impl<'c> Crew<'c> {
    /// Each lane of `own`, reduced over the thread's team, in one order whatever the subgroups.
    pub fn across_team(self, own: Quad<'c>, op: Op<'c>) -> Quad<'c> {
        if self.subgroup_width >= TEAM {
            let masks = (0..TEAM.ilog2()).map(|bit| 1u32 << bit);
            return masks.fold(own, |all, mask| all.map(|it| op(it, it.shuffle_xor(mask))));
        }
        let (code, thread) = (own[0].code, own[0].code.thread());
        self.memory.set_quad(thread, own);
        code.barrier();
        let all = self.tree((0..TEAM).map(|member| thread / TEAM * TEAM + member).collect(), op);
        code.barrier();
        all
    }

    /// Each lane of `own`, which the members of a team agree on, reduced over all `teams`.
    pub fn across_teams(self, teams: u32, own: Quad<'c>, op: Op<'c>) -> Quad<'c> {
        let (code, thread) = (own[0].code, own[0].code.thread());
        code.when((thread % TEAM).equals(0), || self.memory.set_quad(thread / TEAM, own));
        code.barrier();
        let firsts = (0..teams).step_by(TEAM as usize);
        let some = self.tree(firsts.map(|first| thread % TEAM + first).collect(), op);
        code.barrier();
        self.across_team(some, op)
    }

    /// Reduces the quads in `slots`, whose number is a power of two, by pairs.
    fn tree(self, mut slots: Vec<Value<'c>>, op: Op<'c>) -> Quad<'c> {
        if let [slot] = slots[..] {
            return self.memory.get_quad(slot);
        }
        let later = slots.split_off(slots.len() / 2);
        let [earlier, later] = [slots, later].map(|half| self.tree(half, op));
        array::from_fn(|lane| op(earlier[lane], later[lane]))
    }
}
