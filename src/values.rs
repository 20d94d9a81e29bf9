//! Messages that are `serde` values, in the format of `postcard`.

use crate::{Error, Group, Rank, Result, Status, Tag, Worker};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::type_name;

fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    postcard::to_stdvec(value)
        .map_err(|error| Error::Value(format!("cannot send a {}: {error}", type_name::<T>())))
}

fn decode<T: DeserializeOwned>(bytes: &[u8], from: Rank) -> Result<T> {
    let cause = match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => return Ok(value),
        Ok((_, rest)) => format!("{} bytes are left over", rest.len()),
        Err(error) => error.to_string(),
    };
    Err(Error::Value(format!(
        "the message from rank {from} is not a valid {}: {cause}; receive it with the type that was sent",
        type_name::<T>()
    )))
}

impl Worker {
    /// Sends a value, as [`Worker::send`] does a slice. It needs the feature `serde`.
    pub fn send_value<T: Serialize + ?Sized>(&mut self, value: &T, to: Rank, tag: Tag) -> Result<()> {
        self.send(&encode(value)?, to, tag)
    }

    /// Receives one. A message does not name its type, so both ends must use the same. One that does not fit is gone.
    pub fn recv_value<T: DeserializeOwned>(
        &mut self,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<(T, Status)> {
        let (bytes, status) = self.recv_vec(from, tag)?;
        Ok((decode(&bytes, status.source)?, status))
    }
}

impl Group {
    /// Makes `value` on every member what it is on the root. It needs the feature `serde`.
    pub fn broadcast_value<T: Serialize + DeserializeOwned>(
        &mut self,
        worker: &mut Worker,
        value: &mut T,
        root: Rank,
    ) -> Result<()> {
        const FAILED: u64 = u64::MAX;
        let encoded = if root == self.rank() { encode(value) } else { Ok(Vec::new()) };
        let mut length = [encoded.as_ref().map_or(FAILED, |bytes| bytes.len() as u64)];
        self.broadcast(worker, &mut length, root)?;
        let mut bytes = encoded?;
        if length == [FAILED] {
            return Err(Error::Value(format!(
                "rank {root} could not serialize its value; see that rank's error for the cause"
            )));
        }
        bytes.try_reserve_exact(length[0] as usize - bytes.len()).map_err(Error::system)?;
        bytes.resize(length[0] as usize, 0);
        self.broadcast(worker, &mut bytes, root)?;
        if root != self.rank() {
            *value = decode(&bytes, root)?;
        }
        Ok(())
    }
}
