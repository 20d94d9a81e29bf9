//! The `hook` framework, and one worker's hooks in their order.

use crate::guard::{Guard, Side};
use crate::{
    Access, AccessKind, Card, Collective, Component, Environment, Frames, Hook, Identity, Matcher, Message,
    ParamError, PeerId, Registry, Wait, WaitKind, btl, mtl,
};
use slog::{Logger, info};
use std::time::Duration;
use weftline_mca_params::{Declaration, Kind};
use weftline_opal::{Profile, Rail, Runtime, declare_log, log_settings, process};

fn components() -> Vec<&'static Component> {
    let mut all: Vec<_> = inventory::iter::<Component>.into_iter().collect();
    all.sort_by_key(|component| component.name);
    all
}

fn find(name: &str) -> Result<&'static Component, String> {
    components().into_iter().find(|component| component.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let known: Vec<_> = components().iter().map(|component| component.name).collect();
        format!("there is no hook {name:?} among {}", known.join(", "))
    })
}

/// The registered hooks of one context.
pub struct Hooks {
    log: Logger,
}

impl Hooks {
    /// Declares the list and each hook's parameters.
    pub fn register(params: &mut Registry, runtime: &Runtime) -> Result<Self, ParamError> {
        let log = declare_log("hook", params, runtime)?;
        components().iter().try_for_each(|component| (component.declare)(params))?;
        let help = "The hooks that wrap every transport, from innermost to outermost. The built-in ones are noop, perf, trace and fault.";
        params.declare(Declaration::new(
            "hook",
            "hook",
            Kind::List { check: |name| find(name).map(drop) },
            "",
            help,
        ))?;
        log_settings("hook", params, &log);
        Ok(Self { log })
    }

    /// Each hook's name, version and origin.
    pub fn list(&self) -> Vec<[&'static str; 3]> {
        components().iter().map(|component| [component.name, component.version, component.origin]).collect()
    }

    /// Makes the hooks of one worker.
    pub fn open(&self, params: &Registry, runtime: &Runtime) -> Result<Stack, String> {
        let open = |name: &String| {
            let Component { name, open, .. } = find(name)?;
            info!(self.log, "opening {name}");
            Ok((
                *name,
                open(&Environment::new(params, runtime, &self.log)).map_err(|why| refusal(name, &why))?,
            ))
        };
        let names: Vec<String> = params.get("hook").unwrap_or_default();
        let stack = Stack {
            hooks: names.iter().map(open).collect::<Result<_, String>>()?,
            has_untrusted: names.iter().flat_map(|name| find(name)).any(|component| !component.is_trusted),
            ..Stack::default()
        };
        warn_of_unused_settings(&stack, params, runtime);
        Ok(stack)
    }
}

fn warn_of_unused_settings(stack: &Stack, params: &Registry, runtime: &Runtime) {
    for Declaration { owner, name, .. } in params.parameters().iter().map(|parameter| &parameter.declaration)
    {
        if let Some(hook) = owner.strip_prefix("hook_")
            && stack.hooks.iter().all(|(installed, _)| *installed != hook)
            && let Some(warning) =
                params.without_effect(name, &format!("since the parameter hook does not name {hook}"))
        {
            runtime.diagnostics.warn(warning);
        }
    }
}

fn refusal(name: &str, why: &str) -> String {
    format!("the hook {name} cannot be installed: {why}")
}

/// One worker's hooks, innermost first. What comes from above meets the outermost first.
#[derive(Default)]
pub struct Stack {
    hooks: Vec<(&'static str, Box<dyn Hook>)>,
    has_untrusted: bool,
    /// The worker's job, as profiles name it.
    job: String,
    /// They are kept with or without hooks.
    pub totals: Totals,
}

/// What a worker has done so far.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Totals {
    pub messages_sent: u64,
    pub bytes_sent: u64,
    pub messages_received: u64,
    pub bytes_received: u64,
    pub unexpected_peak: u64,
    pub waited_ns: u64,
}

impl Totals {
    /// A send has begun.
    #[inline(always)]
    pub fn count_sent(&mut self, length: usize) {
        self.messages_sent += 1;
        self.bytes_sent += length as u64;
    }
}

