//! `noop`: wraps every module, and passes everything through.

use crate::{Card, Component, Frames, Hook, Matcher, btl, inner, mtl};

inventory::submit! { Component::new("noop", |_| Ok(()), |_| Ok(Box::new(Noop))) }

struct Noop;

struct Through<M> {
    inner: M,
}

impl Frames for Through<Box<dyn btl::Module>> {
    inner!(btl::Module);
}

impl Matcher for Through<Box<dyn mtl::Module>> {
    inner!(mtl::Module);
}

impl Hook for Noop {
    fn wrap_frames(&mut self, _: &mut Card, inner: Box<dyn btl::Module>) -> Box<dyn btl::Module> {
        Through { inner }.into_module()
    }

    fn wrap_matcher(&mut self, _: &mut Card, inner: Box<dyn mtl::Module>) -> Box<dyn mtl::Module> {
        Through { inner }.into_module()
    }
}
