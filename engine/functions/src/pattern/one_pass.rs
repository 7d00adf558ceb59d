//! Finds a match and its groups in one pass, for a pattern that begins with literal text.
//!
//! The general engine goes over a match three times: to its end, back to its start, and again for its groups.

use std::cell::RefCell;

use regex_automata::dfa::onepass::{Cache, DFA};
use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind, Span};
use thread_local::ThreadLocal;

const MAX_TABLE_BYTES: usize = 1 << 20;

pub(super) struct OnePass {
    starts: Prefilter,
    matcher: DFA,
    caches: ThreadLocal<RefCell<Cache>>,
}

impl OnePass {
    pub fn new(pattern: &str) -> Option<Self> {
        let starts = Prefilter::from_hir_prefix(MatchKind::LeftmostFirst, &syntax::parse(pattern).ok()?);
        let starts = starts.filter(Prefilter::is_fast)?;
        let config = DFA::config().size_limit(Some(MAX_TABLE_BYTES));
        let matcher = DFA::builder().configure(config).build(pattern).ok()?;
        Some(Self { starts, matcher, caches: ThreadLocal::new() })
    }

    /// Whether there is a match, if the first place where one could start settles that. Trying each such place in
    /// turn could take quadratic time.
    pub fn search(&self, text: &str, from: usize, slots: &mut [Option<NonMaxUsize>]) -> Option<bool> {
        let Some(Span { start, .. }) = self.starts.find(text.as_bytes(), (from..text.len()).into()) else {
            return Some(false);
        };
        let input = Input::new(text).range(start..).anchored(Anchored::Yes);
        let cache = self.caches.get_or(|| self.matcher.create_cache().into());
        self.matcher.try_search_slots(&mut cache.borrow_mut(), &input, slots).ok()?.map(|_| true)
    }
}
