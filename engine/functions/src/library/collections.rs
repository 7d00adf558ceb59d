//! Functions of arrays and maps.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, StructArray};
use freshet_core::{Error, Field, Result, Type, TypeKind};

use super::editing::join;
use super::values::{keep_among_equals, map_from_arrays, with_distinct_keys};
use crate::Expr;
use crate::call::Call;
use crate::catalog::{Function, define};
use crate::coerce::{common_kind, element_type, entry_types};
use crate::kernel::{Cell, Row};

pub(super) static FUNCTIONS: &[Function] = &[
    define("CARDINALITY(ARRAY a) -> INT", "The number of elements.", cardinality),
    define("CARDINALITY(MAP m) -> INT", "The number of entries.", cardinality),
    define(
        "ELEMENT(ARRAY a) -> T",
        "The only element; NULL if there is none, and an error if there are more.",
        |call| {
            let (builder, item) = (call.builder, element_type(call.kind(0)).kind);
            let size =
                call.returning(TypeKind::Int).or_fail(Error::user("the array has more than one element"));
            let array = size.arg(0);
            let position = size.integers(|row| (row.cell(0).items().len() < 2).then_some(1))?;
            builder.cast(builder.call("ITEM", vec![array, position])?, &item)
        },
    ),
    define(
        "ARRAY_CONTAINS(ARRAY a, ANY item) -> BOOLEAN",
        "Whether it holds the item, which may be NULL.",
        |call| {
            with_item(call)?
                .strict_in(1)
                .booleans(|row| row.cell(0).items().any(|item| item.same(row.cell(1))))
        },
    ),
    define("ARRAY_POSITION(ARRAY a, ANY item) -> INT", "Where the item first is, or 0.", |call| {
        let call = with_item(call)?.returning(TypeKind::Int);
        call.integers(|row| {
            row.cell(0).items().position(|item| item.same(row.cell(1))).map_or(0, |index| index as i64 + 1)
        })
    }),
    define("ARRAY_MAX(ARRAY a) -> T", "The greatest element that is not NULL.", |call| {
        extreme(call, Ordering::Greater)
    }),
    define("ARRAY_MIN(ARRAY a) -> T", "The least element that is not NULL.", |call| {
        extreme(call, Ordering::Less)
    }),
    define("ARRAY_APPEND(ARRAY a, ANY item) -> ARRAY", "With the item at the end.", |call| {
        with_item(call)?.strict_in(1).lists(|row, out| out.extend(row.cell(0).items().chain([row.cell(1)])))
    }),
    define("ARRAY_PREPEND(ARRAY a, ANY item) -> ARRAY", "With the item at the start.", |call| {
        with_item(call)?
            .strict_in(1)
            .lists(|row, out| out.extend([row.cell(1)].into_iter().chain(row.cell(0).items())))
    }),
    define("ARRAY_REMOVE(ARRAY a, ANY item) -> ARRAY", "Without any element equal to the item.", |call| {
        with_item(call)?
            .strict_in(1)
            .lists(|row, out| out.extend(row.cell(0).items().filter(|item| !item.same(row.cell(1)))))
    }),
    define("ARRAY_CONCAT(ARRAY a...) -> ARRAY", "One after another.", |call| {
        unified(call)?.lists(|row, out| out.extend(row.rest(0).flat_map(Cell::items)))
    }),
    define("ARRAY_REVERSE(ARRAY a) -> ARRAY", "The elements, last first.", |call| {
        call.lists(|row, out| out.extend(row.cell(0).items().rev()))
    }),
    define("ARRAY_DISTINCT(ARRAY a) -> ARRAY", "The first of each value.", |call| call.lists(distinct)),
    define("ARRAY_UNION(ARRAY a, ARRAY b) -> ARRAY", "The first of each value in either.", |call| {
        unified(call)?.lists(distinct)
    }),
    define(
        "ARRAY_INTERSECT(ARRAY a, ARRAY b) -> ARRAY",
        "The first of each value of `a` that is in `b`.",
        |call| unified(call)?.lists(|row, out| shared(row, out, true)),
    ),
    define(
        "ARRAY_EXCEPT(ARRAY a, ARRAY b) -> ARRAY",
        "The first of each value of `a` that is not in `b`.",
        |call| unified(call)?.lists(|row, out| shared(row, out, false)),
    ),
    define(
        "ARRAY_SORT(ARRAY a[, BOOLEAN ascending, BOOLEAN nulls_first]) -> ARRAY",
        "By default ascending, with NULL as the least.",
        |call| {
            call.lists(|row, out| {
                let ascending = row.optional(1).is_none_or(Cell::boolean);
                let nulls_first = row.optional(2).map_or(ascending, Cell::boolean);
                out.extend(row.cell(0).items());
                out.sort_by(|&a, &b| {
                    let forwards = if a.is_null() || b.is_null() { nulls_first } else { ascending };
                    if forwards { a.compare(b) } else { b.compare(a) }
                });
            })
        },
    ),
    define(
        "ARRAY_SLICE(ARRAY a, INT first[, INT last]) -> ARRAY",
        "From one position to another. Negative ones count from the end.",
        |call| {
            call.lists(|row, out| {
                let size = row.cell(0).items().len() as i64;
                let position =
                    |given: i64| (if given < 0 { given + size + 1 } else { given.max(1) }).max(0) as usize;
                out.extend(
                    row.cell(0)
                        .items()
                        .take(position(row.int_or(2, size)))
                        .skip(position(row.int(1)).saturating_sub(1)),
                );
            })
        },
    ),
    define(
        "ARRAY_JOIN(ARRAY a, STRING separator[, STRING for_null]) -> STRING",
        "Joins strings. NULLs are skipped or replaced.",
        |call| {
            if !element_type(call.kind(0)).kind.is_string() {
                return Err(call.mismatch().with_hint("CAST the array to ARRAY<STRING>"));
            }
            call.texts(|row, out| {
                join(
                    out,
                    row.bytes(1),
                    row.cell(0).items().filter_map(|item| item.non_null().or(row.optional(2))),
                )
            })
        },
    ),
    define("MAP_KEYS(MAP m) -> ARRAY", "The keys.", |call| {
        let key = entry_types(call.kind(0)).0;
        of_entries(call, key, |entries| entries.column(0).clone())
    }),
    define("MAP_VALUES(MAP m) -> ARRAY", "The values.", |call| {
        let value = entry_types(call.kind(0)).1;
        of_entries(call, value, |entries| entries.column(1).clone())
    }),
    define("MAP_ENTRIES(MAP m) -> ARRAY", "Rows of `key` and `value`.", |call| {
        let (key, value) = entry_types(call.kind(0));
        of_entries(
            call,
            TypeKind::Row([Field::new("key", key), Field::new("value", value)].into()).nullable(),
            |entries| {
                let fields =
                    TypeKind::row_fields(entries.columns().iter().map(|column| column.data_type().clone()));
                Arc::new(StructArray::new(fields, entries.columns().to_vec(), entries.nulls().cloned()))
            },
        )
    }),
    define("MAP_FROM_ARRAYS(ARRAY keys, ARRAY values) -> MAP", "Pairs two arrays of one length.", |call| {
        map_from_arrays(call, true)
    }),
    define("MAP_UNION(MAP m...) -> MAP", "All their entries. Of equal keys, the last wins.", |call| {
        with_distinct_keys(unified(call)?)
    }),
];

