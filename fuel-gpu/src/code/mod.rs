//! The emitter. Arithmetic on a [`Value`] writes one statement, and closures become blocks.

mod tensor_cores;
mod value;

use std::cell::{Cell, RefCell};

use fuel_core::{DType, Scalar, kernel::UserCode};

pub use tensor_cores::TensorCores;
pub(crate) use value::{Quad, Term, Value, Variable};

use crate::{
    arguments::PortId,
    dialect::{Dialect, FAULT_WORDS, Port, SharedArray, Type},
};

/// A program in the writing.
pub(crate) struct Code<'a> {
    dialect: &'a dyn Dialect,
    ports: &'a [Port],
    names: Cell<u32>,
    depth: Cell<usize>,
    pub functions: RefCell<String>,
    pub statements: RefCell<String>,
    pub shared: RefCell<Vec<SharedArray>>,
    pub uses_subgroups: Cell<bool>,
}

impl<'a> Code<'a> {
    pub fn new(dialect: &'a dyn Dialect, ports: &'a [Port]) -> Self {
        Self {
            dialect,
            ports,
            names: Cell::new(0),
            depth: Cell::new(1),
            functions: RefCell::default(),
            statements: RefCell::default(),
            shared: RefCell::default(),
            uses_subgroups: Cell::new(false),
        }
    }

    fn line(&self, line: &str) {
        let mut statements = self.statements.borrow_mut();
        statements.extend(std::iter::repeat_n("  ", self.depth.get()));
        statements.extend([line, "\n"]);
    }

    fn block(&self, opening: &str, body: impl FnOnce()) {
        self.line(&format!("{opening} {{"));
        self.depth.update(|depth| depth + 1);
        body();
        self.depth.update(|depth| depth - 1);
        self.line("}");
    }

    fn declare(&self, of: Type, expression: &str, mutable: bool) -> u32 {
        let number = self.names.replace(self.names.get() + 1);
        self.line(&self.dialect.declare(&format!("v{number}"), of, expression, mutable));
        number
    }

