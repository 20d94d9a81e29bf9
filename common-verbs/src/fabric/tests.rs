//! What the simulator cannot do on cue: bad statuses, extended speeds, and a link that moves in mid-sweep.

use super::datagram::Datagram;
use super::sweep::{Wire, run};
use super::{Params, Topology};
use std::collections::VecDeque;
use std::io;
use std::time::Duration;

/// Node 0 is a host, and the others are switches with four ports.
struct Fabric<F> {
    cables: Vec<[(u8, u8); 2]>,
    replies: VecDeque<(Datagram, bool)>,
    sent: usize,
    meddle: F,
}

impl<F: FnMut(usize, &mut Vec<[(u8, u8); 2]>, u8, &mut Datagram)> Wire for Fabric<F> {
    fn send(&mut self, request: &Datagram) -> io::Result<()> {
        assert_eq!(request[3], 1, "a sweep only reads");
        let across = |end| {
            self.cables
                .iter()
                .find_map(|&[a, b]| [(a, b), (b, a)].into_iter().find(|pair| pair.0 == end))
                .map(|pair| pair.1)
        };
        let reached = request[129..][..request[7].into()]
            .iter()
            .try_fold((0, 1), |(node, _), &port| across((node, port)));
        let ((node, entry), mut reply) = (reached.unwrap_or_default(), *request);
        let data = &mut reply[64..128];
        match request[17] {
            0x10 => data[..6].copy_from_slice(&[b'"', b'\n', b'\\', b'&', b'n', b'0' + node]),
            0x11 => (data[2], data[3], data[19], data[36]) = (1 + node.min(1), 4, node, entry),
            0x15 => {
                (data[22], data[30], data[31], data[32], data[35], data[62]) =
                    (0x40, 3, 2, 0x71 + u8::from(across((node, request[23])).is_some()), 0x40, 0x23)
            }
            _ => {}
        }
        self.sent += 1;
        (self.meddle)(self.sent, &mut self.cables, node, &mut reply);
        self.replies.push_back((reply, reached.is_some()));
        assert!(self.replies.len() <= 4, "the window is kept");
        Ok(())
    }

    fn receive(&mut self, _: Duration) -> io::Result<Option<(Datagram, bool)>> {
        Ok(self.replies.pop_front())
    }
}

fn sweep(meddle: impl FnMut(usize, &mut Vec<[(u8, u8); 2]>, u8, &mut Datagram)) -> Topology {
    let mut registry = weftline_mca_params::Registry::default();
    Params::declare(&mut registry).unwrap();
    let cables =
        vec![[(0, 1), (1, 1)], [(1, 2), (2, 1)], [(1, 3), (3, 1)], [(2, 2), (3, 2)], [(3, 3), (4, 1)]];
    run(
        &mut Fabric { cables, replies: VecDeque::new(), sent: 0, meddle },
        &Params::read(&registry).unwrap(),
        &mut |_, _| {},
    )
    .unwrap()
}

#[test]
fn a_bad_status_names_its_node_and_is_no_timeout() {
    let found = sweep(|_, _, node, reply| {
        reply[5] = if (node, reply[17], reply[23]) == (2, 0x15, 4) { 0x1c } else { 0 }
    });
    assert_eq!(
        found.problems,
        [r#"bad status 0x001c for PortInfo of 0x0000000000000002 "\"\n\\&n2" port 4"#]
    );
    assert_eq!((found.nodes.len(), found.links().count(), found.passes), (5, 5, 1));
}

#[test]
fn a_link_that_goes_at_any_moment_loses_no_node_that_can_still_be_reached() {
    let passes = (1..50).map(|moment| {
        let found = sweep(|sent, cables, _, _| cables.retain(|cable| sent < moment || cable[0] != (1, 3)));
        assert_eq!((found.nodes.len(), &found.problems[..]), (5, &[][..]), "at datagram {moment}");
        found.passes
    });
    assert_eq!(passes.max(), Some(2));
}

#[test]
fn only_links_below_what_both_ends_support_are_degraded() {
    let found = sweep(|_, _, node, reply| {
        if reply[17] == 0x15 && [(3, 3), (4, 1)].contains(&(node, reply[23])) {
            reply[64 + 62] = 0x13;
        }
    });
    let degraded = found.degraded();
    assert!(degraded.len() == 1 && degraded[0].to_string().ends_with("port 1: 4xFDR instead of 4xEDR"));
}

#[test]
fn descriptions_stay_text() {
    let (found, mut topology, mut dot) = (sweep(|_, _, _, _| {}), Vec::new(), Vec::new());
    found.write_topology(&mut topology).and(found.write_dot(&mut dot)).unwrap();
    assert!(String::from_utf8(topology).unwrap().contains("# \"' \\&n0\"\n"));
    assert!(String::from_utf8(dot).unwrap().contains(r#"[label="\" \\&amp;n0" "#));
}

#[test]
fn damaged_replies_cause_no_panic() {
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let found = sweep(|sent, _, _, reply| {
            if sent < 300 && rng.u8(..8) == 0 {
                reply[rng.usize(64..128)] = rng.u8(..)
            }
        });
        found.write_topology(&mut io::sink()).and(found.write_dot(&mut io::sink())).unwrap();
        assert!(found.passes <= 3 && found.degraded().len() <= found.links().count(), "seed {seed}");
    }
}
