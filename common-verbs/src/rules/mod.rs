//! Which ports a query finds: a pure function over a list of devices.

use crate::{LinkLayer, Port, Transport};
use std::sync::Arc;

/// A kind of queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Service {
    Reliable,
    Datagram,
}

/// What a device must be able to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Ability {
    Reliable,
    Datagram,
    DatagramOnly,
}

/// A port has to pass every kind of filter. An empty one passes all.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The only devices and `device:port`s to use.
    pub include: Vec<String>,
    /// Those not to use.
    pub exclude: Vec<String>,
    /// Any of these.
    pub transports: Vec<Transport>,
    /// All of these.
    pub abilities: Vec<Ability>,
    /// Any of these.
    pub links: Vec<LinkLayer>,
}

/// A device that has not been opened.
pub trait Listed {
    /// The same, open.
    type Open: Adapter;
    /// Its name.
    fn name(&self) -> String;
    /// Opens it.
    fn open(&self) -> Result<Self::Open, String>;
}

/// An open device.
pub trait Adapter {
    /// Each port in turn, or why it cannot be asked.
    fn ports(&self) -> Vec<Result<Port, String>>;
    /// Whether it really creates such a queue pair.
    fn offers(&self, service: Service) -> bool;
}

/// The verdict on a port, or on a device that was not opened.
pub struct Finding<D> {
    /// `device:port`, or `device`.
    pub name: String,
    /// Its attributes, if it was asked.
    pub port: Option<Port>,
    /// The device, which closes with the last of its usable ports; or the reason for rejecting it.
    pub verdict: Result<Arc<D>, String>,
}

/// Every verdict.
pub struct Survey<D> {
    /// In the order of the devices.
    pub findings: Vec<Finding<D>>,
    /// The items of the include or exclude list that name nothing.
    pub unmatched: Vec<String>,
}

/// Why there is no port to use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum NoPorts {
    #[error("{0}")]
    Library(String),
    #[error("this host has no RDMA device")]
    Devices,
    /// Each port with its reason.
    #[error("no port is usable ({0})")]
    Match(String),
    #[error("btl_verbs_if_include and btl_verbs_if_exclude are both set; keep one of them")]
    BothLists,
}

impl<D> Survey<D> {
    /// The usable ports with their names and devices.
    pub fn usable(self) -> Result<Vec<(String, Port, Arc<D>)>, NoPorts> {
        if self.findings.iter().all(|finding| finding.verdict.is_err()) {
            let reasons =
                self.findings.into_iter().filter_map(|f| Some(format!("{}: {}", f.name, f.verdict.err()?)));
            return Err(NoPorts::Match(reasons.collect::<Vec<_>>().join("; ")));
        }
        Ok(self.findings.into_iter().filter_map(|f| Some((f.name, f.port?, f.verdict.ok()?))).collect())
    }
}

/// Checks an item of a list, and gives its device and port.
pub fn parse_item(item: &str) -> Result<(&str, Option<u8>), String> {
    let (device, port) =
        item.split_once(':').map_or((item, None), |(device, port)| (device, Some(port.parse())));
    match port.transpose() {
        Ok(port @ (None | Some(1..))) if !device.is_empty() && !device.contains([' ', '^', '/']) => {
            Ok((device, port))
        }
        _ => Err(format!(
            "{item:?} is neither a device (mlx5_0) nor a port (mlx5_0:1); ports count from 1, and commas separate items"
        )),
    }
}

/// Judges every port. A device that the lists leave out altogether is never opened.
pub fn survey<L: Listed>(query: &Query, devices: &[L]) -> Result<Survey<L::Open>, NoPorts> {
    let (is_include, list) = match (&query.include[..], &query.exclude[..]) {
        ([], list) => (false, list),
        (list, []) => (true, list),
        _ => return Err(NoPorts::BothLists),
    };
    if devices.is_empty() {
        return Err(NoPorts::Devices);
    }
    let left_out =
        if is_include { "btl_verbs_if_include does not name it" } else { "btl_verbs_if_exclude names it" };
    let mut survey = Survey { findings: Vec::new(), unmatched: list.to_vec() };
    for listed in devices {
        let name = listed.name();
        let port_in =
            |item: &String| parse_item(item).ok().filter(|(device, _)| *device == name).map(|(_, port)| port);
        let named: Vec<_> = list.iter().filter_map(port_in).collect();
        let is_left_out = if is_include { named.is_empty() } else { named.contains(&None) };
        let opened = if is_left_out { Err(left_out.into()) } else { listed.open().map(Arc::new) };
        let ports = opened.as_ref().map(|device| device.ports()).unwrap_or_default();
        let exists = |port: Option<u8>| opened.is_err() || usize::from(port.unwrap_or(0)) <= ports.len();
        survey.unmatched.retain(|item| !port_in(item).is_some_and(exists));
        let Ok(device) = &opened else {
            survey.findings.push(Finding { name, port: None, verdict: opened });
            continue;
        };
        let inability =
            std::cell::LazyCell::new(|| query.abilities.iter().find_map(|&wanted| lacks(&**device, wanted)));
        for (number, port) in (1..=u8::MAX).zip(ports) {
            let reason = match &port {
                _ if is_include != named.iter().any(|port| port.is_none_or(|port| port == number)) => {
                    Some(left_out.into())
                }
                Err(problem) => Some(problem.clone()),
                Ok(port) => objection(query, port).or_else(|| inability.map(Into::into)),
            };
            let verdict = reason.map_or_else(|| Ok(device.clone()), Err);
            survey.findings.push(Finding { name: format!("{name}:{number}"), port: port.ok(), verdict });
        }
    }
    Ok(survey)
}

fn objection(query: &Query, port: &Port) -> Option<String> {
    if port.state != "ACTIVE" {
        let hint = if port.state == "INIT" {
            "is a subnet manager running?"
        } else {
            "check its cable and its interface"
        };
        Some(format!("it is {}, not ACTIVE; {hint}", port.state))
    } else if !query.transports.is_empty() && !query.transports.contains(&port.transport) {
        Some(format!("its transport, {:?}, is not wanted", port.transport))
    } else if !query.links.is_empty() && !query.links.contains(&port.link) {
        Some(format!("its link layer, {:?}, is not wanted", port.link))
    } else {
        None
    }
}

fn lacks(device: &impl Adapter, ability: Ability) -> Option<&'static str> {
    match ability {
        Ability::Reliable => {
            (!device.offers(Service::Reliable)).then_some("it cannot create a reliable queue pair")
        }
        _ if !device.offers(Service::Datagram) => Some("it cannot create a datagram queue pair"),
        Ability::DatagramOnly => {
            device.offers(Service::Reliable).then_some("it has reliable queue pairs too")
        }
        Ability::Datagram => None,
    }
}

#[cfg(test)]
mod tests;
