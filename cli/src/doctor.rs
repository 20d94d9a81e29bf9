//! `weftline doctor`: what on this host would stop a job or slow it down, and how to fix that.

use crate::mpich::{self, Flavour};
use crate::open_mpi::plugin;
use crate::selftest;
use crate::settings::JobSettings;
use anyhow::Result;
use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use weftline::Context;
use weftline::raw::{NoPorts, PortInfo, memory, probe_single_copy};

#[derive(clap::Args)]
pub struct Args {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: JobSettings,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Something is absent that this host may not need.
    Note,
    Warning,
    Error,
}

#[derive(Serialize)]
struct Finding {
    check: String,
    status: Status,
    cause: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    /// One bad parameter fails every check that reads it, and is listed at the first.
    fn add(&mut self, check: &str, status: Status, cause: impl ToString, fix: &str) {
        let (cause, fix) = (cause.to_string(), (status != Status::Ok).then(|| fix.into()));
        if !self.0.iter().any(|earlier| earlier.status == Status::Error && earlier.cause == cause) {
            self.0.push(Finding { check: check.into(), status, cause, fix });
        }
    }

    /// Adds what is good, or else what is wrong with this status.
    fn judge(
        &mut self,
        check: &str,
        result: Result<impl ToString, impl ToString>,
        status: Status,
        fix: &str,
    ) {
        match result {
            Ok(good) => self.add(check, Status::Ok, good, ""),
            Err(bad) => self.add(check, status, bad, fix),
        }
    }

    fn port(&mut self, PortInfo { name, reason, port, .. }: &PortInfo) {
        let check = format!("port {name}");
        match (reason, port) {
            (Some(why), _) if why.starts_with("btl_verbs_if") => {
                self.add(&check, Status::Ok, format!("left out: {why}"), "")
            }
            (None, Some(port)) if port.gids.iter().all(|gid| gid.is_link_local()) => {
                let fix =
                    format!("give {} an IP address", port.interface.as_deref().unwrap_or("its interface"));
                self.add(
                    &check,
                    Status::Warning,
                    "it has only link-local GIDs, which cannot be routed",
                    &fix,
                );
            }
            (None, Some(port)) if port.kind() == "RoCE" && port.mtu < port.largest_mtu => {
                let cause = format!(
                    "RoCE with an MTU of {}, but the adapter supports {}",
                    port.mtu, port.largest_mtu
                );
                self.add(
                    &check,
                    Status::Note,
                    cause,
                    "give its interface and the switches an MTU of 4200 or more",
                );
            }
            (None, Some(port)) => {
                self.add(&check, Status::Ok, format!("{}, {} GIDs", port.kind(), port.gids.len()), "")
            }
            (why, _) => self.add(
                &check,
                Status::Warning,
                why.as_deref().unwrap_or_default(),
                "repair the port, or name it in btl_verbs_if_exclude",
            ),
        }
    }

    fn site_settings(&mut self, context: &Context, ports: &[PortInfo]) {
        let host = selftest::describe_host(context, "this host".into());
        if let Some(finding) = host.ok().and_then(|host| selftest::findings::of_mtus(&[host])) {
            self.add(
                "MTU",
                Status::Warning,
                finding.text,
                "give these ports the same MTU; `weftline selftest` compares it across hosts too",
            );
        }
        let usable = || {
            ports.iter().filter(|info| info.usable).filter_map(|info| Some((&info.name, info.port.as_ref()?)))
        };
        let key = context.registry().get::<Option<u16>>("btl_verbs_pkey").ok().flatten();
        for (name, port) in usable() {
            if let Some(Err(why)) = key.filter(|&key| key != 0).map(|key| port.partition_of(key)) {
                self.add(
                    &format!("port {name}"),
                    Status::Warning,
                    why,
                    "change btl_verbs_pkey, or the subnet manager's partition configuration",
                );
            }
        }
        let arp_ignore = |interface: &str| {
            std::fs::read_to_string(format!("/proc/sys/net/ipv4/conf/{interface}/arp_ignore"))
        };
        let answers_for_any = |interface: &str| arp_ignore(interface).is_ok_and(|value| value.trim() == "0");
        let interfaces: Vec<_> = usable()
            .filter(|(_, port)| port.kind() != "InfiniBand")
            .filter_map(|(_, port)| port.interface.as_deref())
            .collect();
        if interfaces.len() > 1 && answers_for_any("all") && interfaces.iter().copied().any(answers_for_any) {
            let cause = "one RDMA interface may answer ARP requests for another's address, so a connection can reach the wrong port";
            self.add("ARP", Status::Warning, cause, "set net.ipv4.conf.all.arp_ignore to 2");
        }
    }

