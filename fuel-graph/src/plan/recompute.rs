//! Computes a cheap value again for its late readers, so that it is not kept meanwhile.
//!
//! This is what keeps a backward pass from storing attention's probabilities, and the outputs of
//! activations and norms beside their inputs.

use rustc_hash::FxHashMap;

use super::{
    attention,
    dag::{Dag, Edge, Operand},
};
use crate::program::{Code, Reading, Want};

/// The products between two readings that make the second one late. A transformer layer has eight,
/// so its own branches and residuals are not late.
const MIN_WAIT: usize = 9;

/// The most elementwise ops that are repeated for one value.
const MAX_OPS: usize = 12;

/// Gives late readers copies of the vertices that they read, placed just before the first of them.
pub(super) fn insert_copies(dag: &mut Dag) {
    if dag.vertices.iter().filter(|vertex| vertex.is_head()).count() < MIN_WAIT {
        return;
    }
    let count = dag.vertices.len();
    let readers: Vec<usize> = (0..count).filter(|&index| dag.is_reader(index)).collect();
    let mut final_reader = vec![0; count];
    for &reader in &readers {
        dag.vertices[reader].edges().for_each(|edge| final_reader[edge.source] = reader);
    }
    let mut copier = Copier {
        softmaxes: attention::shared_probabilities(dag),
        final_reader,
        read_at: vec![None; count],
        replacements: FxHashMap::default(),
        clock: 0,
        dag,
    };
    readers.into_iter().for_each(|reader| copier.visit(reader));
}

struct Copier<'a> {
    dag: &'a mut Dag,
    /// Each attention's probabilities, with the vertices from its first product to them.
    softmaxes: FxHashMap<usize, Vec<usize>>,
    final_reader: Vec<usize>,
    /// The clock when each vertex was last read.
    read_at: Vec<Option<usize>>,
    /// The copy that readers from now on get in place of a vertex.
    replacements: FxHashMap<usize, usize>,
    /// The heads so far, which stands for time.
    clock: usize,
}

impl Copier<'_> {
    fn visit(&mut self, reader: usize) {
        for edge in self.dag.vertices[reader].edges().collect::<Vec<_>>() {
            let is_late = self.read_at[edge.source].is_some_and(|at| self.clock - at >= MIN_WAIT);
            if is_late
                && !self.replacements.contains_key(&edge.source)
                && let Some(recipe) = self.recipe(edge.source, reader)
            {
                self.copy(recipe, reader);
            }
        }
        self.connect(reader, &FxHashMap::default());
        self.clock += usize::from(self.dag.vertices[reader].is_head());
    }

    /// The vertices to repeat for `value`, if repeating them for `reader` saves memory.
    fn recipe(&self, value: usize, reader: usize) -> Option<Vec<usize>> {
        let recipe = self.softmaxes.get(&value).cloned().or_else(|| self.steps(value, reader))?;
        recipe.iter().all(|&index| self.dag.vertices[index].want == Want::No).then_some(recipe)
    }

    /// The elementwise ops that lead to `value` from arrays that are kept until `reader` anyway.
    fn steps(&self, value: usize, reader: usize) -> Option<Vec<usize>> {
        let (mut steps, mut next, mut shares_memory) = (vec![value], 0, false);
        while let Some(&step) = steps.get(next) {
            let vertex = &self.dag.vertices[step];
            if !matches!(vertex.code, Code::Map(_)) || vertex.can_fault() || next == MAX_OPS {
                return None;
            }
            for Edge { source, reading, .. } in vertex.edges() {
                let is_kept = self.final_reader[source] >= reader;
                match (self.dag.vertices[source].code, reading) {
                    (Code::Input, _) | (_, Reading::Spread(_)) => {}
                    _ if is_kept => shares_memory = true,
                    _ if steps.contains(&source) => {}
                    (_, Reading::Whole) if self.dag.instr(source) == source => steps.push(source),
                    _ => return None,
                }
            }
            next += 1;
        }
        // What comes from inputs alone, such as a mask, is small and read by every layer.
        shares_memory.then_some(steps)
    }

    fn copy(&mut self, mut recipe: Vec<usize>, reader: usize) {
        recipe.sort_unstable();
        recipe.dedup();
        let mut copies = FxHashMap::default();
        for &original in &recipe {
            let copy = self.dag.copy_before(original, reader);
            self.final_reader.push(self.final_reader[original]);
            self.read_at.push(None);
            self.connect(copy, &copies);
            copies.insert(original, copy);
        }
        self.replacements.extend(recipe.last().map(|value| (*value, copies[value])));
    }

    /// Has `reader` read `copies` and replacements in place of their originals.
    fn connect(&mut self, reader: usize, copies: &FxHashMap<usize, usize>) {
        for operand in &mut self.dag.vertices[reader].operands {
            let Operand::Array(edge) = operand else { continue };
            match copies.get(&edge.source).or_else(|| self.replacements.get(&edge.source)) {
                Some(&copy) if edge.via == edge.source => (edge.source, edge.via) = (copy, copy),
                Some(&copy) => edge.source = copy,
                None => self.read_at[edge.source] = Some(self.clock),
            }
        }
    }
}
