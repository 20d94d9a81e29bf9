//! Two workers as threads of one process, against the same two as processes: `cargo bench --bench threads`.
#![allow(clippy::float_arithmetic, reason = "this is a program, not a library")]

use rustix::thread::{CpuSet, sched_setaffinity};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;
use weftline::{Address, Config, Context, Rank, Result, Tag, Worker};

const ROUNDS: usize = 7;

fn pin(cpu: usize) {
    let mut set = CpuSet::new();
    set.set(cpu);
    sched_setaffinity(None, &set).expect("two processors");
}

/// Millions of messages a second: to the worker itself while its peer does the same, and in ping-pong with the peer.
fn play(mut worker: Worker, peer: Address) -> Result<[f64; 2]> {
    const COUNT: u32 = 500_000;
    let (me, peer, mut word) = (worker.rank(), worker.add_peer(peer)?, [0_u64]);
    pin(me.0 as usize);
    let mut rate = |to: Rank, count: u32| -> Result<f64> {
        let began = Instant::now();
        for _ in 0..count {
            if me <= to {
                worker.send(&word, to, Tag(0))?;
            }
            worker.recv(&mut word, to, Tag(0))?;
            if me > to {
                worker.send(&word, to, Tag(0))?;
            }
        }
        Ok(f64::from(count) / began.elapsed().as_secs_f64() / 1e6)
    };
    rate(peer, 1000)?;
    Ok([rate(me, 4 * COUNT)?, 2.0 * rate(peer, COUNT)?])
}

fn read_address(from: impl std::io::Read) -> Address {
    let line = BufReader::new(from).lines().next().and_then(|line| hex::decode(line.ok()?).ok());
    Address::from_bytes(&line.expect("an address")).expect("an address")
}

fn main() -> Result<()> {
    let context = Context::new(Config::new().set("btl", "sm"))?;
    if std::env::args().any(|argument| argument == "child") {
        let worker = context.worker(Rank(1))?;
        println!("{}", hex::encode(worker.address().as_bytes()));
        return play(worker, read_address(std::io::stdin())).map(drop);
    }
    let mut ratios = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        let (a, b) = (context.worker(Rank(0))?, context.worker(Rank(1))?);
        let (to_a, to_b) = (a.address().clone(), b.address().clone());
        let other = std::thread::spawn(move || play(b, to_a));
        let threads = play(a, to_b)?;
        other.join().expect("no panic")?;

        let a = context.worker(Rank(0))?;
        let mut command = Command::new(std::env::current_exe().expect("this program"));
        let mut child =
            command.arg("child").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("a child");
        writeln!(child.stdin.take().expect("a pipe"), "{}", hex::encode(a.address().as_bytes()))
            .expect("a reader");
        let processes = play(a, read_address(child.stdout.take().expect("a pipe")));
        assert!(child.wait().is_ok_and(|status| status.success()));
        let processes = processes?;
        println!(
            "M messages/s, side by side and in ping-pong: threads {threads:.2?}, processes {processes:.2?}"
        );
        (0..2).for_each(|row| ratios[row].push(threads[row] / processes[row]));
    }
    ratios.iter_mut().for_each(|row| row.sort_by(f64::total_cmp));
    println!("threads over processes, the medians: {:.2?}", ratios.map(|row| row[ROUNDS / 2]));
    Ok(())
}
