//! The lookup table: `whole` answers from a `snapshot`, and `by_key` from the service. Both hold rows by one `packing`.

mod by_key;
mod options;
mod packing;
mod snapshot;
mod whole;

use std::sync::Arc;

use freshet_core::Result;
use freshet_core::connector::{Lookup, LookupRequest};
pub use options::LookupOptions;

use self::by_key::ByKey;
use self::options::Cache;
use self::packing::Packing;
use self::whole::WholeTable;
use crate::table::Declared;

pub fn new(declared: Arc<Declared>, request: &LookupRequest) -> Result<Arc<dyn Lookup>> {
    let packing = Packing::new(&declared.definition.columns, request)?;
    Ok(match declared.lookup.cache {
        Cache::All => Arc::new(WholeTable::new(declared, packing)),
        Cache::None | Cache::Recent => Arc::new(ByKey::new(declared, packing)?),
    })
}
