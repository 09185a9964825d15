//! Groups vertices into kernels.
//!
//! Vertices are placed from last to first. Each joins the earliest group that reads it, if that
//! group can compute it in passing, and otherwise starts its own. Groups run in the order of the
//! vertices that started them, so no grouping can form a cycle. A vertex that nothing reads and
//! nobody wants is never placed.

use smallvec::SmallVec;

use super::{
    Layout, Write,
    dag::{Dag, Edge, Operand, Vertex},
};
use crate::{
    node::MapOp,
    program::{Code, Id, Reading, Want},
};

/// Past this many ops a kernel gains little, and costs a GPU compiler much.
const MAX_MEMBERS: usize = 64;

#[derive(Clone, Default)]
pub(super) struct Group {
    pub members: Vec<usize>,
    /// The axis of its reductions, which makes it a rows kernel.
    pub axis: Option<Id>,
    pub head: Option<usize>,
    pub fallible: Option<usize>,
    /// What the members' steps read from outside the group.
    loads: SmallVec<[Edge; 4]>,
    /// Its stores, and its head's inputs.
    other_operands: usize,
    /// The earliest group that reads what this one stores.
    needed_by: usize,
}

/// Where a vertex is computed and stored.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub group: usize,
    pub per_row: bool,
    pub write: Option<Write>,
}

/// Placements go by vertex. A group is listed under the rank of the vertex that started it.
pub(super) struct Grouping {
    groups: Vec<Option<Group>>,
    pub placements: Vec<Option<Placement>>,
}

impl Grouping {
    pub fn in_order(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().flatten()
    }
}

pub(super) fn group(dag: &mut Dag, fuse: bool, max_operands: usize) -> Grouping {
    let count = dag.vertices.len();
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_key(|&vertex| dag.turn(vertex));
    let mut ranks = vec![0; count];
    order.iter().enumerate().for_each(|(rank, &vertex)| ranks[vertex] = rank);
    let row_axes = row_axes(dag, &order);
    let readers = dag.reader_counts();
    let mut fuser = Fuser {
        tails: tails(dag, &order, &row_axes, &readers),
        readers,
        row_axes,
        ranks,
        dag,
        max_operands,
        groups: vec![None; count],
        placements: vec![None; count],
        uses: vec![SmallVec::new(); count],
    };
    let mut heads = Vec::new();
    for index in order.into_iter().rev() {
        let vertex = &fuser.dag.vertices[index];
        if vertex.want == Want::No && fuser.uses[index].is_empty() {
            continue;
        }
        if fuser.dag.takes_epilogue(index) {
            heads.push(index);
        }
        fuser.place(index, fuse);
    }
    // Heads come last: a group that could take either a head or reductions saves more on those.
    for head in heads.into_iter().filter(|_| fuse) {
        if fuser.join(head) {
            fuser.groups[fuser.ranks[head]] = None;
        }
    }
    Grouping { groups: fuser.groups, placements: fuser.placements }
}

/// For each vertex, the axis of the reduction that it is, or is an elementwise function of.
fn row_axes(dag: &Dag, order: &[usize]) -> Vec<Option<Id>> {
    let mut axes = vec![None; order.len()];
    for &index in order {
        let vertex = &dag.vertices[index];
        let mut whole = vertex.edges().filter(|edge| edge.reading == Reading::Whole);
        axes[index] = match vertex.code {
            Code::Reduce(_, axis) => Some(axis),
            Code::Map(_) => whole.find_map(|edge| axes[edge.source]),
            _ => None,
        };
    }
    axes
}

/// The kind of kernel that a vertex can end, and so spare it a pass over memory.
#[derive(Clone, Copy, PartialEq)]
enum Tail {
    OfHead,
    OfRows(Id),
}

fn tails(
    dag: &Dag,
    order: &[usize],
    row_axes: &[Option<Id>],
    readers: &[usize],
) -> Vec<Option<Tail>> {
    let mut tails = vec![None; order.len()];
    for &index in order {
        let vertex = &dag.vertices[index];
        let tail = |Edge { source, reading, .. }| match (reading, vertex.code) {
            (Reading::Spread(axis), _) if row_axes[source] == Some(axis) => {
                Some(Tail::OfRows(axis))
            }
            (Reading::Whole, _) | (Reading::Permuted, Code::Map(MapOp::Cast)) => {
                let own = vertex.edges().filter(|edge| edge.source == source).count();
                tails[source].filter(|_| readers[source] == own)
            }
            _ => None,
        };
        tails[index] = match vertex.code {
            Code::Map(_) => {
                vertex.edges().filter_map(tail).max_by_key(|&tail| tail != Tail::OfHead)
            }
            _ => dag.takes_epilogue(index).then_some(Tail::OfHead),
        };
    }
    tails
}

/// One reading of a vertex.
#[derive(Clone, Copy)]
struct Use {
    reader: usize,
    edge: Edge,
}

