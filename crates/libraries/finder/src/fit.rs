//! Which of several sound copies of a library goes best with the rest of the set.

use ldgpu_binary::Import;

use crate::catalogue::{Entry, entries, library};
use crate::disk::{parent, real, tidy};
use crate::survey::File;
use crate::{Finder, Kind, Reason, Source};

impl Finder {
    /// For each library that may link this one, the copies that do. Copies of this one that only
    /// their `RPATH` leads to, as under Spack and Nix, are added to `files`.
    pub(crate) fn users(
        &self,
        entry: &'static Entry,
        cuda: Option<u32>,
        files: &mut Vec<File>,
    ) -> Vec<Users> {
        let suited: Vec<Source> = files
            .iter()
            .filter(|file| file.suits(cuda))
            .map(|file| file.source)
            .collect();
        // An environment's only copy leaves nothing to weigh.
        let is_settled = matches!(
            suited[..],
            [Source::Loaded, ..] | [Source::SitePackages | Source::Conda]
        );
        if entry.kind != Kind::Library || is_settled {
            return Vec::new();
        }
        let mut all = Vec::new();
        for user in entries(Kind::Library)
            .iter()
            .filter(|user| user.uses.contains(&entry.name))
        {
            let mut copies = Vec::new();
            for copy in self
                .survey(user)
                .files
                .iter()
                .filter(|copy| copy.suits(cuda))
            {
                let Some(binary) = &copy.binary else { continue };
                let Some(name) = binary
                    .needed()
                    .iter()
                    .find(|name| entry.majors_of(name).is_some())
                else {
                    continue;
                };
                for reached in self.loader.candidates(name, binary.machine(), &[binary]) {
                    let real = real(&reached.path);
                    if files.iter().all(|file| file.real != real) {
                        files.push(self.inspect(
                            entry,
                            tidy(&reached.path),
                            real,
                            Source::System(reached.origin),
                        ));
                    }
                }
                copies.push((copy.clone(), name.clone()));
            }
            let released_together = user.product == entry.product;
            all.push(Users {
                copies,
                released_together,
            });
        }
        all
    }

    /// How badly a file goes with the rest of the set, and why.
    pub(crate) fn fit(
        &self,
        entry: &Entry,
        file: &File,
        rivals: &[File],
        users: &[Users],
        cuda: Option<u32>,
    ) -> (usize, Option<Reason>) {
        let (cost, misfit) = serves(file, rivals, users);
        let mut siblings = entry
            .uses
            .iter()
            .map(|name| library(name))
            .filter(|other| other.product == entry.product);
        let apart = siblings.find_map(|sibling| {
            let chosen = self.choose(sibling, cuda).chosen.as_ref()?.file.clone();
            (parent(&chosen.real) != parent(&file.real)).then_some(Reason::Unfit {
                user: chosen.path,
                symbols: Vec::new(),
            })
        });
        (cost + usize::from(apart.is_some()), misfit.or(apart))
    }
}

/// The copies of one library that link the one being chosen, each with the name that it links.
pub(crate) struct Users {
    copies: Vec<(File, String)>,
    released_together: bool,
}

/// How badly a file serves the libraries that link it, and the first way in which it fails one.
/// The cost is the number of their copies that choosing it would rule out.
fn serves(file: &File, rivals: &[File], users: &[Users]) -> (usize, Option<Reason>) {
    let (mut cost, mut first) = (0, None);
    let Some(binary) = &file.binary else {
        return (cost, first);
    };
    for users in users {
        let misfit = |(copy, name): &(File, String)| {
            let is_ours = |import: &Import<'_>| match import.library {
                Some(library) => library == name,
                None => rivals
                    .iter()
                    .flat_map(|rival| &rival.binary)
                    .any(|rival| rival.defines(import.name, None)),
            };
            let imports = copy.binary.iter().flat_map(|binary| binary.imports());
            let lacking = imports.filter(|import| {
                !import.weak && is_ours(import) && !binary.defines(import.name, import.version)
            });
            let symbols: Vec<String> = lacking.map(|import| import.name.to_owned()).collect();
            let apart = users.released_together && parent(&copy.real) != parent(&file.real);
            (apart || !symbols.is_empty()).then(|| Reason::Unfit {
                user: copy.path.clone(),
                symbols,
            })
        };
        for reason in users.copies.iter().map_while(misfit) {
            cost += 1;
            first.get_or_insert(reason);
        }
    }
    (cost, first)
}
