//! Imports point one way, between the folders of `src/` and inside each.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// In each folder, an entry may import only those after it.
const LAYERS: [(&str, &str); 3] = [
    ("", "api schema planner generator bgworker settings error pg coordinator id"),
    ("pg/", "storage fmgr hooks spi nodes catalog xact shmem sys"),
    ("schema/", "tools check ddl exec catalog"),
];

type Module = Vec<String>;

/// Every module under `folder`, with its source.
fn modules(folder: &Path, parent: &[String]) -> Vec<(Module, String)> {
    let of_entry = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = [parent, &[name.into()]].concat();
        match name {
            _ if path.is_dir() => modules(&path, &module),
            "mod" | "lib" => vec![(parent.to_vec(), fs::read_to_string(&path).unwrap())],
            _ => vec![(module, fs::read_to_string(&path).unwrap())],
        }
    };
    fs::read_dir(folder).unwrap().flat_map(of_entry).collect()
}

/// The paths in the file's own `use` statements, with their braces multiplied out.
fn imports(source: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for statement in source.split("\nuse ").skip(1) {
        let (mut prefixes, mut path) = (vec![String::new()], String::new());
        for character in statement.split_inclusive(';').next().unwrap().chars() {
            match character {
                '{' => prefixes.push(std::mem::take(&mut path)),
                ',' | '}' | ';' if !path.is_empty() => {
                    paths.push(prefixes.concat() + &std::mem::take(&mut path));
                }
                ',' | '}' | ';' | ' ' | '\n' => {}
                _ => path.push(character),
            }
            if character == '}' {
                prefixes.pop();
            }
        }
    }
    paths
}

#[test]
fn no_import_points_up_or_closes_a_circle() {
    let modules = modules(Path::new("src"), &[]);
    // Between the two entries of one folder that hold the importer and the imported.
    let mut edges = BTreeSet::new();
    for (from, source) in &modules {
        for path in imports(source) {
            let mut words = path.split("::");
            let mut to = match words.next() {
                Some("crate") => Vec::new(),
                Some("self") => from.clone(),
                Some("super") => from[..from.len() - 1].to_vec(),
                _ => continue,
            };
            to.extend(words.map(String::from));
            while !modules.iter().any(|(module, _)| *module == to) {
                to.pop();
            }
            let depth = from.iter().zip(&to).take_while(|(a, b)| a == b).count() + 1;
            let [from, to] = [from, &to].map(|module| module[..depth.min(module.len())].join("/"));
            edges.extend((from != to).then_some((from, to)));
        }
    }
    assert!(edges.len() > 100);
    for (folder, entries) in LAYERS {
        let entries: Vec<_> = entries.split(' ').map(|entry| format!("{folder}{entry}")).collect();
        edges.extend(entries.windows(2).map(|pair| (pair[0].clone(), pair[1].clone())));
    }

    // What cannot be peeled off from either end lies on a circle.
    loop {
        let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| targets.contains(from) && sources.contains(to));
        if edges.len() == before {
            break;
        }
    }
    assert!(edges.is_empty(), "{edges:#?}");
}
