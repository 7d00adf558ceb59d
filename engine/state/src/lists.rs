//! Many doubly linked lists of small numbers, in one vector.

use crate::Paged;

const NONE: u32 = u32::MAX;

/// A number is in at most one list at a time.
#[derive(Default)]
pub(crate) struct Lists {
    links: Paged<Link>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    previous: u32,
    next: u32,
}

/// One list, which its owner keeps.
#[derive(Clone, Copy, Default)]
pub(crate) struct List {
    first: u32,
    last: u32,
    length: u32,
}

impl List {
    #[inline]
    pub fn len(self) -> usize {
        self.length as usize
    }

    #[inline]
    pub fn first(self) -> Option<u32> {
        (self.length > 0).then_some(self.first)
    }

    #[inline]
    pub fn last(self) -> Option<u32> {
        (self.length > 0).then_some(self.last)
    }
}

impl Lists {
    /// Makes room at once for the items below `bound`.
    pub fn grow(&mut self, bound: usize) {
        self.links.grow(bound);
    }

    #[inline]
    pub fn push(&mut self, list: &mut List, item: u32) {
        let link = Link { previous: list.last().unwrap_or(NONE), next: NONE };
        self.links.grow(item as usize + 1);
        self.links[item] = link;
        match list.last() {
            Some(last) => self.links[last].next = item,
            None => list.first = item,
        }
        list.last = item;
        list.length += 1;
    }

    #[inline]
    pub fn remove(&mut self, list: &mut List, item: u32) {
        let Link { previous, next } = self.links[item];
        match previous {
            NONE => list.first = next,
            _ => self.links[previous].next = next,
        }
        match next {
            NONE => list.last = previous,
            _ => self.links[next].previous = previous,
        }
        list.length -= 1;
    }

    #[inline]
    pub fn next(&self, item: u32) -> Option<u32> {
        Some(self.links[item].next).filter(|&next| next != NONE)
    }

    #[inline]
    pub fn previous(&self, item: u32) -> Option<u32> {
        Some(self.links[item].previous).filter(|&previous| previous != NONE)
    }

    /// Brings into the cache what a push to each list will write.
    pub fn warm(&self, lists: impl Iterator<Item = List>) {
        let lasts = lists.filter_map(|list| self.links.get(list.last as usize));
        std::hint::black_box(lasts.fold(0, |all, link| all ^ link.next));
    }

    pub fn iter(&self, list: List) -> impl Iterator<Item = u32> {
        std::iter::successors(list.first(), |&item| self.next(item))
    }

    pub fn memory_bytes(&self) -> usize {
        self.links.memory_bytes()
    }
}
