//! Which of libfabric's domains are used, and how they rank: a pure function.

use crate::{Need, Traits};
use weftline_common_verbs::Port;
use weftline_opal::interfaces::Interface;
use weftline_opal::{Card, Reach};

/// Each of the first three is below the native transport for the same hardware: 100, 65535 and 1024.
const SOCKETS: u32 = 50;
const MEMORY: u32 = 200;
const VERBS: u32 = 768;
const OTHER_HARDWARE: u32 = 2048;

/// Enough for 4,096 peers, 1,024 contexts and the 32,768 tags that MPI promises.
const LEAST_TAG_BITS: u32 = 40;

#[derive(Default)]
pub struct Policy {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// Whether to use a domain that a native transport serves too.
    pub takes_all: bool,
    /// Whether `mtl/ofi` will open too.
    pub expects_matcher: bool,
    /// The names of all interfaces, and those that are allowed.
    pub interface_names: Vec<String>,
    pub interfaces: Vec<Interface>,
    /// Each verbs port's device, and the port or why it is not usable.
    pub ports: Vec<(String, Result<Port, String>)>,
}

impl Policy {
    /// A card or a reason for each domain.
    pub fn judge(&self, offers: &[Traits], need: Need) -> Vec<Result<Card, String>> {
        let mut taken: Vec<&Traits> = Vec::new();
        let verdict = |offer| {
            let card = self.rate(offer, need)?;
            if let Some(first) = taken.iter().find(|first| first.device() == offer.device()) {
                return Err(format!("{} serves this domain already", first.provider));
            }
            taken.push(offer);
            Ok(card)
        };
        offers.iter().map(verdict).collect()
    }

