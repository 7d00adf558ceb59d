//! A batch's values as text, by SQL's cast to `STRING`.

use arrow_array::cast::AsArray;
use arrow_array::{Array, StringViewArray};
use freshet_core::connector::TableDefinition;
use freshet_core::{Batch, Result, TypeKind};
use freshet_functions::{Builder, Expr};

/// The cast of each of a table's columns.
pub struct Cells(Vec<Expr>);

pub struct TextColumn(StringViewArray);

impl Cells {
    pub fn new(table: &TableDefinition) -> Result<Self> {
        let builder = Builder::new(&table.settings);
        let columns =
            table.columns.iter().enumerate().map(|(index, field)| Expr::column(index, field.ty.clone()));
        columns.map(|column| builder.cast(column, &TypeKind::STRING)).collect::<Result<_>>().map(Self)
    }

    pub fn of(&self, batch: &Batch) -> Result<Vec<TextColumn>> {
        self.0.iter().map(|cast| Ok(TextColumn(cast.evaluate(batch)?.as_string_view().clone()))).collect()
    }
}

impl TextColumn {
    pub fn get(&self, row: usize) -> Option<&str> {
        self.0.is_valid(row).then(|| self.0.value(row))
    }
}
