//! Reading a table: a scan of what it stores, then a projection to the columns declared.

use freshet_core::connector::{self, ScanColumn};
use freshet_core::{Field, Result};
use freshet_functions::Expr;
use sqlparser::ast::Ident;

use super::schema::in_table;
use super::{Binder, Relation, at};
use crate::catalog::Path;
use crate::errors::unknown;
use crate::logical::{Op, Scan, SourceTable, TimeRole};
use crate::syntax::{ColumnKind, Property, TableBody};

impl Binder<'_> {
    pub(super) fn scan(&mut self, path: &Path, body: &TableBody, hinted: &[Property]) -> Result<Relation> {
        let schema = self.schema(path.to_string(), body)?;
        let definition = schema.definition;
        let (connector, digest) = self.open(&definition, &body.options, hinted)?;

        let mut columns: Vec<_> = (0..).map(ScanColumn::Physical).zip(definition.columns).collect();
        let mut stored: Vec<_> =
            (0..).zip(&columns).map(|(index, (_, field))| Expr::column(index, field.ty.clone())).collect();
        let offered = connector.metadata();
        for column in &body.columns {
            let ColumnKind::Metadata { ty, key, .. } = &column.kind else { continue };
            let key = Ident::with_span(column.name.span, key.as_ref().unwrap_or(&column.name.value));
            let found = offered.iter().find(|each| each.key == key.value);
            let found =
                found.ok_or_else(|| unknown("metadata", &key, offered.iter().map(|each| each.key)))?;
            let position = columns
                .iter()
                .position(|(read, _)| *read == ScanColumn::Metadata(found.key))
                .unwrap_or_else(|| {
                    columns.push((ScanColumn::Metadata(found.key), Field::new(found.key, found.ty.clone())));
                    columns.len() - 1
                });
            stored.push(
                self.builder.cast(Expr::column(position, found.ty.clone()), &ty.kind).map_err(at(&key))?,
            );
        }

        let everything = connector::Scan {
            columns: columns.iter().map(|(read, _)| *read).collect(),
            partition_filter: None,
        };
        let table = SourceTable {
            is_bounded: connector.source(everything).map_err(in_table(&definition.name))?.is_bounded(),
            name: definition.name,
            digest,
            connector,
            columns,
            primary_key: definition.primary_key,
            partition_by: definition.partition_by,
        };
        let watermark = schema.watermark.as_ref().map(|(_, millis)| millis.substitute(&stored));
        let scan = Scan { columns: (0..table.columns.len()).collect(), table: table.into(), watermark };
        let id = self.graph.add(Op::Scan(scan), Vec::new());

        let (names, exprs): (_, Vec<_>) = schema.columns.into_iter().unzip();
        let mut outputs: Vec<_> =
            exprs.iter().map(|expr| self.graph[id].output(expr.substitute(&stored))).collect();
        if let Some((position, _)) = schema.watermark {
            outputs[position].time = Some(TimeRole::Event);
        }
        Ok(Relation { id: self.graph.calc(id, None, outputs), names })
    }
}