    fn define(&self, dtype: DType, expression: &str) -> Value<'_> {
        let number = self.declare(Type { dtype, quad: false }, expression, false);
        Value { code: self, dtype, number }
    }

    fn split_quad(&self, dtype: DType, expression: &str) -> Quad<'_> {
        let quad = self.declare(Type { dtype, quad: true }, expression, false);
        ["x", "y", "z", "w"].map(|field| self.define(dtype, &format!("v{quad}.{field}")))
    }

    fn join_quad(&self, lanes: Quad<'_>) -> String {
        let (dtype, names) = (lanes[0].dtype, lanes.map(Value::name));
        let quad = self.dialect.quad(dtype, names.each_ref().map(String::as_str));
        format!("v{}", self.declare(Type { dtype, quad: true }, &quad, false))
    }

    /// A `U32` literal or argument word as a value.
    pub fn index(&self, term: impl Term) -> Value<'_> {
        self.define(DType::U32, &term.spell(self))
    }

    pub fn constant(&self, value: Scalar, dtype: DType) -> Value<'_> {
        self.define(dtype, &self.dialect.literal(value.cast(dtype), dtype))
    }

    pub fn float(&self, value: f64, dtype: DType) -> Value<'_> {
        self.constant(Scalar::Float(value), dtype)
    }

    pub fn zero(&self, dtype: DType) -> Value<'_> {
        self.constant(Scalar::Int(0), dtype)
    }

    /// The value whose bits are `words`, low word first.
    pub fn join_words(&self, dtype: DType, words: &[impl Term]) -> Value<'_> {
        let words: Vec<_> = words.iter().map(|word| word.spell(self)).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        self.define(dtype, &self.dialect.join_words(dtype, &words))
    }

    /// The argument words from `4 * index` on.
    pub fn four_words(&self, index: Value<'_>) -> Quad<'_> {
        self.split_quad(DType::U32, &self.dialect.four_words(&index.name()))
    }

    pub fn group(&self) -> Value<'_> {
        self.define(DType::U32, &self.dialect.group())
    }

    pub fn thread(&self) -> Value<'_> {
        self.define(DType::U32, &self.dialect.thread())
    }

    /// The thread's number divided by `size`, a power of two. Where a whole subgroup shares the
    /// result the compiler is shown so, and it then loads once for all what the result addresses.
    pub fn team(&self, size: u32, subgroup_width: u32) -> Value<'_> {
        if !(2..=size).contains(&subgroup_width) {
            return self.thread() / size;
        }
        self.uses_subgroups.set(true);
        self.define(DType::U32, &self.dialect.subgroup()) / (size / subgroup_width)
    }

    pub fn when(&self, condition: Value<'_>, body: impl FnOnce()) {
        self.block(&format!("if ({})", condition.name()), body);
    }

    /// Runs `body` for `start`, `start + step` and so on, below `end`.
    pub fn stride<'c>(
        &'c self,
        start: impl Term,
        end: impl Term,
        step: impl Term,
        body: impl FnOnce(Value<'c>),
    ) {
        self.count(None, [self.index(start), self.index(end)], step, body);
    }

    /// Runs `body` for each of a few numbers. Unrolled, it would only crowd the instruction cache.
    pub fn for_few<'c>(&'c self, start: impl Term, end: impl Term, body: impl FnOnce(Value<'c>)) {
        self.count(Some(false), [self.index(start), self.index(end)], 1, body);
    }

    /// [`repeat`](Self::repeat), for the compiler to unroll.
    pub fn unrolled<'c>(&'c self, times: u32, body: impl FnOnce(Value<'c>)) {
        self.count(Some(true), [self.index(0), self.index(times)], 1, body);
    }

    fn count<'c>(
        &'c self,
        unrolls: Option<bool>,
        [start, end]: [Value<'c>; 2],
        step: impl Term,
        body: impl FnOnce(Value<'c>),
    ) {
        let counter = start.variable();
        unrolls.and_then(|wholly| self.dialect.unrolling(wholly)).inspect(|hint| self.line(hint));
        self.block(&format!("while ({} < {})", counter.name(), end.name()), || {
            let at = counter.get();
            body(at);
            counter.set(at + step);
        });
    }

    pub fn repeat<'c>(&'c self, times: impl Term, body: impl FnOnce(Value<'c>)) {
        self.stride(0, times, 1, body);
    }

    /// Runs `body` for as long as `condition` holds.
    pub fn repeat_while<'c>(&'c self, condition: impl FnOnce() -> Value<'c>, body: impl FnOnce()) {
        self.block("while (true)", || {
            self.when(!condition(), || self.line("break;"));
            body();
        });
    }

    /// Defines a function of one `U32`, for a user's code to call.
    pub fn function<'c>(&'c self, name: &str, body: impl FnOnce(Value<'c>) -> Value<'c>) {
        let outside = self.statements.take();
        let result = body(self.define(DType::U32, "i"));
        self.line(&format!("return {};", result.name()));
        self.add_function(name, result.dtype, &self.statements.replace(outside));
    }

    /// What a user's function gives for `index`. The backend has checked that it has the source.
    pub fn call_user(&self, code: &UserCode, dtype: DType, index: Value<'_>) -> Value<'_> {
        let source = self.dialect.user_source(code).unwrap_or_default();
        self.add_function("element", dtype, &format!("{source}\n"));
        self.define(dtype, &format!("element({})", index.name()))
    }

    fn add_function(&self, name: &str, dtype: DType, body: &str) {
        *self.functions.borrow_mut() +=
            &self.dialect.function(name, Type { dtype, quad: false }, body);
    }

    pub fn barrier(&self) {
        self.line(&self.dialect.barrier());
    }

    pub fn raise(&self, record: [Value<'_>; FAULT_WORDS]) {
        let names = record.map(Value::name);
        self.line(&self.dialect.raise(names.each_ref().map(String::as_str)));
    }

    /// The compute type of what `port` holds.
    pub fn dtype_of(&self, port: PortId) -> DType {
        self.ports[port.0].dtype.compute_type()
    }

    pub fn load(&self, port: PortId, address: Value<'_>) -> Value<'_> {
        self.define(self.dtype_of(port), &self.dialect.load(port.0, &address.name()))
    }

    /// The four elements from `address`, a multiple of four, on.
    pub fn load_quad(&self, port: PortId, address: Value<'_>) -> Quad<'_> {
        self.split_quad(self.dtype_of(port), &self.dialect.load(port.0, &(address >> 2).name()))
    }

    pub fn store(&self, port: PortId, address: Value<'_>, value: Value<'_>) {
        self.line(&self.dialect.store(port.0, &address.name(), &value.name()));
    }

    pub fn store_quad(&self, port: PortId, address: Value<'_>, lanes: Quad<'_>) {
        self.line(&self.dialect.store(port.0, &(address >> 2).name(), &self.join_quad(lanes)));
    }

    /// A new array of `len` values in workgroup memory.
    pub fn shared_values(&self, dtype: DType, len: u32) -> Shared<'_> {
        self.share(Type { dtype, quad: false }, len)
    }

    /// A new array of `len` quads in workgroup memory.
    pub fn shared_quads(&self, dtype: DType, len: u32) -> Shared<'_> {
        self.share(Type { dtype, quad: true }, len)
    }

    fn share(&self, entry: Type, len: u32) -> Shared<'_> {
        let mut arrays = self.shared.borrow_mut();
        let number = arrays.len();
        arrays.push(SharedArray { name: format!("staged{number}"), entry, len });
        Shared { code: self, dtype: entry.dtype, number }
    }
}

/// An array in workgroup memory. Quads are written whole, since writing one lane may race.
#[derive(Clone, Copy)]
pub(crate) struct Shared<'c> {
    code: &'c Code<'c>,
    pub dtype: DType,
    number: usize,
}

impl<'c> Shared<'c> {
    fn entry(self, index: Value<'c>) -> String {
        format!("staged{}[{}]", self.number, index.name())
    }

    pub fn get(self, index: Value<'c>) -> Value<'c> {
        self.code.define(self.dtype, &self.entry(index))
    }

    pub fn set(self, index: Value<'c>, value: Value<'c>) {
        self.code.line(&format!("{} = {};", self.entry(index), value.name()));
    }

    pub fn get_quad(self, index: Value<'c>) -> Quad<'c> {
        self.code.split_quad(self.dtype, &self.entry(index))
    }

    pub fn set_quad(self, index: Value<'c>, lanes: Quad<'c>) {
        self.code.line(&format!("{} = {};", self.entry(index), self.code.join_quad(lanes)));
    }
}
