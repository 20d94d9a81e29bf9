//! Running jobs: each in namespaces of its own, with a time limit.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use tempfile::TempDir;
use weftline::World;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// The status of a process that has aborted.
pub const ABORTED: i32 = 134;
const RANK_MARK: &str = "WEFTLINE_TEST_IS_RANK";

/// Gives a [`Lab`], or ends the test as skipped if it or one of the named programs is missing.
macro_rules! lab {
    ($($program:expr),*) => {
        match $crate::lab::Lab::new(&[$($program),*]) {
            Ok(lab) => lab,
            Err(reason) => return $crate::lab::skip(&reason),
        }
    };
}

/// The same, for a test that needs Open MPI.
macro_rules! mpi {
    ($($program:expr),*) => {
        lab!("mpirun.openmpi", "mpicc.openmpi" $(, $program)*)
    };
}

/// Gives the prefix of Open MPI 5 and libfabric 2, or ends the test as skipped.
macro_rules! second_release {
    () => {
        match std::env::var("WEFTLINE_TEST_SECOND") {
            Ok(prefix) => prefix,
            Err(_) => {
                return $crate::lab::skip(
                    "it needs the Open MPI 5 and libfabric 2 that `cargo xtask test` fetches",
                )
            }
        }
    };
}

/// Gives a [`Lab`] for each series of Open MPI, or ends the test as skipped.
macro_rules! each_series {
    ($($program:expr),*) => {
        [mpi!($($program),*), mpi!($($program),*).with_open_mpi_5(second_release!())]
    };
}

pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "no test may be skipped in CI: {reason}");
    // Not `eprintln!`, which the test harness would hide.
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", test_name());
}

fn test_name() -> String {
    std::thread::current().name().expect("tests run on named threads").into()
}

/// In a rank that [`Lab::ranks`] started, runs `body` and exits. In the test itself, does nothing.
pub fn as_rank(body: impl FnOnce(&mut World) -> weftline::Result<()>) {
    if std::env::var_os(RANK_MARK).is_some() {
        let result = World::init().and_then(|mut world| body(&mut world));
        std::process::exit(result.inspect_err(|error| eprintln!("{error:?}")).is_err().into());
    }
}

/// The same, for a program that joins no job.
pub fn as_program(body: impl FnOnce()) {
    if std::env::var_os(RANK_MARK).is_some() {
        body();
        std::process::exit(0);
    }
}