    pub fn objection(&self, offer: &Traits) -> Option<&'static str> {
        let names = |list: &[String]| list.iter().any(|name| name == offer.core() || *name == offer.provider);
        if offer.core() == "weftline" {
            return Some("it is Weftline's own provider");
        }
        if !self.include.is_empty() && !names(&self.include) {
            return Some("common_ofi_provider_include does not name it");
        }
        names(&self.exclude).then_some("common_ofi_provider_exclude names it")
    }

    fn rate(&self, offer: &Traits, need: Need) -> Result<Card, String> {
        self.objection(offer).map_or(Ok(()), Err)?;
        if offer.largest_message < 1 << 20 {
            return Err(format!(
                "its largest message is {} bytes, and Weftline needs 1 MiB",
                offer.largest_message
            ));
        }
        if need == Need::Reads && offer.core() == "opx" && self.expects_matcher {
            return Err(
                "Omni-Path has one hardware context for each core, and mtl/ofi uses this rank's".into()
            );
        }
        if need == Need::Tags && offer.tag_bits < LEAST_TAG_BITS {
            return Err(format!("its tags have only {} bits", offer.tag_bits));
        }
        let rated = |reach, figures| {
            let mut card = Card::new("", reach);
            (card.latency_ns, card.bandwidth_mbps) = figures;
            card
        };
        let (mut card, exclusivity) = if ["shm", "sm2"].contains(&offer.core()) {
            (rated(Reach::Host, (500, 50_000)), MEMORY)
        } else if self.uses_sockets(offer) {
            (self.interface_of(offer)?.card(), SOCKETS)
        } else if ["verbs", "psm3", "ucx", "mlx"].contains(&offer.core()) {
            let port = self.port_of(offer)?;
            (rated(Reach::Rdma(port.offered_gids(None)), (port.latency_ns(), port.speed_mbps)), VERBS)
        } else {
            // Before libfabric 1.15, EFA named its fabric after each adapter.
            let fabric = if offer.core() == "efa" { "efa" } else { &offer.fabric };
            (rated(Reach::Fabric(fabric.into()), (2000, 100_000)), OTHER_HARDWARE)
        };
        if exclusivity != OTHER_HARDWARE && !self.takes_all {
            return Err("a native transport serves it".into());
        }
        (card.rail, card.dialect) = (format!("{}:{}", offer.core(), offer.domain), offer.provider.clone());
        // Where the provider matches, it has less to do.
        (card.overhead_ns, card.exclusivity) =
            (card.overhead_ns.min(card.latency_ns), exclusivity + u32::from(need == Need::Tags));
        Ok(card)
    }

    /// A domain's name does not tell: `opx` calls its own `ib0`. Only `psm3` has domains of both sorts.
    fn uses_sockets(&self, offer: &Traits) -> bool {
        ["tcp", "udp", "net", "sockets"].contains(&offer.core())
            || (offer.core() == "psm3" && self.interface_names.contains(&offer.domain))
    }

    /// An endpoint has one address, so all hosts take the first that is allowed, which is IPv4 if there is any.
    fn interface_of(&self, offer: &Traits) -> Result<Interface, &'static str> {
        let interface = self.interfaces.iter().find(|interface| interface.name == offer.domain);
        let mut interface =
            interface.ok_or("btl_tcp_if_include or btl_tcp_if_exclude leaves its interface out")?.clone();
        interface.addresses.truncate(1);
        if interface.addresses.first().map(|own| own.addr()) == offer.address {
            Ok(interface)
        } else {
            Err("only the first address of an interface is used")
        }
    }

    fn port_of(&self, offer: &Traits) -> Result<&Port, String> {
        let verdicts =
            self.ports.iter().filter(|(name, _)| name == offer.device()).map(|(_, verdict)| verdict.as_ref());
        verdicts.min_by_key(Result::is_err).ok_or("it is not a verbs device")?.map_err(Clone::clone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer(provider: &str, domain: &str) -> Traits {
        let (provider, domain, address) = (provider.into(), domain.into(), "192.0.2.1".parse().ok());
        Traits { provider, domain, address, largest_message: 1 << 30, tag_bits: 64, ..Traits::default() }
    }

    fn verdicts(change: impl FnOnce(&mut Policy)) -> Vec<String> {
        let eth0 = Interface {
            name: "eth0".into(),
            addresses: vec!["192.0.2.1/24".parse().unwrap()],
            speed_mbps: None,
            is_bridge: false,
        };
        let ports = vec![("mlx5_0".into(), Ok(Port::default())), ("mlx5_1".into(), Err("it is DOWN".into()))];
        let mut policy = Policy { interfaces: vec![eth0], ports, ..Policy::default() };
        change(&mut policy);
        let offers = [
            ("efa", "rdmap0"),
            ("verbs;ofi_rxm", "mlx5_0"),
            ("verbs;ofi_rxm", "mlx5_1"),
            ("tcp;ofi_rxm", "eth0"),
            ("tcp", "eth0"),
            ("tcp", "eth1"),
        ];
        let offers = offers.map(|(provider, domain)| offer(provider, domain));
        let show = |verdict: Result<Card, String>| {
            verdict.map_or_else(|why| why, |card| format!("{} {}", card.rail, card.exclusivity))
        };
        policy.judge(&offers, Need::Reads).into_iter().map(show).collect()
    }

    #[test]
    fn by_default_only_hardware_without_a_native_transport_is_used_and_it_outranks_tcp() {
        assert_eq!(
            verdicts(|_| {})[..4],
            ["efa:rdmap0 2048", "a native transport serves it", "it is DOWN", "a native transport serves it"]
        );
    }

    #[test]
    fn a_domain_gets_one_provider_under_the_interface_policy() {
        let all = verdicts(|policy| policy.takes_all = true);
        assert_eq!(
            all[1..5],
            ["verbs:mlx5_0 768", "it is DOWN", "tcp:eth0 50", "tcp;ofi_rxm serves this domain already"]
        );
        assert!(all[5].contains("leaves its interface out"));
    }

    #[test]
    fn a_core_provider_names_its_layered_forms_but_not_the_other_way_about() {
        let with =
            |name: &str| verdicts(|policy| (policy.takes_all, policy.exclude) = (true, vec![name.into()]));
        assert_eq!(with("tcp")[3..5], ["common_ofi_provider_exclude names it"; 2]);
        assert_eq!(with("tcp;ofi_rxm")[4], "tcp:eth0 50");
    }

    #[test]
    fn omni_path_is_hardware_though_its_domain_has_an_interfaces_name() {
        let policy = Policy { interface_names: vec!["ib0".into()], ..Policy::default() };
        assert_eq!(
            policy.judge(&[offer("opx", "ib0")], Need::Reads)[0].as_ref().unwrap().exclusivity,
            OTHER_HARDWARE
        );
    }

    #[test]
    fn too_few_tag_bits_are_a_reason() {
        let narrow = Traits { tag_bits: 32, ..offer("efa", "rdmap0") };
        assert_eq!(
            Policy::default().judge(&[narrow], Need::Tags),
            [Err("its tags have only 32 bits".into())]
        );
    }
}