#[allow(missing_docs, reason = "each passes on the call of `Hook` that has its name")]
impl Stack {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.hooks.is_empty()
    }

    pub fn wrap_frames(&mut self, rail: Rail<Box<dyn btl::Module>>) -> Rail<Box<dyn btl::Module>> {
        let guard = |module, side| Frames::into_module(Guard::new(module, side));
        self.wrap(rail, guard, |hook, card, module| hook.wrap_frames(card, module))
    }

    pub fn wrap_matcher(&mut self, rail: Rail<Box<dyn mtl::Module>>) -> Rail<Box<dyn mtl::Module>> {
        let guard = |module, side| Matcher::into_module(Guard::new(module, side));
        self.wrap(rail, guard, |hook, card, module| hook.wrap_matcher(card, module))
    }

    /// Puts the hooks around a module, and guards around whatever is not trusted.
    fn wrap<M>(
        &mut self,
        Rail { mut card, mut module, is_trusted }: Rail<M>,
        guard: impl Fn(M, Side) -> M,
        wrap: impl Fn(&mut dyn Hook, &mut Card, M) -> M,
    ) -> Rail<M> {
        if self.has_untrusted {
            module = guard(module, Side::Borrower);
        }
        for (_, hook) in &mut self.hooks {
            module = wrap(&mut **hook, &mut card, module);
        }
        if self.has_untrusted || !is_trusted {
            module = guard(module, Side::Lender);
        }
        Rail { card, module, is_trusted: true }
    }

    pub fn start(&mut self, own: &Profile) -> Result<(), String> {
        self.job.clone_from(&own.job);
        let own = Identity { rank: own.rank, host: &own.host.name, cards: &own.cards };
        self.hooks.iter_mut().try_for_each(|(name, hook)| hook.start(own).map_err(|why| refusal(name, &why)))
    }

    pub fn connected(&mut self, peer: PeerId, profile: &Profile) {
        for (_, hook) in &mut self.hooks {
            hook.connected(peer, profile.rank);
            if profile.job != self.job {
                hook.connected_to_job(peer, &profile.job);
            }
        }
    }

    #[inline]
    pub fn sent(&mut self, peer: PeerId, envelope: mtl::Envelope, length: usize, rail: usize) {
        self.hooks.iter_mut().rev().for_each(|(_, hook)| hook.sent(Message { peer, envelope, length }, rail));
    }

    #[inline(always)]
    pub fn matched(&mut self, peer: PeerId, envelope: mtl::Envelope, length: usize) {
        #[cold]
        fn tell(stack: &mut Stack, message: Message) {
            stack.hooks.iter_mut().for_each(|(_, hook)| hook.matched(message));
        }
        self.totals.messages_received += 1;
        self.totals.bytes_received += length as u64;
        if !self.is_empty() {
            tell(self, Message { peer, envelope, length });
        }
    }

    #[inline(always)]
    pub fn unexpected(&mut self, waiting: usize) {
        self.totals.unexpected_peak = self.totals.unexpected_peak.max(waiting as u64);
        self.hooks.iter_mut().for_each(|(_, hook)| hook.unexpected(waiting));
    }

    pub fn accessed(&mut self, peer: PeerId, kind: AccessKind, length: usize) {
        self.hooks.iter_mut().rev().for_each(|(_, hook)| hook.accessed(Access { peer, kind, length }));
    }

    pub fn waited(&mut self, kind: WaitKind, peer: Option<PeerId>, duration: Duration) {
        self.totals.waited_ns += duration.as_nanos() as u64;
        self.hooks.iter_mut().for_each(|(_, hook)| hook.waited(Wait { kind, peer, duration }));
    }

    pub fn collective(&mut self, name: &'static str, length: usize, duration: Duration) {
        self.hooks.iter_mut().for_each(|(_, hook)| hook.collective(Collective { name, length, duration }));
    }

    /// Every hook is asked, and they go only once all have succeeded.
    pub fn close(&mut self) -> Result<(), String> {
        let failures = self.hooks.iter_mut().rev().filter_map(|(name, hook)| {
            Some(format!(
                "the hook {name} cannot close: {}",
                process::preserving_process_state(|| hook.close()).err()?
            ))
        });
        match failures.collect::<Vec<_>>().join("\n") {
            none if none.is_empty() => self.hooks.clear(),
            failures => return Err(failures),
        }
        Ok(())
    }
}
