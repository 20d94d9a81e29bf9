//! The MPIs that the suites run under, and the options that start a job with Weftline or without.

use crate::plugin::Choice;
use anyhow::Result;
use std::path::PathBuf;
use xshell::Shell;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Flavour {
    /// Open MPI 4.1
    #[value(name = "4")]
    Four,
    /// Open MPI 5
    #[value(name = "5")]
    Five,
    /// MPICH 5, with Weftline as its libfabric provider
    Mpich,
}

impl Flavour {
    pub fn name(self) -> &'static str {
        match self {
            Self::Four => "4",
            Self::Five => "5",
            Self::Mpich => "mpich",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Four => "Open MPI 4.1",
            Self::Five => "Open MPI 5",
            Self::Mpich => "MPICH 5",
        }
    }

    /// Under MPICH, Weftline has no MTL, and only these parts of MPICH's own suite test the provider.
    pub fn runs(self, path: &str) -> bool {
        self != Self::Mpich || ["mpich", "mpich/pt2pt", "mpich/coll", "mpich/rma"].contains(&path)
    }

    pub fn has(self, network: Network) -> bool {
        self != Self::Mpich || network != Network::Mtl
    }

    /// The launcher's options for a job over Weftline on this network, or for a stock job.
    pub fn options(self, network: Option<Network>) -> String {
        // Where the universe has few slots, a spawned test takes itself for the parent. Open MPI's vector
        // instructions sum bytes wrongly.
        const OPEN_MPI: &str = "--host localhost:128 --bind-to none --allow-run-as-root --mca btl_tcp_if_include lo --mca op ^avx";
        const MPICH: &str = "-hosts 127.0.0.1 -genv MPIR_CVAR_CH4_NETMOD ofi -genv MPIR_CVAR_NOLOCAL 1";
        let own = match (self, network) {
            (Self::Mpich, None) => "-genv FI_PROVIDER tcp -genv FI_TCP_IFACE lo",
            (Self::Mpich, Some(Network::Tcp)) => "-genv WEFTLINE_MCA_btl self,tcp",
            (Self::Mpich, Some(_)) => "",
            (_, None) => "--mca pml ob1",
            // No other component is left that could carry a window.
            (_, Some(Network::Sm)) => "--mca osc weftline",
            (_, Some(Network::Tcp)) => "--mca osc weftline --mca pml_weftline_btl self,tcp",
            (_, Some(Network::Mtl)) => {
                "--mca osc weftline --mca pml_weftline_btl self --mca pml_weftline_mtl ofi"
            }
        };
        format!("{own} {}", if self == Self::Mpich { MPICH } else { OPEN_MPI })
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Network {
    /// Shared memory, as on one host with no settings
    Sm,
    /// TCP over loopback
    Tcp,
    /// libfabric's tagged messages
    Mtl,
}

impl Network {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sm => "sm",
            Self::Tcp => "tcp",
            Self::Mtl => "mtl",
        }
    }
}

/// An installed MPI.
pub struct Mpi {
    pub flavour: Flavour,
    pub choice: Choice,
    pub mpicc: PathBuf,
    pub mpirun: PathBuf,
    pub path: String,
    /// What the environment needs for its programs and libraries to be the ones that are found.
    pub variables: Vec<(&'static str, String)>,
}

impl Mpi {
    pub fn find(shell: &Shell, flavour: Flavour) -> Result<Self> {
        let path = std::env::var("PATH")?;
        let mut variables = vec![("MPI4PY_MPIABI", "openmpi".into())];
        let (prefix, choice) = match flavour {
            Flavour::Four => {
                let (mpicc, mpirun) = ("mpicc.openmpi".into(), "mpirun.openmpi".into());
                return Ok(Self { flavour, choice: Choice::default(), mpicc, mpirun, path, variables });
            }
            Flavour::Five => {
                let prefix = crate::packages::second_release(shell)?;
                let choice = Choice::of_second(&prefix);
                (prefix, choice)
            }
            Flavour::Mpich => (crate::packages::mpich(shell)?, Choice::default()),
        };
        let (mpicc, mpirun) = (prefix.join("bin/mpicc"), prefix.join("bin/mpirun"));
        let path = format!("{}/bin:{path}", prefix.display());
        variables.extend([
            // The launcher's options do not reach spawned jobs, which would each need a core of their own.
            ("PRTE_MCA_rmaps_default_mapping_policy", "slot:oversubscribe".into()),
            ("OMPI_CC", crate::compiler()),
            ("MPICH_CC", crate::compiler()),
            ("PATH", path.clone()),
            ("LD_LIBRARY_PATH", format!("{}/lib", prefix.display())),
        ]);
        Ok(Self { flavour, choice, mpicc, mpirun, path, variables })
    }
}
