use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::cell::Cell;
use weftline_opal::rdma::{Gid, Protocol, best_pair};

#[derive(Clone, Debug, Default)]
struct Fake {
    name: String,
    ports: Vec<Port>,
    services: Vec<Service>,
    is_broken: bool,
    opened: Cell<bool>,
}

impl Listed for Fake {
    type Open = Self;
    fn name(&self) -> String {
        self.name.clone()
    }
    fn open(&self) -> Result<Self, String> {
        self.opened.set(true);
        if self.is_broken { Err("it cannot be opened".into()) } else { Ok(self.clone()) }
    }
}

impl Adapter for Fake {
    fn ports(&self) -> Vec<Result<Port, String>> {
        self.ports.iter().cloned().map(Ok).collect()
    }
    fn offers(&self, service: Service) -> bool {
        self.services.contains(&service)
    }
}

fn host() -> Vec<Fake> {
    use {LinkLayer::Ethernet, Service::*};
    let port = |transport, link, state| Port { transport, link, state, ..Port::default() };
    let native = |link, state| port(Transport::InfiniBand, link, state);
    let fake = |name: &str, ports, services| Fake { name: name.into(), ports, services, ..Fake::default() };
    vec![
        fake(
            "mlx",
            vec![native(LinkLayer::InfiniBand, "ACTIVE"), native(Ethernet, "ACTIVE")],
            vec![Reliable, Datagram],
        ),
        fake("idle", vec![native(LinkLayer::InfiniBand, "INIT")], vec![Reliable]),
        Fake { is_broken: true, ..fake("bad", Vec::new(), Vec::new()) },
        fake("warp", vec![port(Transport::Iwarp, Ethernet, "ACTIVE")], vec![Reliable]),
        fake("ud", vec![native(Ethernet, "ACTIVE")], vec![Datagram]),
    ]
}

fn found(query: &Query) -> Vec<String> {
    survey(query, &host()).unwrap().usable().unwrap_or_default().into_iter().map(|(name, ..)| name).collect()
}

fn list(items: &str) -> Vec<String> {
    items.split(',').map(Into::into).collect()
}

#[test]
fn each_filter_finds_its_ports() {
    let all = Query::default;
    for (query, expected) in [
        (all(), "mlx:1,mlx:2,warp:1,ud:1"),
        (Query { include: list("mlx:2,warp"), ..all() }, "mlx:2,warp:1"),
        (Query { exclude: list("mlx:2,warp"), ..all() }, "mlx:1,ud:1"),
        (Query { transports: vec![Transport::Iwarp], ..all() }, "warp:1"),
        (Query { links: vec![LinkLayer::InfiniBand], ..all() }, "mlx:1"),
        (
            Query { links: vec![LinkLayer::InfiniBand, LinkLayer::Ethernet], ..all() },
            "mlx:1,mlx:2,warp:1,ud:1",
        ),
        (Query { abilities: vec![Ability::Datagram], ..all() }, "mlx:1,mlx:2,ud:1"),
        (Query { abilities: vec![Ability::DatagramOnly], ..all() }, "ud:1"),
    ] {
        assert_eq!(found(&query), list(expected), "{query:?}");
    }
}

#[test]
fn an_excluded_device_stays_closed_and_ports_share_theirs() {
    let devices = host();
    let survey = survey(&Query { exclude: list("warp,mlx:3,eth0"), ..Query::default() }, &devices).unwrap();
    assert_eq!((&survey.unmatched, devices[3].opened.get()), (&list("mlx:3,eth0"), false));
    assert_eq!(survey.findings[3].verdict.as_ref().unwrap_err(), "it cannot be opened");
    let ports = survey.usable().unwrap();
    assert!(Arc::ptr_eq(&ports[0].2, &ports[1].2) && Arc::strong_count(&ports[0].2) == 2);
    assert_eq!([0, 1, 2].map(|port| ports[port].1.kind()), ["InfiniBand", "RoCE", "RoCE"]);
}

#[test]
fn no_devices_no_match_and_both_lists_are_told_apart() {
    let result = |query, devices: &[Fake]| survey(&query, devices).and_then(Survey::usable).unwrap_err();
    assert_eq!(result(Query::default(), &[]), NoPorts::Devices);
    assert!(result(Query::default(), &host()[1..2]).to_string().contains("idle:1: it is INIT"));
    assert_eq!(
        result(Query { include: list("a"), exclude: list("b"), ..Query::default() }, &host()),
        NoPorts::BothLists
    );
    assert!(["mlx:0", "mlx:x", ":1", "a b"].iter().all(|item| parse_item(item).is_err()));
}

#[test]
fn a_routable_gid_of_a_common_version_is_chosen_unless_one_is_named() {
    use Protocol::{RoceV1, RoceV2};
    let port = |host: u8, versions: &[Protocol]| {
        let addresses = [format!("fe80::{host}/64"), format!("10.0.0.{host}/24")];
        let all =
            addresses.iter().flat_map(|address| versions.iter().map(move |&protocol| (protocol, address)));
        let gids = (0..).zip(all).map(|(index, (protocol, text))| Gid {
            index,
            protocol,
            address: text.parse().unwrap(),
        });
        Port { gids: gids.collect(), ..Port::default() }
    };
    let chosen = |index, theirs: &[Protocol]| {
        let pair =
            best_pair(&port(1, &[RoceV1, RoceV2]).offered_gids(index), &port(2, theirs).offered_gids(None));
        pair.map(|(ours, _)| ours.to_string())
    };
    assert_eq!(chosen(None, &[RoceV1, RoceV2]).unwrap(), "RoCE v2, GID 3 (10.0.0.1)");
    assert_eq!(chosen(None, &[RoceV1]).unwrap(), "RoCE v1, GID 2 (10.0.0.1)");
    assert_eq!(chosen(Some(1), &[RoceV1, RoceV2]).unwrap(), "RoCE v2, GID 1 (fe80::1)");
    assert_eq!(chosen(Some(0), &[RoceV2]), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn kinds_of_filter_combine_with_and(
        include in prop::sample::subsequence(list("mlx,mlx:1,mlx:2,idle,bad,warp:1,ud,none"), 0..4),
        transports in prop::sample::subsequence(vec![Transport::InfiniBand, Transport::Iwarp], 0..=2),
        abilities in prop::sample::subsequence(vec![Ability::Reliable, Ability::Datagram, Ability::DatagramOnly], 0..=2),
        links in prop::sample::subsequence(vec![LinkLayer::InfiniBand, LinkLayer::Ethernet], 0..=2),
    ) {
        let (all, query) = (Query::default, Query { include, exclude: Vec::new(), transports, abilities, links });
        let Query { include, transports, abilities, links, .. } = query.clone();
        let alone = [Query { include, ..all() }, Query { transports, ..all() }, Query { abilities, ..all() }, Query { links, ..all() }];
        let mut expected = found(&all());
        expected.retain(|name| alone.iter().all(|one| found(one).contains(name)));
        prop_assert_eq!(found(&query), expected);
    }
}
