//! The few of `mpirun`'s options that concern Weftline, picked out of its command line.

use std::ffi::OsString;

/// The options of Open MPI 4 and 5 that take one value, without their dashes.
const WITH_A_VALUE: &str = "\
    H N add-host add-hostfile am app bind-to c cartofile cf cpu-list cpu-set cpus-per-proc cpus-per-rank debugger \
    default-hostfile display dvm forward-signals hnp host hostfile initial-errhandler launch-agent machinefile \
    map-by max-restarts max-vm-size memory-alloc-kinds n np npernode npersocket num-connect-retries ompi-server \
    output output-filename path personality ppr prefix preload-files pset rank-by rankfile report-events \
    report-pid report-uri rf runtime-options soft spawn-timeout stdin stream-buffering timeout tmpdir wd wdir \
    with-ft x xml-file xterm";

/// One `--mca NAME VALUE`.
#[derive(Debug, PartialEq)]
pub struct Pair {
    pub name: String,
    pub value: String,
    /// The index of the value among the arguments.
    pub place: usize,
}

#[derive(Debug, Default, PartialEq)]
pub struct Options {
    pub mca: Vec<Pair>,
    pub tune: Vec<String>,
    /// The indices of the arguments that name those files.
    pub tune_places: Vec<usize>,
}

impl Options {
    /// Passes over each program's own arguments. A colon begins the options of the next program.
    pub fn find(arguments: &[OsString]) -> Self {
        let mut options = Self::default();
        let mut words = arguments.iter().map(|word| word.to_string_lossy().into_owned()).enumerate();
        while let Some((place, word)) = words.next() {
            match word.strip_prefix('-').map(|name| name.trim_start_matches('-')) {
                Some("mca" | "gmca" | "omca" | "gomca") => {
                    if let (Some((_, name)), Some((place, value))) = (words.next(), words.next()) {
                        options.mca.push(Pair { name, value, place });
                    }
                }
                Some("pmixmca" | "gpmixmca" | "prtemca") => _ = words.nth(1),
                Some("tune") => {
                    if let Some((place, list)) = words.next() {
                        options.add_files(&list, place);
                    }
                }
                Some(name) if name.starts_with("tune=") => options.add_files(&name["tune=".len()..], place),
                Some(name) if WITH_A_VALUE.split(' ').any(|option| option == name) => _ = words.next(),
                Some(name) if !name.is_empty() => {}
                _ => _ = words.find(|(_, word)| word == ":"),
            }
        }
        options
    }

    fn add_files(&mut self, list: &str, place: usize) {
        self.tune_places.push(place);
        self.tune.extend(list.split(',').map(String::from));
    }
}

#[test]
fn a_programs_own_arguments_are_not_options() {
    let line =
        "-np 2 --map-by node --tune a,b -mca x 1 app --mca y 2 : --oversubscribe --gmca z 3 app --tune c";
    let options = Options::find(&line.split(' ').map(OsString::from).collect::<Vec<_>>());
    let pair = |name: &str, value: &str, place| Pair { name: name.into(), value: value.into(), place };
    assert_eq!(options.mca, [pair("x", "1", 8), pair("z", "3", 17)]);
    assert_eq!((options.tune, options.tune_places), (vec!["a".into(), "b".into()], vec![5]));
}