struct Fuser<'a> {
    dag: &'a mut Dag,
    max_operands: usize,
    row_axes: Vec<Option<Id>>,
    tails: Vec<Option<Tail>>,
    /// How many edges leave each vertex.
    readers: Vec<usize>,
    /// Each vertex's place in the order of computing.
    ranks: Vec<usize>,
    groups: Vec<Option<Group>>,
    placements: Vec<Option<Placement>>,
    /// The uses of each vertex by those placed so far.
    uses: Vec<SmallVec<[Use; 2]>>,
}

impl Fuser<'_> {
    fn place(&mut self, index: usize, fuse: bool) {
        let vertex = &self.dag.vertices[index];
        let (is_step, code) = (vertex.is_step(), vertex.code);
        if is_step || vertex.is_head() {
            if fuse {
                self.store_permuted(index);
                while self.merge_earliest_readers(index) {}
            }
            if !(fuse && is_step && self.join(index)) {
                self.start_group(index);
            }
        }
        if code != Code::Input {
            for edge in self.dag.vertices[index].edges() {
                self.uses[edge.source].push(Use { reader: index, edge });
            }
        }
    }

    fn start_group(&mut self, index: usize) {
        let vertex = &self.dag.vertices[index];
        let write = match (vertex.code, self.uses[index].first()) {
            (Code::Place, Some(cat)) => Write { buffer: cat.reader, layout: Layout::Placed(index) },
            _ => Write { buffer: index, layout: Layout::RowMajor },
        };
        let axis = match vertex.code {
            Code::Reduce(_, axis) => Some(axis),
            _ => None,
        };
        let needed_by = self.earliest_reader(index, 0).unwrap_or(usize::MAX);
        let mut group = Group { axis, other_operands: 1, needed_by, ..Group::default() };
        group.add(index, vertex);
        let rank = self.ranks[index];
        self.groups[rank] = Some(group);
        self.placements[index] =
            Some(Placement { group: rank, per_row: axis.is_some(), write: Some(write) });
    }

    /// The group that `reader` runs in. A `Cat` has none, and is complete by its own rank.
    fn group_of(&self, reader: usize) -> usize {
        self.placements[reader].map_or(self.ranks[reader], |placement| placement.group)
    }

    /// The earliest group, from `from` on, that reads vertex `index`.
    fn earliest_reader(&self, index: usize, from: usize) -> Option<usize> {
        let groups = self.uses[index].iter().map(|used| self.group_of(used.reader));
        groups.filter(|&group| group >= from).min()
    }

    /// If every use of `index` in `group` can be fused: whether it is then computed per row, and
    /// the axis that the group then has.
    fn fit(&self, index: usize, group: usize) -> Option<(bool, Option<Id>)> {
        let mut axis = self.groups[group].as_ref()?.axis;
        let mut level = None;
        for used in self.uses[index].iter().filter(|used| self.group_of(used.reader) == group) {
            let reader = &self.dag.vertices[used.reader];
            let reads_rows =
                self.placements[used.reader]?.per_row && !matches!(reader.code, Code::Reduce(..));
            let per_row = match used.edge.reading {
                _ if !reader.is_step() => return None,
                Reading::Whole => reads_rows,
                Reading::Spread(spread) if !reads_rows && self.row_axes[index] == Some(spread) => {
                    (*axis.get_or_insert(spread) == spread).then_some(true)?
                }
                _ => return None,
            };
            if *level.get_or_insert(per_row) != per_row {
                return None;
            }
        }
        Some((level?, axis))
    }

    /// Adds vertex `index` to the earliest group that reads it, if it can be.
    fn join(&mut self, index: usize) -> bool {
        self.try_join(index).is_some()
    }

    fn try_join(&mut self, index: usize) -> Option<()> {
        let target = self.earliest_reader(index, 0)?;
        let (mut per_row, axis) = self.fit(index, target)?;
        let (vertex, mut group) = (&self.dag.vertices[index], self.groups[target].clone()?);
        let by_position = |member: &usize| {
            let code = self.dag.vertices[*member].code;
            matches!(code, Code::Map(MapOp::Position | MapOp::Random(_)))
        };
        // A reduction can join plain elementwise work on its result, which then runs per row.
        let mut turns_per_row = false;
        group.axis = match (vertex.code, axis) {
            (Code::Reduce(_, own), None) if !group.members.iter().any(by_position) => {
                (per_row, turns_per_row) = (true, true);
                Some(own)
            }
            (Code::Reduce(_, own), _) => (per_row && axis == Some(own)).then_some(axis)?,
            _ if vertex.is_head() => (axis.is_none() && group.head.is_none()).then_some(None)?,
            _ => (!(per_row && by_position(&index))).then_some(axis)?,
        };
        if vertex.can_fault() && group.fallible.is_some() {
            return None;
        }
        let later_reader = self.earliest_reader(index, target + 1);
        let stored = vertex.want != Want::No || later_reader.is_some();
        // What is stored anyway does better to end the kernel before it than to join a reduction.
        if let (true, Some(axis), Some(tail)) = (stored && !per_row, group.axis, self.tails[index])
            && tail != Tail::OfRows(axis)
        {
            return None;
        }
        // A kernel has one head, so what can end another's does. A long sum of products then needs
        // two buffers, and not one for each.
        let will_join = |&Edge { source, reading, .. }: &Edge| {
            reading == Reading::Whole
                && self.readers[source] == 1
                && self.dag.takes_epilogue(source)
        };
        if vertex.is_step()
            && self.tails[index] == Some(Tail::OfHead)
            && group.axis.is_none()
            && group.loads.iter().any(will_join)
        {
            return None;
        }
        group.other_operands += usize::from(stored);
        group.needed_by = group.needed_by.min(later_reader.unwrap_or(usize::MAX));
        group.loads.retain(|edge| edge.source != index);
        group.add(index, vertex);
        group.is_within(self.max_operands).then_some(())?;

        for &member in group.members.iter().filter(|_| turns_per_row) {
            self.placements[member].iter_mut().for_each(|placement| placement.per_row = true);
        }
        let write = stored.then_some(Write { buffer: index, layout: Layout::RowMajor });
        self.placements[index] = Some(Placement { group: target, per_row, write });
        self.groups[target] = Some(group);
        Some(())
    }

    /// Makes one group of the two earliest that read vertex `index`, so that it need not be stored
    /// for the second. Returns whether it did.
    fn merge_earliest_readers(&mut self, index: usize) -> bool {
        self.try_merge(index).is_some()
    }

    fn try_merge(&mut self, index: usize) -> Option<()> {
        let first = self.earliest_reader(index, 0)?;
        let second = self.earliest_reader(index, first + 1)?;
        let elementwise = |group: usize| self.fit(index, group) == Some((false, None));
        (elementwise(first) && elementwise(second)).then_some(())?;
        let (early, mut merged) = (self.groups[first].as_ref()?, self.groups[second].clone()?);
        // Two places in one `Cat` would be two outputs in one buffer.
        let buffers = |group: &Group| -> Vec<usize> {
            let placements = group.members.iter().filter_map(|&member| self.placements[member]);
            placements.filter_map(|placement| Some(placement.write?.buffer)).collect()
        };
        let taken = buffers(&merged);
        if early.needed_by <= second
            || (early.fallible.is_some() && merged.fallible.is_some())
            || buffers(early).iter().any(|buffer| taken.contains(buffer))
        {
            return None;
        }
        merged.members.extend(&early.members);
        early.loads.iter().for_each(|&edge| merged.load(edge));
        merged.fallible = merged.fallible.or(early.fallible);
        merged.other_operands += early.other_operands;
        merged.needed_by = merged.needed_by.min(early.needed_by);
        merged.is_within(self.max_operands).then_some(())?;

        for &member in &merged.members {
            self.placements[member].iter_mut().for_each(|placement| placement.group = second);
        }
        (self.groups[first], self.groups[second]) = (None, Some(merged));
        Some(())
    }

    /// Where a kernel would do nothing but copy vertex `index` through a permuting view, has it
    /// read in order and store permuted instead, which the vertex's own kernel can do.
    fn store_permuted(&mut self, index: usize) {
        // A head's tiles are too flat to be stored transposed.
        let may_transpose = matches!(self.dag.vertices[index].code, Code::Map(_))
            && self.tails[index] != Some(Tail::OfHead);
        for used in &mut self.uses[index] {
            let copy = &mut self.dag.vertices[used.reader];
            let reading = used.edge.reading;
            if copy.code == Code::Map(MapOp::Cast)
                && (reading == Reading::Permuted
                    || (reading == Reading::Transposed && may_transpose))
                && let Some(group) = &mut self.groups[self.ranks[used.reader]]
                && let Some(Placement { write: Some(write), .. }) =
                    &mut self.placements[used.reader]
                && group.members.len() == 1
            {
                write.layout = Layout::Permuted(used.edge.via);
                used.edge = Edge { source: index, via: index, reading: Reading::Whole };
                (copy.operands[0], group.loads[0]) = (Operand::Array(used.edge), used.edge);
            }
        }
    }
}

impl Group {
    fn add(&mut self, index: usize, vertex: &Vertex) {
        self.members.push(index);
        if vertex.can_fault() {
            self.fallible = Some(index);
        }
        if vertex.is_head() {
            self.head = Some(index);
            self.other_operands += vertex.operands.len();
        } else {
            vertex.edges().for_each(|edge| self.load(edge));
        }
    }

    fn load(&mut self, edge: Edge) {
        if !self.loads.contains(&edge) {
            self.loads.push(edge);
        }
    }

    fn is_within(&self, max_operands: usize) -> bool {
        self.members.len() <= MAX_MEMBERS && self.loads.len() + self.other_operands <= max_operands
    }
}
