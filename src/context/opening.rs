//! Opening a worker's transports: at its start, and its network when a peer first needs that.

use super::{Carrier, Context, Matcher, Parts, Shared};
use crate::agreement::{self, Agreement};
use crate::observer::observer;
use crate::{Address, Error, Rank, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use weftline_bml::{Bml, ProgressEnv};
use weftline_hook::Stack;
use weftline_inspect::Inspector;
use weftline_opal::{Absent, Card, Profile, Rails, Reach, WorkerId, random};
use weftline_pml::{Engine, Setup, first_credit};

/// Puts the rails' cards and the absent components in `profile`, and gives the modules.
fn add_rails<M>(rails: Rails<M>, profile: &mut Profile) -> Vec<M> {
    let (cards, modules): (Vec<_>, _) = rails.open.into_iter().map(|rail| (rail.card, rail.module)).unzip();
    profile.cards.extend(cards);
    profile.absent.extend(rails.absent);
    modules
}

impl Context {
    /// The engine, the address and the inspector of a new worker. With `only`, it has that rail and no inspector.
    pub(crate) fn open_engine(
        &self,
        rank: Rank,
        only: Option<&Card>,
    ) -> Result<(Engine, Address, Option<Inspector>)> {
        let Shared { parts: Parts { pml, .. }, runtime, .. } = &*self.0;
        let (mut hooks, rails, matching) = self.open_rails(only).map_err(Error::Parameter)?;
        let mut profile = self.new_profile(rank)?;
        let modules = add_rails(rails, &mut profile);
        let mut matchers = add_rails(matching, &mut profile);
        hooks.start(&profile).map_err(Error::Hook)?;
        let inspector = only.is_none().then(|| self.start_inspector(&mut profile)).flatten();
        let mut address = Address::new(&profile)?;

        let mut bml = Bml::new(pml.peer_timeout, self.progress_env(&profile));
        bml.add_modules(&address, modules, Some(&runtime.helper)).map_err(Error::io)?;
        matchers.iter_mut().try_for_each(|matcher| matcher.start(&address)).map_err(Error::system)?;
        let setup = Setup { params: pml, peers: runtime.job.size, bml, matchers, hooks };
        self.0.workers_made.fetch_add(1, Relaxed);
        let mut engine = Engine::new(setup);
        if let Some(reason) = lack_of_shared_memory(&profile).filter(|_| profile.has_closed_network()) {
            let host = &runtime.host.name;
            runtime
                .diagnostics
                .warn(format_args!("sm is unusable on {host}, so the network is used: {reason}"));
            address = self.open_network(&mut engine, &address)?;
        }
        Ok((engine, address, inspector))
    }

    /// A job runs all the same if it cannot be inspected.
    fn start_inspector(&self, profile: &mut Profile) -> Option<Inspector> {
        let Parts { inspection, pml_log, .. } = &self.0.parts;
        let started = self.with_environment(|env| Inspector::start(env, inspection, profile));
        started.inspect_err(|error| slog::info!(pml_log, "this rank cannot be inspected: {error}")).ok()?
    }

    fn new_profile(&self, rank: Rank) -> Result<Profile> {
        let Shared { params, parts, runtime, .. } = &*self.0;
        let mut profile = Profile::default();
        profile.worker = WorkerId(random().map_err(Error::system)?.to_ne_bytes());
        profile.job = runtime.job.name.chars().take(64).collect();
        profile.rank = rank.0;
        profile.host = runtime.host.clone();
        profile.credit = first_credit(parts.pml.unexpected_limit.0, runtime.job.size);
        profile.settings = agreement::digests(params);
        Ok(profile)
    }

    fn progress_env(&self, own: &Profile) -> ProgressEnv {
        let Shared { params, parts: Parts { pml_log, map, .. }, runtime, .. } = &*self.0;
        let began = Instant::now();
        ProgressEnv {
            clock: Arc::new(move || began.elapsed().as_nanos() as u64),
            observer: observer(runtime, own.rank, Agreement::new(params, own), pml_log.clone()),
            map: map.clone(),
            log: pml_log.clone(),
        }
    }

    /// One worker's hooks, and its modules inside them.
    pub(super) fn open_rails(
        &self,
        only: Option<&Card>,
    ) -> Result<(Stack, Rails<Carrier>, Rails<Matcher>), String> {
        let Shared { params, parts, runtime, .. } = &*self.0;
        let mut hooks = parts.hooks.open(params, runtime)?;
        let is_named = |framework: &str, component: &str| {
            only.is_none_or(|only| {
                component == "self" || (only.framework(), &*only.component) == (framework, component)
            })
        };
        let mut rails = parts.transports.open_some(&|name| is_named("btl", name), params, runtime)?;
        let mut matching = parts.matchers.open_some(&|name| is_named("mtl", name), params, runtime)?;
        let is_wanted =
            |card: &Card| only.is_none_or(|only| card.reach == Reach::Worker || card.rail == only.rail);
        rails.open.retain(|rail| is_wanted(&rail.card));
        matching.open.retain(|rail| is_wanted(&rail.card));
        rails.open = rails.open.into_iter().map(|rail| hooks.wrap_frames(rail)).collect();
        matching.open = matching.open.into_iter().map(|rail| hooks.wrap_matcher(rail)).collect();
        Ok((hooks, rails, matching))
    }

    /// Gives `engine` the components that the worker at `old` has kept closed, and returns its new address.
    pub(crate) fn open_network(&self, engine: &mut Engine, old: &Address) -> Result<Address> {
        let Shared { params, parts, runtime, .. } = &*self.0;
        let mut profile = old.profile();
        let closed: Vec<_> = profile.absent.extract_if(.., |absent| absent.opens_later()).collect();
        let was_closed = |name: &str| closed.iter().any(|absent| absent.component == name);
        runtime.call_for_network();
        let mut rails = parts.transports.open_some(&was_closed, params, runtime).map_err(Error::Parameter)?;
        rails.open = rails.open.into_iter().map(|rail| engine.hooks().wrap_frames(rail)).collect();

        let modules = add_rails(rails, &mut profile);
        engine.hooks().start(&profile).map_err(Error::Hook)?;
        let address = Address::new(&profile)?;
        engine.bml().add_modules(&address, modules, Some(&runtime.helper)).map_err(Error::io)?;
        Ok(address)
    }
}

/// Why no module reaches the other workers of the host, if none does.
fn lack_of_shared_memory(profile: &Profile) -> Option<&str> {
    let Absent { reason, .. } = profile.absent.iter().find(|absent| absent.component == "sm")?;
    profile.cards.iter().all(|card| card.reach != Reach::Host).then_some(reason)
}
