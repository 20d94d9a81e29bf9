//! Conjugate gradients on a grid, of which each rank holds some rows:
//! `weftline run -n 4 target/release/examples/cg [SIDE]`. `benches/mpi/cg.c` is the same in MPI.
#![allow(clippy::float_arithmetic, reason = "this is a program, not a library")]

use std::time::{Duration, Instant};
use weftline::{Group, Op, Rank, Tag, World};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TIMEOUT: Duration = Duration::from_secs(60);

/// A vector has this rank's rows, between a copy of each neighbour's nearest. Each row has a zero at both ends.
struct Solver {
    world: World,
    group: Group,
    width: usize,
}

impl Solver {
    fn dot(&mut self, a: &[f64], b: &[f64]) -> Result<f64> {
        let own = self.width..a.len() - self.width;
        let mut sum = [a[own.clone()].iter().zip(&b[own]).map(|(a, b)| a * b).sum()];
        self.group.allreduce(&mut self.world, &mut sum, Op::Sum)?;
        Ok(sum[0])
    }

    fn exchange_rows(&mut self, p: &mut [f64]) -> Result<()> {
        let (Self { world, group, width }, last) = (self, p.len());
        let (me, width) = (group.rank().0, *width);
        let above = me.checked_sub(1).map(|rank| (Rank(rank), width, 0));
        let below = (me + 1 < group.size()).then_some((Rank(me + 1), last - 2 * width, last - width));
        let (mut receives, mut halos) = (Vec::new(), Vec::new());
        for (neighbour, _, halo) in above.into_iter().chain(below) {
            receives.push(group.irecv(world, vec![0.0; width], neighbour, Tag(0)));
            halos.push(halo);
        }
        for (neighbour, edge, _) in above.into_iter().chain(below) {
            group.send(world, &p[edge..][..width], neighbour, Tag(0))?;
        }
        while !receives.is_empty() {
            let first =
                world.wait_any(&mut receives, TIMEOUT).ok_or("a neighbour has sent no row in time")?;
            let (row, status) = world.wait(receives.swap_remove(first));
            status?;
            p[halos.swap_remove(first)..][..width].copy_from_slice(&row);
        }
        Ok(())
    }

    /// Makes `q` the five-point Laplacian of `p`.
    fn multiply(&mut self, p: &mut [f64], q: &mut [f64]) -> Result<()> {
        self.exchange_rows(p)?;
        let width = self.width;
        for (row, q) in q.chunks_mut(width).skip(1).enumerate().take(p.len() / width - 2) {
            let [up, middle, down] = [0, 1, 2].map(|step| &p[(row + step) * width..][..width]);
            for i in 1..width - 1 {
                q[i] = 4.0 * middle[i] - middle[i - 1] - middle[i + 1] - up[i] - down[i];
            }
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let side: usize = std::env::args().nth(1).map_or(Ok(64), |word| word.parse())?;
    let mut world = World::init()?;
    let has_rows = (world.rank().0 as usize) < side;
    let group = world.group()?.split(&mut world, has_rows.into(), 0)?;
    if !has_rows {
        return Ok(());
    }
    let (me, size, width) = (group.rank().0 as usize, group.size() as usize, side + 2);
    let (rows, mut solver) = ((side + me) / size, Solver { world, group, width });
    let is_inside = |i: usize| (1..=rows).contains(&(i / width)) && (1..=side).contains(&(i % width));
    let mut r: Vec<f64> = (0..(rows + 2) * width).map(|i| is_inside(i).into()).collect();
    let (mut p, mut x, mut q) = (r.clone(), vec![0.0; r.len()], vec![0.0; r.len()]);
    solver.exchange_rows(&mut p)?;
    let (mut residual, mut steps, began) = (solver.dot(&r, &r)?, 0, Instant::now());
    while residual > 1e-16 {
        solver.multiply(&mut p, &mut q)?;
        let alpha = residual / solver.dot(&p, &q)?;
        x.iter_mut().zip(&p).for_each(|(x, p)| *x += alpha * p);
        r.iter_mut().zip(&q).for_each(|(r, q)| *r -= alpha * q);
        let before = std::mem::replace(&mut residual, solver.dot(&r, &r)?);
        p.iter_mut().zip(&r).for_each(|(p, r)| *p = r + residual / before * *p);
        steps += 1;
    }
    let (micros, norm) = (began.elapsed().as_micros(), solver.dot(&x, &x)?.sqrt());
    if me == 0 {
        println!("steps {steps}\nnorm {norm:.3}\nmicroseconds {micros}");
    }
    Ok(())
}