/// Waits for a file that another rank writes, and makes no call into Weftline meanwhile.
pub fn wait_for_file(name: &str) {
    while !std::fs::exists(name).unwrap() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call is passed on as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How often this thread has allocated.
pub fn allocations() -> u64 {
    ALLOCATIONS.get()
}

/// A folder to work in, which is also the home folder.
pub struct Lab {
    pub folder: TempDir,
    pub prefix: PathBuf,
    /// The script in `tests/lab` that commands run under.
    pub stage: &'static str,
    pub seconds: u32,
    /// The prefix of Open MPI 5, if that is to be used.
    pub open_mpi_5: Option<String>,
}

#[derive(Debug)]
pub struct Ran {
    pub command: String,
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Lab {
    pub fn new(programs: &[&str]) -> Result<Self, String> {
        let prefix = std::env::var_os("WEFTLINE_TEST_PREFIX")
            .ok_or("it needs the installation that `cargo xtask test` makes")?
            .into();
        if !rustix::process::geteuid().is_root() {
            return Err("it needs root, to make namespaces".into());
        }
        let path = system_path();
        if let Some(missing) = programs
            .iter()
            .chain(&["ip"])
            .find(|name| !std::env::split_paths(&path).any(|f| f.join(name).exists()))
        {
            return Err(format!("it needs the program {missing}"));
        }
        Ok(Self {
            folder: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
            prefix,
            stage: "offline",
            seconds: std::env::var("WEFTLINE_TEST_SECONDS").map_or(240, |text| text.parse().unwrap()),
            open_mpi_5: None,
        })
    }

    pub fn with_open_mpi_5(self, prefix: String) -> Self {
        Self { prefix: self.prefix.with_file_name("stage-5"), open_mpi_5: Some(prefix), ..self }
    }

    /// Where [`Lab::build`] puts its programs.
    fn programs(&self) -> PathBuf {
        let name = if self.open_mpi_5.is_some() { "programs-5" } else { "programs" };
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("timeout");
        command.args([
            "-s",
            "KILL",
            &self.seconds.to_string(),
            &format!("{ROOT}/tests/lab/{}", self.stage),
            "bash",
            "-c",
            script,
        ]);
        let open_mpi = self.open_mpi_5.as_ref().map(|prefix| format!("{prefix}/bin:")).unwrap_or_default();
        let path = format!(
            "{}/bin:{ROOT}/tests/lab:{}:{open_mpi}{}",
            self.prefix.display(),
            self.programs().display(),
            system_path()
        );
        command
            .current_dir(&self.folder)
            .env("HOME", self.folder.path())
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .env("RDMA_VM_TIMEOUT", (self.seconds - 10).to_string())
            .env("RDMA_VM_SHOW", format!("{ROOT}:{}", self.prefix.parent().unwrap().display()))
            .env("PATH", path)
            .stdin(Stdio::null());
        command
            .env("OMPI_ALLOW_RUN_AS_ROOT", "1")
            .env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
            .env("OMPI_MCA_rmaps_base_oversubscribe", "1");
        // Cargo puts its build folder there, whose library would hide the installed one.
        command.env_remove("LD_LIBRARY_PATH");
        // Tests run side by side, and would otherwise all be bound to the first cores.
        command.env("OMPI_MCA_hwloc_base_binding_policy", "none");
        if self.open_mpi_5.is_some() {
            command.env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe");
        }
        command
    }

    /// Runs a shell script, with `weftline` and the built programs on its `PATH`.
    pub fn sh(&self, script: &str) -> Ran {
        Ran::of(&mut self.command(script))
    }

    /// Builds `tests/mpi/NAME.c`, for scripts to run as `NAME`.
    pub fn build(&self, name: &str) -> &Self {
        static BUILT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
        let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let program = self.programs().join(name);
        if !built.contains(&program) {
            std::fs::create_dir_all(self.programs()).unwrap();
            let mpicc = self.open_mpi_5.as_ref().map(|prefix| format!("{prefix}/bin/mpicc"));
            let mut compile = Command::new(mpicc.unwrap_or("mpicc.openmpi".into()));
            compile.env("OMPI_CC", "cc");
            compile.args([
                "-O2",
                "-pthread",
                "-Wall",
                "-Wextra",
                "-Werror",
                &format!("{ROOT}/tests/mpi/{name}.c"),
                "-lm",
                "-o",
            ]);
            Ran::of(compile.arg(&program)).ok();
            built.push(program);
        }
        self
    }

    /// Runs a script in which `@RANK` stands for a program that runs this test's [`as_rank`].
    pub fn ranks(&self, script: &str) -> Ran {
        let program = std::env::current_exe().unwrap();
        let rank =
            format!("env {RANK_MARK}=1 '{}' --quiet --nocapture --exact {}", program.display(), test_name());
        self.sh(&script.replace("@RANK", &rank))
    }
}

fn system_path() -> String {
    std::env::var("PATH").unwrap_or_default() + ":/usr/sbin"
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        // Open MPI's launcher says this when its child runs first, which happens on a busy machine.
        let err = err.split_inclusive('\n').filter(|line| !line.contains("Warning: setpgid(")).collect();
        Self {
            command: format!("{:?}", command.get_args().last()),
            status: output.status.code().unwrap_or(-1),
            out,
            err,
        }
    }

    #[track_caller]
    pub fn require(&self, holds: bool, what: &str) -> &Self {
        assert!(
            holds,
            "expected {what}\n{}\nstatus {}\n--- output\n{}--- errors\n{}",
            self.command, self.status, self.out, self.err
        );
        self
    }

    #[track_caller]
    pub fn exits(&self, status: i32) -> &Self {
        self.require(self.status == status, &format!("status {status}"))
    }

    #[track_caller]
    pub fn ok(&self) -> &Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn require_no_crash(&self) -> &Self {
        self.require(
            (1..124).contains(&self.status) && !self.err.contains("ignal"),
            "a failure without a crash",
        )
    }

    #[track_caller]
    pub fn quiet(&self) -> &Self {
        self.ok().require(self.err.is_empty(), "nothing on standard error")
    }

    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        self.require(self.out.contains(text), &format!("{text:?} in the output"))
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        self.require(self.err.contains(text), &format!("{text:?} on standard error"))
    }

    /// The number in the row `name value`.
    #[track_caller]
    pub fn figure(&self, name: &str) -> f64 {
        let value =
            self.out.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
        self.require(value.is_some(), name);
        value.unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.ok().out).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}
