//! Which declared column plays which part in what is written.

use freshet_core::connector::TableDefinition;
use freshet_core::{Error, Result, TypeKind};
use tablestore_client::proto::TableMeta;
use tablestore_client::{Operation, limits};

use super::options::{Shape, SinkOptions};
use crate::columns::{Column, key_names};
use crate::remote::fault;

/// A column, and its position in the batches.
pub type Placed = (usize, Column);

#[derive(Clone)]
pub struct Layout {
    /// Without an auto-increment column. For points: the measurement, the data source and the time.
    pub key: Vec<Placed>,
    /// For dynamic columns: the name and the value.
    pub values: Vec<Placed>,
    /// The auto-increment column's place in the table's key, if that is known.
    pub auto_place: Option<usize>,
    /// The position of a point's tags.
    pub tags: Option<usize>,
}

impl Layout {
    pub fn new(table: &TableDefinition, options: &SinkOptions) -> Result<Self> {
        if table.primary_key.is_empty() {
            return Err(Error::user("a Tablestore sink needs a PRIMARY KEY")
                .with_hint("declare the table's key as PRIMARY KEY (...) NOT ENFORCED"));
        }
        let layout = match &options.shape {
            Shape::Keyed => Self::rows(table, options, None),
            Shape::Numbered(auto_key) => Self::rows(table, options, Some(auto_key)),
            Shape::Dynamic => Self::dynamic(table, options),
            Shape::Point => Self::points(table, options),
        }?;
        let (count, most) = (layout.values.len(), options.most_columns);
        if count == 0 && (options.operation == Operation::Update || options.shape == Shape::Point) {
            return Err(Error::user("option 'valueColumns': an update or a point needs a column to write"));
        }
        if count > most && options.shape != Shape::Dynamic {
            return Err(Error::user(format!(
                "The count of attribute columns exceeds the maximum: {count} > {most}"
            ))
            .with_hint("raise the option 'maxColumnsCount'"));
        }
        Ok(layout)
    }

    fn rows(table: &TableDefinition, options: &SinkOptions, auto_key: Option<&str>) -> Result<Self> {
        let values = options.value_columns.clone().ok_or_else(|| {
            Error::user("the option 'valueColumns' is missing")
                .with_hint("list the columns to write, as in 'valueColumns' = 'a,b'")
        })?;
        let is_auto = |column: &usize| Some(table.columns[*column].name.as_str()) == auto_key;
        let mut key = table.primary_key.clone();
        let auto_place = key.iter().position(is_auto);
        key.retain(|column| !is_auto(column));
        let values = attributes(table, values, |column| key.contains(column) || is_auto(column))?;
        let layout = Self { key: placed(table, key)?, values, auto_place, tags: None };
        for (_, column) in layout.key.iter().chain(&layout.values) {
            limits::check_name("column", &column.name).map_err(fault)?;
        }
        Ok(layout)
    }

    fn dynamic(table: &TableDefinition, options: &SinkOptions) -> Result<Self> {
        let name = table.columns.len().saturating_sub(2);
        let key: Vec<_> = table.primary_key.iter().copied().filter(|&column| column != name).collect();
        let is_well_formed = name > 0
            && key.len() == name
            && key.iter().all(|&column| column < name)
            && table.columns[name..].iter().all(|column| column.ty.kind.is_string())
            && options.value_columns.iter().flatten().all(|&column| column >= name);
        if !is_well_formed {
            return Err(Error::user(
                "option 'dynamicColumnSink': the columns must be the key, then a STRING name, then a STRING value",
            ));
        }
        Ok(Self {
            key: placed(table, key)?,
            values: placed(table, [name, name + 1])?,
            auto_place: None,
            tags: None,
        })
    }

    fn points(table: &TableDefinition, options: &SinkOptions) -> Result<Self> {
        let kind = |column: usize| &table.columns[column].ty.kind;
        let is_tags = |column| matches!(kind(column), TypeKind::Map(name, value) if name.kind.is_string() && value.kind.is_string());
        match table.primary_key[..] {
            [measurement, source, tags, time]
                if kind(measurement).is_string()
                    && kind(source).is_string()
                    && is_tags(tags)
                    && kind(time).is_integer() =>
            {
                let is_key = |column: &usize| table.primary_key.contains(column);
                let others = || (0..table.columns.len()).filter(|column| !is_key(column)).collect();
                let values = attributes(table, options.value_columns.clone().unwrap_or_else(others), is_key)?;
                Ok(Self {
                    key: placed(table, [measurement, source, time])?,
                    values,
                    auto_place: None,
                    tags: Some(tags),
                })
            }
            _ => Err(Error::user(
                "a timeseries table's PRIMARY KEY is its measurement, data source, tags and time",
            )
            .with_hint("declare them as STRING, STRING, MAP<STRING, STRING> and BIGINT, in that order")),
        }
    }

    /// Checks the key against a wide-column table's own, and learns where its auto-increment column is.
    pub fn fit_to(mut self, table: &TableMeta, shape: &Shape) -> Result<Self> {
        let mut actual = key_names(table);
        let filled = table.primary_key.iter().position(|column| column.is_auto_increment());
        if let Shape::Numbered(auto_key) = shape {
            let place = filled.filter(|&place| actual[place] == auto_key).ok_or_else(|| {
                Error::user(format!(
                    "option 'autoIncrementKey': the table has no auto-increment column '{auto_key}'"
                ))
            })?;
            actual.remove(place);
            self.auto_place = Some(place);
        }
        let declared: Vec<_> = self.key.iter().map(|(_, column)| column.name.as_str()).collect();
        if declared != actual {
            let (declared, whole) = (declared.join(", "), key_names(table).join(", "));
            let set_option = filled.filter(|_| self.auto_place.is_none());
            return Err(Error::user(format!(
                "the declared PRIMARY KEY is ({declared}), but the table's is ({whole})"
            ))
            .with_hint(set_option.map(|place| format!("set 'autoIncrementKey' = '{}'", actual[place]))));
        }
        self.key.iter().try_for_each(|(_, column)| column.check_against(table))?;
        Ok(self)
    }
}

fn attributes(
    table: &TableDefinition,
    mut columns: Vec<usize>,
    is_key: impl Fn(&usize) -> bool,
) -> Result<Vec<Placed>> {
    if let Some(&column) = columns.iter().find(|column| is_key(column)) {
        let name = &table.columns[column].name;
        return Err(Error::user(format!("option 'valueColumns': '{name}' is part of the key")));
    }
    columns.sort_unstable();
    columns.dedup();
    placed(table, columns)
}

fn placed(table: &TableDefinition, columns: impl IntoIterator<Item = usize>) -> Result<Vec<Placed>> {
    columns.into_iter().map(|column| Ok((column, Column::new(&table.columns[column])?))).collect()
}
