//! Dependencies between modules run one way. Cargo sees to that between crates.
//!
//! A folder counts as one module toward its siblings, and its own parts are checked against each other.

use regex::bytes::RegexBuilder;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

type Graph = BTreeMap<String, BTreeSet<String>>;

fn captures(pattern: &str, text: &str) -> Vec<String> {
    RegexBuilder::new(pattern)
        .unicode(false)
        .build()
        .unwrap()
        .captures_iter(text.as_bytes())
        .map(|found| String::from_utf8_lossy(&found[1]).into())
        .collect()
}

/// Without comments and tests.
fn code(file: &Path) -> String {
    let text = std::fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join("\n")
}

/// The first name of each path that the code takes from `prefix`.
fn names_from(prefix: &str, code: &str) -> Vec<String> {
    let paths = captures(&format!(r"(?:^|[^$:\w]){prefix}::(\{{[^;]*\}}|\w+)"), code);
    paths.iter().flat_map(|paths| captures(r"(?:^|[\s{,])(\w+)", paths)).collect()
}

/// A module's files, each with the number of `super`s that lead to the module's parent.
fn files(path: &Path, depth: usize) -> Vec<(PathBuf, usize)> {
    let Ok(entries) = path.read_dir() else {
        return Vec::from_iter(Some((path.with_extension("rs"), depth)).filter(|(file, _)| file.exists()));
    };
    let paths = entries.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("tests.rs"));
    paths.flat_map(|path| files(&path, depth + usize::from(!path.ends_with("mod.rs")))).collect()
}

/// Which of the modules that `parent` declares use which, by their own names or through the parent's imports.
fn graph(parent: &Path) -> Graph {
    let declarations = code(parent);
    let mut modules = captures(r"(?m)^(?:pub\S* )?mod (\w+);", &declarations);
    modules.retain(|module| module != "tests");
    let mut owners = BTreeMap::new();
    for module in &modules {
        let imported = names_from(&format!("use {module}"), &declarations);
        owners.extend(imported.into_iter().chain([module.clone()]).map(|name| (name, module)));
    }
    let uses = |module: &String| {
        let names = files(&parent.with_file_name(module), 1).into_iter().flat_map(|(file, depth)| {
            let prefix =
                if parent.ends_with("mod.rs") { vec!["super"; depth].join("::") } else { "crate".into() };
            names_from(&prefix, &code(&file))
        });
        let used = names.filter_map(|name| owners.get(&name).copied().cloned());
        (module.clone(), used.filter(|used| used != module).collect())
    };
    modules.iter().map(uses).collect()
}

/// The modules that are left once those which use no other have been taken away, again and again.
fn in_circles(mut graph: Graph) -> Graph {
    while let Some(leaf) = graph.iter().find(|(_, used)| used.is_empty()).map(|(leaf, _)| leaf.clone()) {
        graph.remove(&leaf);
        graph.values_mut().for_each(|used| _ = used.remove(&leaf));
    }
    graph
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let members = captures(r"(?m)^members = \[(.*)\]", &code(&root.join("Cargo.toml"))).concat();
    let crates = captures(r#""([^"]+)""#, &members).into_iter().chain([String::new()]);
    let sources = crates.flat_map(|name| files(&root.join(name).join("src"), 0));
    let is_parent = |file: &PathBuf| ["lib.rs", "main.rs", "mod.rs"].iter().any(|name| file.ends_with(name));
    let mut edges = 0;
    for parent in sources.map(|(file, _)| file).filter(is_parent) {
        let graph = graph(&parent);
        edges += graph.values().map(BTreeSet::len).sum::<usize>();
        assert_eq!(in_circles(graph), Graph::new(), "in {}", parent.display());
    }
    assert!(edges > 200, "only {edges} imports were found");
}

#[test]
fn a_circle_through_a_reexport_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let sources = [
        ("lib", "mod a;\nmod b;\nmod c;\npub use a::A;"),
        ("a", "use crate::{b::B, c};"),
        ("b", "crate::A"),
        ("c", ""),
    ];
    for (name, text) in sources {
        std::fs::write(folder.path().join(name).with_extension("rs"), text).unwrap();
    }
    assert_eq!(in_circles(graph(&folder.path().join("lib.rs"))).into_keys().collect::<Vec<_>>(), ["a", "b"]);
}
