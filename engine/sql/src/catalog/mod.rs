//! The databases, tables and views that a script has defined so far.

mod alter;
mod like;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use freshet_core::{Error, Result};
use sqlparser::ast::{Ident, Query};

pub use alter::alter;
pub use like::inherit;

use crate::errors::unknown;
use crate::syntax::{Creation, Located, ObjectKind, TableBody};

const CATALOG: &str = "default_catalog";
const DEFAULT_DATABASE: &str = "default_database";

#[derive(Clone)]
pub enum Object {
    Table(Rc<TableBody>),
    View(Rc<View>),
}

/// Bound anew for each statement, so that it follows later changes to its tables and to the settings.
pub struct View {
    pub columns: Vec<Ident>,
    pub query: Rc<Query>,
    /// Where its unqualified names are looked up.
    pub database: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path {
    pub database: String,
    pub name: String,
}

impl Path {
    pub fn parts(&self) -> Vec<String> {
        vec![CATALOG.to_owned(), self.database.clone(), self.name.clone()]
    }
}

impl std::fmt::Display for Path {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.database != DEFAULT_DATABASE {
            write!(f, "{}.", self.database)?;
        }
        f.write_str(&self.name)
    }
}

pub struct Catalog {
    pub current_database: String,
    databases: BTreeSet<String>,
    /// By path, and by whether the object is temporary. A temporary one hides the other.
    objects: BTreeMap<(Path, bool), Object>,
}

impl Default for Catalog {
    fn default() -> Self {
        let database = DEFAULT_DATABASE.to_owned();
        Self { databases: [database.clone()].into(), current_database: database, objects: BTreeMap::new() }
    }
}

impl Catalog {
    /// `database` is where a name without one is looked for.
    pub fn find(&self, name: &[Ident], database: &str) -> Result<(Path, &Object)> {
        let path = self.path(name, database)?;
        match [true, false].into_iter().find_map(|temporary| self.objects.get(&(path.clone(), temporary))) {
            Some(object) => Ok((path, object)),
            None => {
                let neighbours = self.objects.keys().filter(|(other, _)| other.database == path.database);
                Err(unknown(
                    "table or view",
                    &name[name.len() - 1],
                    neighbours.map(|(other, _)| other.name.as_str()),
                ))
            }
        }
    }

    pub fn find_table(&self, name: &[Ident]) -> Result<(Path, Rc<TableBody>)> {
        match self.find(name, &self.current_database)? {
            (path, Object::Table(body)) => Ok((path, body.clone())),
            (path, Object::View(_)) => {
                Err(Error::user(format!("'{path}' is a view, not a table")).at(name.bytes()))
            }
        }
    }

    pub fn create(&mut self, creation: &Creation, object: Object) -> Result<()> {
        let key = (self.path(&creation.name, &self.current_database)?, creation.temporary);
        if self.objects.contains_key(&key) && !creation.if_not_exists {
            return Err(already_exists(&creation.name));
        }
        self.objects.entry(key).or_insert(object);
        Ok(())
    }

    /// Puts `body` under the name `to`, in the place of the table that `from` finds.
    pub fn replace_table(&mut self, from: &[Ident], to: &[Ident], body: TableBody) -> Result<()> {
        let from = self.path(from, &self.current_database)?;
        let temporary = self.objects.contains_key(&(from.clone(), true));
        let key = (self.path(to, &from.database)?, temporary);
        self.objects.remove(&(from, temporary));
        self.objects.insert(key, Object::Table(body.into())).map_or(Ok(()), |_| Err(already_exists(to)))
    }

    pub fn drop(&mut self, kind: ObjectKind, name: &[Ident], temporary: bool, if_exists: bool) -> Result<()> {
        let found = self.find(name, &self.current_database);
        let Some((path, _)) = (if if_exists { found.ok() } else { Some(found?) }) else { return Ok(()) };
        let key = |temporary| (path.clone(), temporary);
        let is_hidden = !temporary && self.objects.contains_key(&key(true));
        let (problem, hint) = match (self.objects.remove(&key(temporary)), kind) {
            _ if is_hidden => ("is temporary", "write DROP TEMPORARY"),
            (None, _) if if_exists => return Ok(()),
            (None, _) => ("is not temporary", "leave out TEMPORARY"),
            (Some(Object::View(_)), ObjectKind::Table) => ("is a view", "write DROP VIEW"),
            (Some(Object::Table(_)), ObjectKind::View) => ("is a table", "write DROP TABLE"),
            (Some(_), _) => return Ok(()),
        };
        Err(Error::user(format!("'{path}' {problem}")).with_hint(hint).at(name.bytes()))
    }

    pub fn create_database(&mut self, creation: &Creation) -> Result<()> {
        let is_new = self.databases.insert(database_name(&creation.name)?.value.clone());
        if is_new || creation.if_not_exists { Ok(()) } else { Err(already_exists(&creation.name)) }
    }

    pub fn use_database(&mut self, name: &[Ident]) -> Result<()> {
        self.current_database = self.database(name)?;
        Ok(())
    }

    pub fn use_catalog(&mut self, name: &Ident) -> Result<()> {
        check_catalog(name)?;
        DEFAULT_DATABASE.clone_into(&mut self.current_database);
        Ok(())
    }

    pub fn drop_database(&mut self, name: &[Ident], if_exists: bool, cascade: bool) -> Result<()> {
        let database = match self.database(name) {
            Err(_) if if_exists => return Ok(()),
            found => found?,
        };
        let refuse = |problem, hint| {
            Err(Error::user(format!("the database '{database}' {problem}")).with_hint(hint).at(name.bytes()))
        };
        if database == self.current_database {
            return refuse("is in use", "USE another first");
        }
        if !cascade && self.objects.keys().any(|(path, temporary)| path.database == database && !temporary) {
            return refuse("is not empty", "add CASCADE to drop its tables too");
        }
        self.objects.retain(|(path, _), _| path.database != database);
        self.databases.remove(&database);
        Ok(())
    }

    fn path(&self, name: &[Ident], database: &str) -> Result<Path> {
        let (qualifiers, last) = name.split_at(name.len() - 1);
        let database = if qualifiers.is_empty() { database.to_owned() } else { self.database(qualifiers)? };
        Ok(Path { database, name: last[0].value.clone() })
    }

    fn database(&self, name: &[Ident]) -> Result<String> {
        let name = database_name(name)?;
        let found = self.databases.get(&name.value).cloned();
        found.ok_or_else(|| unknown("database", name, self.databases.iter().map(String::as_str)))
    }
}

fn database_name(name: &[Ident]) -> Result<&Ident> {
    match name {
        [database] => Ok(database),
        [catalog, database] => check_catalog(catalog).map(|()| database),
        _ => Err(Error::user("this name has too many parts")
            .with_hint("write catalog.database.table")
            .at(name.bytes())),
    }
}

fn check_catalog(name: &Ident) -> Result<()> {
    if name.value == CATALOG { Ok(()) } else { Err(unknown("catalog", name, [CATALOG])) }
}

fn already_exists(name: &[Ident]) -> Error {
    Error::user(format!("'{}' already exists", name[name.len() - 1].value))
        .with_hint("choose another name, or drop the old one first")
        .at(name.bytes())
}