fn cardinality(call: Call) -> Result<Expr> {
    call.integers(|row| row.cell(0).items().len() as i64)
}

fn unified(mut call: Call) -> Result<Call> {
    let ty = call.unify(0..call.args.len())?;
    Ok(call.returning(ty.kind))
}

/// Gives an array's elements and an item their common type.
fn with_item(mut call: Call) -> Result<Call> {
    let element = element_type(call.kind(0));
    let kind = common_kind(&element.kind, call.kind(1)).ok_or_else(|| call.mismatch())?;
    call.coerce(1, &kind)?;
    let array =
        TypeKind::Array(Arc::new(Type { kind, nullable: element.nullable || call.args[1].ty().nullable }));
    call.coerce(0, &array)?;
    Ok(call.returning(array))
}

fn extreme(call: Call, wanted: Ordering) -> Result<Expr> {
    let item = element_type(call.kind(0)).kind;
    call.returning(item).picks(move |row| {
        row.cell(0)
            .items()
            .filter_map(Cell::non_null)
            .reduce(|best, next| if next.compare(best) == wanted { next } else { best })
    })
}

/// The first of each value among the elements of all the arguments, if `wanted` agrees. It is shown the positions
/// of the first and the last that are equal.
fn first_of_each<'a>(row: Row<'a>, out: &mut Vec<Cell<'a>>, wanted: impl Fn(usize, usize) -> bool) {
    keep_among_equals(row, out, |cell| cell, |first, last| wanted(first, last).then_some(first));
}

fn distinct<'a>(row: Row<'a>, out: &mut Vec<Cell<'a>>) {
    first_of_each(row, out, |_, _| true);
}

/// The values of the first array that are in the second, or those that are not.
fn shared<'a>(row: Row<'a>, out: &mut Vec<Cell<'a>>, in_second: bool) {
    let first_size = row.cell(0).items().len();
    first_of_each(row, out, |first, last| first < first_size && (last >= first_size) == in_second);
}

/// An array with one item for each of a map's entries.
fn of_entries(call: Call, item: Type, items: fn(&StructArray) -> ArrayRef) -> Result<Expr> {
    let field = Arc::new(arrow_schema::Field::new_list_field(item.arrow(), true));
    let ty = Type { kind: TypeKind::Array(Arc::new(item)), nullable: call.args[0].ty().nullable };
    call.columns(ty, false, move |args| {
        let (_, offsets, entries, nulls) = args.array(0)?.as_list::<i32>().clone().into_parts();
        Ok(Arc::new(ListArray::try_new(field.clone(), offsets, items(entries.as_struct()), nulls)?))
    })
}
