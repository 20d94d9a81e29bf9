//! Made by `cargo xtask bindings`. Do not edit.
#![allow(missing_docs, nonstandard_style, dead_code, clippy::all, clippy::undocumented_unsafe_blocks)]

pub type __u32 = libc::c_uint;
pub type __u64 = libc::c_ulonglong;
pub type __be32 = __u32;
pub type __be64 = __u64;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct umad_port {
    pub ca_name: [libc::c_char; 20usize],
    pub portnum: libc::c_int,
    pub base_lid: libc::c_uint,
    pub lmc: libc::c_uint,
    pub sm_lid: libc::c_uint,
    pub sm_sl: libc::c_uint,
    pub state: libc::c_uint,
    pub phys_state: libc::c_uint,
    pub rate: libc::c_uint,
    pub capmask: __be32,
    pub gid_prefix: __be64,
    pub port_guid: __be64,
    pub pkeys_size: libc::c_uint,
    pub pkeys: *mut u16,
    pub link_layer: [libc::c_char; 20usize],
}
impl Default for umad_port {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type umad_port_t = umad_port;
pub struct Umad {
    __library: ::libloading::Library,
    pub umad_init: unsafe extern "C" fn() -> libc::c_int,
    pub umad_get_port: unsafe extern "C" fn(
        ca_name: *const libc::c_char,
        portnum: libc::c_int,
        port: *mut umad_port_t,
    ) -> libc::c_int,
    pub umad_release_port: unsafe extern "C" fn(port: *mut umad_port_t) -> libc::c_int,
    pub umad_open_port:
        unsafe extern "C" fn(ca_name: *const libc::c_char, portnum: libc::c_int) -> libc::c_int,
    pub umad_close_port: unsafe extern "C" fn(portid: libc::c_int) -> libc::c_int,
    pub umad_size: unsafe extern "C" fn() -> usize,
    pub umad_status: unsafe extern "C" fn(umad: *mut libc::c_void) -> libc::c_int,
    pub umad_set_addr: unsafe extern "C" fn(
        umad: *mut libc::c_void,
        dlid: libc::c_int,
        dqp: libc::c_int,
        sl: libc::c_int,
        qkey: libc::c_int,
    ) -> libc::c_int,
    pub umad_send: unsafe extern "C" fn(
        portid: libc::c_int,
        agentid: libc::c_int,
        umad: *mut libc::c_void,
        length: libc::c_int,
        timeout_ms: libc::c_int,
        retries: libc::c_int,
    ) -> libc::c_int,
    pub umad_recv: unsafe extern "C" fn(
        portid: libc::c_int,
        umad: *mut libc::c_void,
        length: *mut libc::c_int,
        timeout_ms: libc::c_int,
    ) -> libc::c_int,
    pub umad_register: unsafe extern "C" fn(
        portid: libc::c_int,
        mgmt_class: libc::c_int,
        mgmt_version: libc::c_int,
        rmpp_version: u8,
        method_mask: *mut libc::c_long,
    ) -> libc::c_int,
}
impl Umad {
    pub unsafe fn new<P>(path: P) -> Result<Self, ::libloading::Error>
    where
        P: AsRef<::std::ffi::OsStr>,
    {
        let path = path.as_ref();
        let library = unsafe { ::libloading::Library::new(path) }?;
        unsafe { Self::from_library(library) }
    }
    pub unsafe fn from_library<L>(library: L) -> Result<Self, ::libloading::Error>
    where
        L: Into<::libloading::Library>,
    {
        let __library = library.into();
        let umad_init = unsafe { __library.get(b"umad_init\0") }.map(|sym| *sym)?;
        let umad_get_port = unsafe { __library.get(b"umad_get_port\0") }.map(|sym| *sym)?;
        let umad_release_port = unsafe { __library.get(b"umad_release_port\0") }.map(|sym| *sym)?;
        let umad_open_port = unsafe { __library.get(b"umad_open_port\0") }.map(|sym| *sym)?;
        let umad_close_port = unsafe { __library.get(b"umad_close_port\0") }.map(|sym| *sym)?;
        let umad_size = unsafe { __library.get(b"umad_size\0") }.map(|sym| *sym)?;
        let umad_status = unsafe { __library.get(b"umad_status\0") }.map(|sym| *sym)?;
        let umad_set_addr = unsafe { __library.get(b"umad_set_addr\0") }.map(|sym| *sym)?;
        let umad_send = unsafe { __library.get(b"umad_send\0") }.map(|sym| *sym)?;
        let umad_recv = unsafe { __library.get(b"umad_recv\0") }.map(|sym| *sym)?;
        let umad_register = unsafe { __library.get(b"umad_register\0") }.map(|sym| *sym)?;
        Ok(Umad {
            __library,
            umad_init,
            umad_get_port,
            umad_release_port,
            umad_open_port,
            umad_close_port,
            umad_size,
            umad_status,
            umad_set_addr,
            umad_send,
            umad_recv,
            umad_register,
        })
    }
    pub unsafe fn umad_init(&self) -> libc::c_int {
        unsafe { (self.umad_init)() }
    }
    pub unsafe fn umad_get_port(
        &self,
        ca_name: *const libc::c_char,
        portnum: libc::c_int,
        port: *mut umad_port_t,
    ) -> libc::c_int {
        unsafe { (self.umad_get_port)(ca_name, portnum, port) }
    }
    pub unsafe fn umad_release_port(&self, port: *mut umad_port_t) -> libc::c_int {
        unsafe { (self.umad_release_port)(port) }
    }
    pub unsafe fn umad_open_port(&self, ca_name: *const libc::c_char, portnum: libc::c_int) -> libc::c_int {
        unsafe { (self.umad_open_port)(ca_name, portnum) }
    }
    pub unsafe fn umad_close_port(&self, portid: libc::c_int) -> libc::c_int {
        unsafe { (self.umad_close_port)(portid) }
    }
    pub unsafe fn umad_size(&self) -> usize {
        unsafe { (self.umad_size)() }
    }
    pub unsafe fn umad_status(&self, umad: *mut libc::c_void) -> libc::c_int {
        unsafe { (self.umad_status)(umad) }
    }
    pub unsafe fn umad_set_addr(
        &self,
        umad: *mut libc::c_void,
        dlid: libc::c_int,
        dqp: libc::c_int,
        sl: libc::c_int,
        qkey: libc::c_int,
    ) -> libc::c_int {
        unsafe { (self.umad_set_addr)(umad, dlid, dqp, sl, qkey) }
    }
    pub unsafe fn umad_send(
        &self,
        portid: libc::c_int,
        agentid: libc::c_int,
        umad: *mut libc::c_void,
        length: libc::c_int,
        timeout_ms: libc::c_int,
        retries: libc::c_int,
    ) -> libc::c_int {
        unsafe { (self.umad_send)(portid, agentid, umad, length, timeout_ms, retries) }
    }
    pub unsafe fn umad_recv(
        &self,
        portid: libc::c_int,
        umad: *mut libc::c_void,
        length: *mut libc::c_int,
        timeout_ms: libc::c_int,
    ) -> libc::c_int {
        unsafe { (self.umad_recv)(portid, umad, length, timeout_ms) }
    }
    pub unsafe fn umad_register(
        &self,
        portid: libc::c_int,
        mgmt_class: libc::c_int,
        mgmt_version: libc::c_int,
        rmpp_version: u8,
        method_mask: *mut libc::c_long,
    ) -> libc::c_int {
        unsafe { (self.umad_register)(portid, mgmt_class, mgmt_version, rmpp_version, method_mask) }
    }
}
