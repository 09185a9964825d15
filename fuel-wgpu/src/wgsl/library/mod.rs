//! The WGSL functions that programs call. A program gets just those that it needs.
//!
//! Blank lines separate the items of a file. An item with `$` stands for two, with `f32` and `f64`.

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

const FILES: [&str; 6] = [
    include_str!("integers.wgsl"),
    include_str!("bits.wgsl"),
    include_str!("floats.wgsl"),
    include_str!("exponentials.wgsl"),
    include_str!("trigonometry.wgsl"),
    include_str!("series.wgsl"),
];

/// Each item, without its comments, under its name.
static ITEMS: LazyLock<FxHashMap<String, String>> = LazyLock::new(|| {
    let mut items = FxHashMap::default();
    let lines: Vec<_> = FILES.iter().flat_map(|file| file.lines().chain([""])).collect();
    for paragraph in lines.split(|line| line.is_empty()) {
        let code = paragraph.iter().filter(|line| !line.trim_start().starts_with("//"));
        let code: String = code.flat_map(|&line| [line, "\n"]).collect();
        for item in ["f32", "f64"].map(|float| code.replace('$', float)) {
            let name = words(&item).nth(1).map(String::from);
            items.extend(name.map(|name| (name, item)));
        }
    }
    items
});

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// `source`, followed by every item that it uses, directly or not.
pub(super) fn link(mut source: String) -> String {
    let (mut linked, mut searched) = (FxHashSet::default(), 0);
    while searched < source.len() {
        let used = words(&source[searched..]).filter_map(|word| ITEMS.get_key_value(word));
        let new: Vec<_> = used.filter(|(name, _)| linked.insert(*name)).collect();
        searched = source.len();
        source.extend(new.into_iter().map(|(_, item)| item.as_str()));
    }
    source
}