    fn transports(&mut self, context: &Context) {
        let ports = match context.ports() {
            Ok(Ok(ports)) => ports,
            Ok(Err(why)) => {
                let fix = if why == NoPorts::Devices {
                    "if this host has an RDMA adapter, load its driver and ib_uverbs"
                } else {
                    "needed only for RDMA"
                };
                self.add("verbs", Status::Note, why, fix);
                Vec::new()
            }
            Err(error) => {
                return self.add("verbs", Status::Error, error, "correct the parameter named above");
            }
        };
        ports.iter().for_each(|port| self.port(port));
        self.site_settings(context, &ports);
        let needed = if ports.iter().any(|port| port.usable) { Status::Warning } else { Status::Note };
        let limit = memory::lock_limit().map_or(Ok("unlimited"), |limit| {
            Err(format!(
                "the limit is {limit}; each rank needs 8m for each RDMA port, and more for large messages"
            ))
        });
        self.judge(
            "locked memory",
            limit,
            needed,
            "run `ulimit -l unlimited`, or set memlock in /etc/security/limits.conf",
        );
        let watch = memory::can_watch()
            .then_some("userfaultfd can report unmapped memory, so registrations are cached")
            .ok_or(
                "userfaultfd is refused or cannot watch pages, so each large RDMA message is registered anew",
            );
        self.judge(
            "registration cache",
            watch,
            needed,
            "use Linux 5.11 or later (6.10 on arm64), and allow userfaultfd in the container's seccomp profile",
        );
        for component in context.components().into_iter().filter(|component| component.framework != "hook") {
            let status =
                if ["sm", "tcp"].contains(&&*component.name) { Status::Warning } else { Status::Note };
            let rails = component.reason.map_or(Ok(component.rails.join(", ")), Err);
            self.judge(
                &format!("{}/{}", component.framework, component.name),
                rails,
                status,
                "none is needed, unless jobs should use this transport",
            );
        }
    }

    fn limits(&mut self) {
        const FEW_FILES: u64 = 4096;
        let fix = "allow process_vm_readv in the container's seccomp profile, and keep kernel.yama.ptrace_scope below 2";
        self.judge("single copy", probe_single_copy().map(|()| "allowed"), Status::Warning, fix);
        // A rank raises its soft limit by itself.
        let files = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
        let status = if files < FEW_FILES { Status::Warning } else { Status::Ok };
        self.add(
            "open files",
            status,
            format!("the hard limit is {files}; a rank needs one for each TCP connection"),
            "raise nofile in /etc/security/limits.conf, or LimitNOFILE for a batch system's daemon; `ulimit -n` raises it only for root",
        );
        // The standard library takes the control group's quota into account.
        let (granted, visible) = (
            std::thread::available_parallelism().map_or(1, usize::from),
            rustix::thread::sched_getaffinity(None).map_or(1, |set| set.count() as usize),
        );
        let quota = if granted < visible {
            Err(format!("{visible} CPUs are visible, but the cgroup's quota allows only {granted}"))
        } else {
            Ok(format!("no quota limits the {visible} visible CPUs"))
        };
        self.judge(
            "CPU quota",
            quota,
            Status::Warning,
            "start no more ranks than the quota allows CPUs, or raise the cgroup's cpu.max",
        );
    }

    fn libraries(&mut self) {
        for (library, purpose, package) in [
            ("librdmacm.so.1", "iWARP, and RDMA connections by IP address", "librdmacm1"),
            ("libibumad.so.3", "`weftline fabric`", "libibumad3"),
            ("libpmix.so.2", "Rust and C programs under mpirun", "libpmix2"),
        ] {
            self.judge(
                library,
                load(library.as_ref()),
                Status::Note,
                &format!("for {purpose}, install it (Debian: {package})"),
            );
        }
        let fix = "build it for this Open MPI with `cargo xtask install --mpicc PATH`";
        match plugin::folder() {
            Ok(_) => self.judge(
                "Open MPI plug-in",
                plugin::check().map(|()| "Open MPI loads it").map_err(|error| format!("{error:#}")),
                Status::Warning,
                fix,
            ),
            Err(_) => {
                self.add("Open MPI plug-in", Status::Note, "it is not installed beside this program", fix)
            }
        }
        if let Some(flavour) = Flavour::find() {
            let usable = mpich::folder().and_then(|_| flavour.check());
            self.judge(
                "libfabric provider",
                usable.map(|()| "this mpirun's MPI can load it").map_err(|error| format!("{error:#}")),
                Status::Note,
                "needed only for programs of MPICH or Intel MPI",
            );
        }
    }
}

fn load(library: &Path) -> Result<&'static str, libloading::Error> {
    // SAFETY: it runs only the library's own constructors, and is never unloaded.
    unsafe { libloading::Library::new(library) }.map(|library| (std::mem::forget(library), "it loads").1)
}

pub fn main(args: Args) -> Result<ExitCode> {
    let mut findings = Findings::default();
    let fix = "correct it where it is set; `weftline params` lists what is allowed";
    match Context::new(args.settings.config().withhold_warnings()) {
        Ok(context) => {
            context
                .warnings()
                .iter()
                .for_each(|warning| findings.add("parameters", Status::Warning, warning, fix));
            findings.judge(
                "parameters",
                context.worker(weftline::Rank(0)).map(|_| "they are valid, and Weftline starts with them"),
                Status::Error,
                fix,
            );
            findings.transports(&context);
        }
        Err(error) => findings.add("parameters", Status::Error, error, fix),
    }
    findings.limits();
    findings.libraries();
    if args.json {
        crate::print_json(&findings.0)?;
    } else {
        let mut out = std::io::stdout();
        for Finding { check, status, cause, fix } in &findings.0 {
            writeln!(out, "{:8} {check}: {cause}", ["ok", "note", "WARNING", "ERROR"][*status as usize])?;
            fix.iter().try_for_each(|fix| writeln!(out, "{:8} fix: {fix}", ""))?;
        }
    }
    Ok(if findings.0.iter().any(|finding| finding.status == Status::Error) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
