//! Reads and writes tensors and containers. A write shows in every view of the same storage.

use anyhow::{Result, ensure};

use super::array::Array;
use super::interpreter::Run;
use super::strided::{Strided, checked_count};
use super::unsupported;
use super::value::{VIEW_BYTES, Value, View};

impl<'a> Run<'a> {
    #[inline(never)]
    pub fn view(&self, tensor: usize) -> View {
        self.heap.borrow().views[tensor].clone()
    }

    #[inline(never)]
    pub fn new_view(&self, view: View) -> Result<Value<'a>> {
        checked_count(&view.at.shape)?;
        self.graph.spend(VIEW_BYTES)?;
        Ok(self.heap.borrow_mut().add_view(view))
    }

    pub fn new_storage(&self, contents: Array) -> Result<View> {
        checked_count(&contents.shape)?;
        self.graph.spend(VIEW_BYTES)?;
        Ok(self.heap.borrow_mut().add_storage(contents))
    }

    #[inline(never)]
    pub fn new_tensor(&self, contents: Array) -> Result<Value<'a>> {
        self.new_view(self.new_storage(contents)?)
    }

    #[inline(never)]
    pub fn new_list(&self, items: Vec<Value<'a>>) -> Result<usize> {
        self.graph.spend((items.len() + 2) * size_of::<Value>())?;
        Ok(self.heap.borrow_mut().add_list(items))
    }

    #[inline(never)]
    pub fn items(&self, list: usize) -> Result<Vec<Value<'a>>> {
        let items = self.heap.borrow().lists[list].clone();
        self.graph.take_steps(items.len() / 8).map(|()| items)
    }

    /// From a dict or an object.
    pub fn entry(&self, list: usize, key: Value<'a>) -> Result<Option<Value<'a>>> {
        let heap = self.heap.borrow();
        self.graph.take_steps(heap.lists[list].len() / 16)?;
        Ok(heap.place_of(list, key).map(|place| heap.lists[list][place]))
    }

    pub fn set_entry(&self, list: usize, key: Value<'a>, value: Value<'a>) -> Result<()> {
        self.entry(list, key)?;
        let mut heap = self.heap.borrow_mut();
        match heap.place_of(list, key) {
            Some(place) => heap.lists[list][place] = value,
            None => heap.lists[list].extend([key, value]),
        }
        Ok(())
    }

    fn contents(&self, view: &View) -> Result<Array> {
        let heap = self.heap.borrow();
        let storage = &heap.storages[view.storage];
        ensure!(
            storage.writes_seen == heap.writes_into(view),
            unsupported(format_args!(
                "writes into a tensor around a reshape or a cast that may give a view or a copy"
            ))
        );
        Ok(storage.contents.clone())
    }

    #[inline(never)]
    pub fn read(&self, view: &View) -> Result<Array> {
        self.graph.viewed(&self.contents(view)?, &view.at)
    }

    pub fn write(&self, view: &View, values: &Array) -> Result<()> {
        ensure!(!view.at.repeats(), unsupported(format_args!("writes into an expanded tensor")));
        let (graph, whole) = (&self.graph, self.contents(view)?);
        let part = graph.cast(&graph.broadcast(values, &view.at.shape)?, whole.data_type)?;
        let contents = match view.at.is_contiguous() {
            _ if part.len() == 0 => return Ok(()),
            true => graph.spliced(&whole, view.at.offset, &part)?,
            false => graph.scattered(&whole, &graph.offsets(&view.at)?, &part)?,
        };
        let storages = &mut self.heap.borrow_mut().storages;
        let storage = &mut storages[view.storage];
        storage.contents = contents;
        storage.writes_seen += 1;
        let group = storage.group;
        storages[group].writes += 1;
        Ok(())
    }

    /// What such a write gives depends on the order in which PyTorch goes through the elements.
    pub fn check_no_overlap(&self, written: &View, read: &View) -> Result<()> {
        if written.storage != read.storage {
            return Ok(());
        }
        let [targets, sources] = [self.graph.offsets(&written.at)?, self.graph.offsets(&read.at)?];
        let count = self.contents(written)?.len();
        self.graph.spend(count)?;
        let mut is_written = vec![false; count];
        targets.iter().for_each(|&offset| is_written[offset] = true);
        ensure!(
            targets == sources || !sources.iter().any(|&offset| is_written[offset]),
            unsupported(format_args!(
                "writes into a part of a tensor from a part that overlaps it"
            ))
        );
        Ok(())
    }

    /// Whether PyTorch's elements are sure to lie as the view says, axis after axis.
    pub fn has_usual_order(&self, view: &View) -> bool {
        !view.at.is_transposed() && !self.heap.borrow().storages[view.storage].has_unknown_order
    }

    /// `shape` has as many elements. PyTorch gives a view where its strides allow one, and else a
    /// copy. Where that is not sure, this is a copy, and a write into either spoils the other.
    pub fn reshaped(&self, view: &View, shape: &[usize]) -> Result<View> {
        if view.at.is_contiguous() && self.has_usual_order(view) {
            let at = Strided { offset: view.at.offset, ..Strided::whole(shape) };
            return Ok(View { storage: view.storage, at });
        }
        let copy = self.new_storage(self.read(view)?.reshaped(shape))?;
        let storages = &mut self.heap.borrow_mut().storages;
        storages[copy.storage].group = storages[view.storage].group;
        storages[copy.storage].writes_seen = storages[view.storage].writes_seen;
        Ok(copy)
    }
}
