//! This host's verbs ports, for the command's reports.

use crate::{Context, Error, Result};
use weftline_common_verbs::Port;
use weftline_common_verbs::rules::NoPorts;

/// The verdict on a verbs port, or on a device that was not opened.
#[derive(serde::Serialize)]
#[allow(missing_docs)]
pub struct PortInfo {
    pub name: String,
    pub usable: bool,
    pub reason: Option<String>,
    pub kind: Option<&'static str>,
    #[serde(flatten)]
    pub port: Option<Port>,
}

#[doc(hidden)]
impl Context {
    /// Every verbs port, or why there is none to list.
    pub fn ports(&self) -> Result<Result<Vec<PortInfo>, NoPorts>> {
        let query = weftline_common_verbs::query(self.registry()).map_err(Error::parameter)?;
        match self.with_environment(|env| weftline_common_verbs::discover(env, &query)) {
            Err(both @ NoPorts::BothLists) => Err(Error::parameter(both)),
            found => Ok(found.map(|survey| {
                let describe = |finding: weftline_common_verbs::rules::Finding<_>| PortInfo {
                    name: finding.name,
                    usable: finding.verdict.is_ok(),
                    reason: finding.verdict.err(),
                    kind: finding.port.as_ref().map(Port::kind),
                    port: finding.port,
                };
                survey.findings.into_iter().map(describe).collect()
            })),
        }
    }
}
