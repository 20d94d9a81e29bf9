//! What the workers of one process share.

use crate::{Address, Config, Error, Rank, Result, Worker, vocabulary};
use std::sync::Arc;
use std::time::Instant;
use weftline_btl::Transports;
use weftline_mca_params::{Parameter, Registry};
use weftline_opal::{Diagnostics, Profile, Runtime, WorkerId, random};
use weftline_pml::{Engine, first_credit};

/// The settled parameters and the registered components. Clones share them.
///
/// ```
/// use weftline::{Config, Context, Rank, Tag};
///
/// let context = Context::new(Config::new())?;
/// let (mut a, mut b) = (context.worker(Rank(0))?, context.worker(Rank(1))?);
/// a.add_peer(b.address().clone())?;
/// let receiver = std::thread::spawn(move || b.recv_vec::<u8>(Rank::ANY, Tag::ANY));
/// a.send(b"hello", Rank(1), Tag(0))?;
/// assert_eq!(receiver.join().unwrap()?.0, b"hello");
/// # Ok::<(), weftline::Error>(())
/// ```
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    params: Registry,
    pml: weftline_pml::Params,
    transports: Transports,
    runtime: Runtime,
}

impl Context {
    /// Reads and checks every parameter, and prints any warnings. It touches no hardware.
    pub fn new(config: Config) -> Result<Self> {
        let runtime = Runtime::new(config.job.clone()).map_err(Error::system)?;
        let mut params = Registry::new(config.gather()?, vocabulary::OPEN_MPI);
        let registered = (|| {
            let transports = Transports::register(&mut params, &runtime)?;
            weftline_pml::Params::declare(&mut params)?;
            params.check_names()?;
            Ok::<_, weftline_mca_params::Error>((transports, weftline_pml::Params::read(&params)?))
        })();
        params.take_warnings().into_iter().for_each(|warning| runtime.diagnostics.warn(warning));
        let (transports, pml) = registered.map_err(Error::parameter)?;
        Ok(Self(Arc::new(Shared { params, pml, transports, runtime })))
    }

    /// Opens the transports for a new worker, which its peers will know as `rank`.
    pub fn worker(&self, rank: Rank) -> Result<Worker> {
        let Shared { params, pml, transports, runtime } = &*self.0;
        let rails = transports.open(params, runtime).map_err(Error::Parameter)?;
        let (cards, mut modules): (Vec<_>, Vec<_>) =
            rails.open.into_iter().map(|rail| (rail.card, rail.module)).unzip();

        let mut profile = Profile::default();
        profile.worker = WorkerId(random().map_err(Error::system)?.to_ne_bytes());
        profile.credit = first_credit(pml.unexpected_limit.0, runtime.job.size);
        (profile.rank, profile.host, profile.cards, profile.absent) =
            (rank.0, runtime.host.clone(), cards, rails.absent);
        let address = Address::new(&profile)?;
        modules.iter_mut().try_for_each(|module| module.start(&address)).map_err(Error::system)?;

        let (carriers, began) = ((0..modules.len()).collect(), Instant::now());
        let clock = Box::new(move || began.elapsed().as_nanos() as u64);
        Worker::new(
            self.clone(),
            Engine::new(pml, runtime.job.size, &address, modules, carriers, clock),
            address,
        )
    }

    #[doc(hidden)]
    pub fn diagnostics(&self) -> &Diagnostics {
        &self.0.runtime.diagnostics
    }

    #[doc(hidden)]
    pub fn parameters(&self) -> &[Parameter] {
        self.0.params.parameters()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.transports.0.close(&mut self.params);
    }
}
