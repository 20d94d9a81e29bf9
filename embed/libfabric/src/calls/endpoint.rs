//! Opening, binding and closing endpoints.

use super::object::{Member, Object, join, leave, status, table, with_member, with_session};
use super::vectors::give_bytes;
use super::{atomics, memory, messages};
use crate::completions::SORTS;
use crate::domain::Domain;
use crate::endpoint::Endpoint;
use crate::flags::*;
use crate::hints::Hints;
use crate::sys::{self, fi_info, fi_ops, fi_ops_cm, fi_ops_collective, fi_ops_ep, fid, fid_domain, fid_ep};
use crate::waiting::key_fields;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

pub unsafe extern "C" fn open(
    domain: *mut fid_domain,
    info: *mut fi_info,
    place: *mut *mut fid_ep,
    context: *mut c_void,
) -> c_int {
    let parent = Object::<fid_domain, Arc<Domain>>::own(domain);
    if let Some(why) = Hints::read(info).objection() {
        crate::library::log(&format!("weftline opens no such endpoint, because {why}"));
        return -Error::INVALID.0;
    }
    let mut endpoint = match Endpoint::open(&parent.context, parent.regions.clone()) {
        Ok(endpoint) => Box::new(endpoint),
        Err(error) => {
            parent.context.diagnostics().error(error);
            return -libc::EIO;
        }
    };
    endpoint.is_directed = (*info).caps & FI_DIRECTED_RECV != 0;
    if let Some(fields) = (*info).ep_attr.as_ref().and_then(|wanted| key_fields(wanted.mem_tag_format)) {
        endpoint.engine().set_key_fields(fields);
        endpoint.has_key_fields = true;
    }
    endpoint.transmit_flags = (*info).tx_attr.as_ref().map_or(0, |wanted| wanted.op_flags);
    endpoint.receive_flags = (*info).rx_attr.as_ref().map_or(0, |wanted| wanted.op_flags);
    let public = fid_ep {
        fid: Default::default(),
        ops: table!(fi_ops_ep { cancel: cancel, getopt: get_option, setopt: set_option }),
        cm: table!(fi_ops_cm { getname: get_name }),
        msg: messages::untagged_calls(),
        tagged: messages::tagged_calls(),
        rma: memory::calls(),
        atomic: atomics::calls(),
        collective: table!(fi_ops_collective {}),
    };
    let own = join(domain, |state| state.endpoints.insert(endpoint));
    Object { public, own }.hand_out(
        sys::FI_CLASS_EP,
        table!(fi_ops { close: close, bind: bind, control: control }),
        context,
        place,
    );
    0
}

unsafe extern "C" fn close(endpoint: *mut fid) -> c_int {
    leave::<fid_ep>(endpoint, |state, index| {
        state.close_endpoint(index);
        Ok(())
    })
}

unsafe fn change(endpoint: *mut fid, action: impl FnOnce(&mut Endpoint) -> Result) -> c_int {
    status(with_member(endpoint.cast::<fid_ep>(), |state, index| action(&mut state.endpoints[index])))
}

unsafe extern "C" fn bind(endpoint: *mut fid, to: *mut fid, flags: u64) -> c_int {
    let domain = &Object::<fid_ep, Member>::own(endpoint).domain;
    // Queues, counters and vectors have one layout.
    let member =
        || Some(Object::<sys::fid_cq, Member>::own(to)).filter(|member| Arc::ptr_eq(&member.domain, domain));
    let index = || member().map(|member| member.index).ok_or(Error::INVALID);
    change(endpoint, |endpoint| {
        let bindings = endpoint.bindings.0.iter_mut().zip(SORTS);
        match (*to).fclass as u32 {
            sys::FI_CLASS_EQ => {}
            sys::FI_CLASS_AV => endpoint.vector = Some(index()?),
            sys::FI_CLASS_CQ => {
                for (binding, _) in
                    bindings.filter(|&(_, sort)| flags & if sort == FI_RECV { FI_RECV } else { FI_SEND } != 0)
                {
                    binding.queue = Some(index()?);
                    binding.is_selective = flags & FI_SELECTIVE_COMPLETION != 0;
                }
            }
            sys::FI_CLASS_CNTR => {
                require(flags & (FI_REMOTE_READ | FI_REMOTE_WRITE) == 0, Error::BAD_FLAGS)?;
                for (binding, _) in bindings.filter(|&(_, sort)| flags & sort != 0) {
                    binding.counter = Some(index()?);
                }
            }
            _ => return Err(Error::INVALID),
        }
        Ok(())
    })
}

unsafe extern "C" fn control(endpoint: *mut fid, command: c_int, argument: *mut c_void) -> c_int {
    change(endpoint, |endpoint| {
        if command as u32 == sys::FI_ENABLE {
            endpoint.is_enabled = endpoint.vector.is_some();
            return require(endpoint.is_enabled, Error(sys::FI_ENOAV as i32));
        }
        require([sys::FI_GETOPSFLAG, sys::FI_SETOPSFLAG].contains(&(command as u32)), Error::UNSUPPORTED)?;
        let flags = &mut *argument.cast::<u64>();
        let own = match *flags & (FI_SEND | FI_RECV) {
            FI_SEND => &mut endpoint.transmit_flags,
            FI_RECV => &mut endpoint.receive_flags,
            _ => return Err(Error::INVALID),
        };
        if command as u32 == sys::FI_GETOPSFLAG {
            *flags = *own;
        } else {
            *own = *flags & !(FI_SEND | FI_RECV);
        }
        Ok(())
    })
}

unsafe extern "C" fn get_name(endpoint: *mut fid, into: *mut c_void, room: *mut usize) -> c_int {
    change(endpoint, |endpoint| {
        let (name, fits) = (endpoint.server.locator().to_bytes(), *room);
        give_bytes(&name, into, room);
        require(fits >= name.len(), Error::TOO_SMALL)
    })
}

fn require_known_option(level: c_int, name: c_int) -> Result {
    require(
        (level as u32, name as u32) == (sys::FI_OPT_ENDPOINT, sys::FI_OPT_MIN_MULTI_RECV),
        Error(libc::ENOPROTOOPT),
    )
}

unsafe extern "C" fn get_option(
    endpoint: *mut fid,
    level: c_int,
    name: c_int,
    into: *mut c_void,
    room: *mut usize,
) -> c_int {
    change(endpoint, |endpoint| {
        require_known_option(level, name)?;
        require(*room >= size_of::<usize>(), Error::TOO_SMALL)?;
        give_bytes(&endpoint.least_multi_receive.to_ne_bytes(), into, room);
        Ok(())
    })
}

unsafe extern "C" fn set_option(
    endpoint: *mut fid,
    level: c_int,
    name: c_int,
    value: *const c_void,
    length: usize,
) -> c_int {
    change(endpoint, |endpoint| {
        require_known_option(level, name)?;
        require(length == size_of::<usize>(), Error::INVALID)?;
        endpoint.least_multi_receive = value.cast::<usize>().read_unaligned();
        Ok(())
    })
}

unsafe extern "C" fn cancel(endpoint: *mut fid, context: *mut c_void) -> isize {
    with_session(endpoint.cast(), |session| {
        session.cancel(context);
        Ok(())
    })
}
