//! Random stacks of layers, against a map from paths to what is there.

use std::collections::BTreeMap;

use boks::image::limits::Budget;
use boks::image::{Tree, layer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::support::oci::walk;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Node {
    Folder,
    File(String),
    Symlink(String),
}

#[derive(Clone, Debug)]
enum Entry {
    Put(Node),
    HardLink(PathBuf),
    Whiteout,
    Opaque,
}

type Changes = Vec<(PathBuf, Entry)>;

#[derive(Default)]
struct Model(BTreeMap<PathBuf, Node>);

impl Model {
    /// Where the folder `path` really is. `None` if it is missing, or the symlinks never end.
    fn resolve(&mut self, path: &Path, create: bool) -> Result<Option<PathBuf>, ()> {
        let reversed = |path: &Path| path.iter().rev().map(PathBuf::from).collect::<Vec<_>>();
        let (mut real, mut pending, mut symlinks) = (PathBuf::new(), reversed(path), 0);
        while let Some(name) = pending.pop() {
            match (name.to_str().unwrap(), self.0.get(&real.join(&name))) {
                ("/", _) => real.clear(),
                ("..", _) => drop(real.pop()),
                (_, Some(Node::Symlink(_))) if symlinks == 40 => return Err(()),
                (_, Some(Node::Symlink(target))) => {
                    symlinks += 1;
                    pending.extend(reversed(target.as_ref()));
                }
                (_, node) if create || node == Some(&Node::Folder) => {
                    real.push(name);
                    self.0.insert(real.clone(), Node::Folder);
                }
                _ => return Ok(None),
            }
        }
        Ok(Some(real))
    }

    /// The same for all but the last name.
    fn place(&mut self, path: &Path, create: bool) -> Result<Option<PathBuf>, ()> {
        let folder = self.resolve(path.parent().unwrap(), create)?;
        Ok(folder.map(|folder| folder.join(path.file_name().unwrap())))
    }

    fn remove(&mut self, top: &Path) {
        self.0.retain(|path, _| !path.starts_with(top));
    }

    fn apply(&mut self, changes: &Changes) -> Result<(), ()> {
        for (path, entry) in changes {
            if matches!(entry, Entry::Put(Node::Folder))
                && let Some(place) = self.place(path, false)?
                && matches!(self.0.get(&place), Some(Node::Symlink(_)))
            {
                self.remove(&place);
            }
        }
        for (path, entry) in changes {
            match entry {
                Entry::Whiteout if let Some(place) = self.place(path, false)? => {
                    self.remove(&place)
                }
                Entry::Opaque if let Some(folder) = self.resolve(path, false)? => {
                    self.0
                        .retain(|path, _| !path.starts_with(&folder) || *path == folder);
                }
                _ => {}
            }
        }
        for (path, entry) in changes {
            let node = match entry {
                Entry::Put(node) => node.clone(),
                Entry::HardLink(target) => {
                    let target = self.place(target, false)?.ok_or(())?;
                    self.0
                        .get(&target)
                        .filter(|node| **node != Node::Folder)
                        .ok_or(())?
                        .clone()
                }
                Entry::Whiteout | Entry::Opaque => continue,
            };
            let source = match entry {
                Entry::HardLink(target) => self.place(target, false)?,
                _ => None,
            };
            let place = self.place(path, true)?.unwrap();
            // A link cannot take the place of the folder that holds its source, or lie within it.
            if source
                .is_some_and(|at| at != place && (at.starts_with(&place) || self.0[&at] != node))
            {
                return Err(());
            }
            if node != Node::Folder {
                self.remove(&place);
            }
            self.0.insert(place, node);
        }
        Ok(())
    }
}

fn flatten(layers: &[Changes]) -> std::io::Result<BTreeMap<PathBuf, Node>> {
    let (scratch, budget) = (tempfile::tempdir()?, Budget::new(u64::MAX));
    let root = scratch.path().join("root");
    let mut tree = Tree::create(&root, &budget)?;
    for changes in layers {
        let tar = changes.iter().fold(Layer::new(), |tar, (path, entry)| {
            let (text, name) = (path.to_str().unwrap(), path.file_name().unwrap().display());
            match entry {
                Entry::Put(Node::Folder) => tar.dir(text),
                Entry::Put(Node::File(content)) => tar.file(text, content),
                Entry::Put(Node::Symlink(target)) => tar.symlink(text, target),
                Entry::HardLink(target) => tar.hard_link(text, target.to_str().unwrap()),
                Entry::Whiteout => tar.file(&format!("{text}/../.wh.{name}"), ""),
                Entry::Opaque => tar.file(&format!("{text}/.wh..wh..opq"), ""),
            }
        });
        let folder = tempfile::tempdir_in(&scratch)?;
        layer::unpack(&tar.tar()[..], folder.path(), &budget)?;
        tree.apply(&layer::Layer::open(folder.path())?)?;
    }
    assert_eq!(names(scratch.path()), ["root"]);
    let node = |(path, meta): (PathBuf, fs::Metadata)| {
        let node = match fs::read_link(root.join(&path)) {
            Ok(target) => Node::Symlink(target.display().to_string()),
            Err(_) if meta.is_dir() => Node::Folder,
            Err(_) => Node::File(text(&root, path.to_str().unwrap())),
        };
        (path, node)
    };
    Ok(walk(&root).into_iter().map(node).collect())
}

fn changes() -> impl Strategy<Value = Changes> {
    let path = || "[abc](/[ab]){0,2}".prop_map(PathBuf::from);
    let entry = prop_oneof![
        6 => Just(Entry::Put(Node::Folder)),
        12 => "[0-9]{3}".prop_map(|content| Entry::Put(Node::File(content))),
        5 => "/?(\\.\\./){0,2}[abc](/[ab])?".prop_map(|target| Entry::Put(Node::Symlink(target))),
        1 => path().prop_map(Entry::HardLink),
        4 => Just(Entry::Whiteout),
        2 => Just(Entry::Opaque),
    ];
    prop::collection::vec((path(), entry), 0..8)
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn stacked_layers_match_the_model(layers in prop::collection::vec(changes(), 1..5)) {
        let mut model = Model::default();
        let expected = layers.iter().try_for_each(|changes| model.apply(changes));
        prop_assert_eq!(flatten(&layers).ok(), expected.ok().map(|()| model.0));
    }
}
