//! Starting the ranks.

use super::Plan;
use super::output::Output;
use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::io::IsTerminal;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

#[derive(Default)]
pub struct Started {
    pub children: Vec<Child>,
    pub sockets: Vec<UnixStream>,
    pub output: Output,
}

/// Our processors, those of one core together, divided evenly. `None` if the ranks outnumber them.
fn shares(ranks: usize) -> Option<Vec<CpuSet>> {
    let allowed = sched_getaffinity(None).ok()?;
    let mut cpus: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
    cpus.sort_by_cached_key(|cpu| {
        ["physical_package_id", "core_id"].map(|fact| {
            let text = std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{fact}"));
            text.ok().and_then(|text| text.trim().parse::<u32>().ok())
        })
    });
    let each = Some(cpus.len() / ranks).filter(|&each| each > 0)?;
    let share = |cpus: &[usize]| {
        let mut set = CpuSet::new();
        cpus.iter().for_each(|&cpu| set.set(cpu));
        set
    };
    Some(cpus.chunks(each).map(share).collect())
}

/// If this fails part way, the ranks that did start die with us.
pub fn ranks(plan: &Plan<'_>) -> Result<Started> {
    // We hold three descriptors for each rank.
    let files = getrlimit(Resource::Nofile);
    let needed = 4 * u64::from(plan.ranks) + 256;
    if files.current.is_some_and(|current| current < needed) {
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: Some(needed.min(files.maximum.unwrap_or(needed))), ..files },
        );
    }
    let shares = shares(plan.ranks as usize).filter(|_| plan.pin);
    let variables = plan.settings.variables()?;
    let mut started = Started::default();
    for rank in 0..plan.ranks {
        let (ours, theirs) =
            UnixStream::pair().context("cannot make a socket for a rank; raise `ulimit -n`")?;
        let mut command = Command::new(&plan.program[0]);
        command
            .args(&plan.program[1..])
            .envs(variables.clone())
            .env("PMI_FD", theirs.as_raw_fd().to_string());
        for (name, value) in [
            ("PMI_RANK", rank),
            ("PMI_SIZE", plan.ranks),
            ("MPI_LOCALRANKID", rank),
            ("MPI_LOCALNRANKS", plan.ranks),
        ] {
            command.env(name, value.to_string());
        }
        // In a group of its own, a rank gets each signal once, and so do the processes that it starts.
        // Such a group may not read the terminal, so we read it for rank 0.
        command.process_group(0).stdin(match rank {
            0 if plan.share_output => Stdio::null(),
            0 if std::io::stdin().is_terminal() => Stdio::piped(),
            0 => Stdio::inherit(),
            _ => Stdio::null(),
        });
        if !plan.share_output {
            command.stdout(Stdio::piped()).stderr(Stdio::piped());
        }
        let share = shares.as_ref().map(|shares| shares[rank as usize]);
        let prepare = move || {
            rustix::io::fcntl_setfd(&theirs, rustix::io::FdFlags::empty())?;
            set_parent_process_death_signal(Some(Signal::KILL))?;
            share.map_or(Ok(()), |share| Ok(sched_setaffinity(None, &share)?))
        };
        // SAFETY: between fork and exec, `prepare` only makes system calls.
        let child = unsafe { command.pre_exec(prepare) }.spawn();
        let mut child = child.with_context(|| format!("cannot start {}", plan.program[0].display()))?;
        started.output.forward(&mut child);
        started.children.push(child);
        started.sockets.push(ours);
    }
    Ok(started)
}
