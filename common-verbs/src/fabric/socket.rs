//! A port's management interface, through libibumad.

use super::Params;
use super::datagram::{CLASS, Datagram};
use super::sweep::Wire;
use crate::device::text;
use crate::sys::load_umad;
use crate::sys::umad::{Umad, umad_port};
use std::ffi::{CString, c_int, c_void};
use std::io;
use std::time::Duration;

const PERMISSIVE_LID: c_int = 0xffff;

pub struct Socket {
    library: &'static Umad,
    port: c_int,
    agent: c_int,
    timeout_ms: c_int,
    /// The library's header, and behind it a datagram.
    buffer: Vec<u64>,
    header: usize,
}

fn check(status: c_int) -> io::Result<c_int> {
    if status < 0 { Err(io::Error::from_raw_os_error(-status)) } else { Ok(status) }
}

/// 0 would mean that no answer is expected, and less that there is no limit.
fn milliseconds(time: Duration) -> c_int {
    time.as_millis().clamp(1, 3_600_000) as c_int
}

impl Socket {
    pub fn open(params: &Params) -> Result<Self, String> {
        let chosen = (!params.port.is_empty())
            .then(|| crate::rules::parse_item(&params.port))
            .transpose()
            .map_err(|why| format!("fabric_port: {why}"))?;
        let (library, device) = (load_umad()?, chosen.and_then(|(device, _)| CString::new(device).ok()));
        let no_port = |what: String| {
            format!(
                "{what}; a sweep needs an InfiniBand port and the kernel module ib_umad. `weftline ports` lists the ports, and fabric_port chooses one"
            )
        };
        let mut found = umad_port::default();
        // SAFETY: the name is null or a C string, and what the library allocates for the port is released at once.
        unsafe {
            let number = chosen.and_then(|(_, port)| port).unwrap_or(0);
            check(library.umad_init())
                .and_then(|_| {
                    check(library.umad_get_port(
                        device.as_ref().map_or(std::ptr::null(), |name| name.as_ptr()),
                        number.into(),
                        &mut found,
                    ))
                })
                .map_err(|_| {
                    no_port(format!(
                        "this host has no {}",
                        if chosen.is_some() { &params.port } else { "InfiniBand port" }
                    ))
                })?;
            library.umad_release_port(&mut found);
        }
        let name = format!("{}:{}", text(&found.ca_name), found.portnum);
        if text(&found.link_layer) == "Ethernet" {
            return Err(no_port(format!("{name} is on Ethernet")));
        }
        let refused = |error| {
            format!(
                "cannot open {name} for management datagrams: {error}; run as root, or get access to /dev/infiniband/umad*, and load ib_umad"
            )
        };
        // SAFETY: the name is the library's own. The size of its header is settled once a port is open.
        unsafe {
            let (port, header) = (
                check(library.umad_open_port(found.ca_name.as_ptr(), found.portnum)).map_err(refused)?,
                library.umad_size(),
            );
            let mut socket = Self {
                library,
                port,
                agent: 0,
                timeout_ms: milliseconds(params.timeout),
                buffer: vec![0; (header + size_of::<Datagram>()).div_ceil(8)],
                header,
            };
            socket.agent = check(library.umad_register(port, CLASS.into(), 1, 0, std::ptr::null_mut()))
                .map_err(refused)?;
            Ok(socket)
        }
    }

    fn parts(&mut self) -> (*mut c_void, *mut Datagram) {
        let start = self.buffer.as_mut_ptr();
        (start.cast(), start.wrapping_byte_add(self.header).cast())
    }
}

impl Wire for Socket {
    fn send(&mut self, request: &Datagram) -> io::Result<()> {
        self.buffer.fill(0);
        let (whole, datagram) = self.parts();
        // SAFETY: the buffer holds a header and a datagram.
        unsafe {
            datagram.write(*request);
            self.library.umad_set_addr(whole, PERMISSIVE_LID, 0, 0, 0);
            check(self.library.umad_send(
                self.port,
                self.agent,
                whole,
                size_of::<Datagram>() as _,
                self.timeout_ms,
                0,
            ))
            .map(drop)
        }
    }

    fn receive(&mut self, longest: Duration) -> io::Result<Option<(Datagram, bool)>> {
        let ((whole, datagram), mut length) = (self.parts(), size_of::<Datagram>() as c_int);
        // SAFETY: as above.
        unsafe {
            match check(self.library.umad_recv(self.port, whole, &mut length, milliseconds(longest))) {
                Ok(_) => Ok(Some((datagram.read(), self.library.umad_status(whole) == 0))),
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                    ) =>
                {
                    Ok(None)
                }
                Err(error) => Err(error),
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // SAFETY: the port is ours, and its agent goes with it.
        unsafe { self.library.umad_close_port(self.port) };
    }
}
