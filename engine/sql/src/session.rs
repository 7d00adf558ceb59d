//! Takes a script's statements in order, keeping the catalog and the settings between them.

use freshet_core::connector::Connectors;
use freshet_core::settings::{LEGACY_CAST, PARALLELISM, STATE_TTL};
use freshet_core::{Error, Result, Settings};
use freshet_operators::OperatorSpec;
use sqlparser::ast::Query;

use crate::bind::{Binder, Context, table_for_query};
use crate::catalog::{self, Catalog, Object, View};
use crate::dataflow::{checked_parallelism, explain, lower, zone_name};
use crate::logical::{Digest, Graph};
use crate::optimize::optimize;
use crate::syntax::{
    Alteration, Annotations, Creation, Definition, Insert, Located, Property, Statement, TableBody,
};
use crate::{Dataflow, NodeKind, Plan, Script};

pub struct Session<'a> {
    defaults: &'a Settings,
    connectors: &'a Connectors,
    annotations: &'a Annotations,
    catalog: Catalog,
    settings: Settings,
    notices: Vec<String>,
    dataflows: Vec<Dataflow>,
    explanations: Vec<String>,
    identity: Digest,
    /// Whether a statement planned so far never ends.
    is_endless: bool,
}

impl<'a> Session<'a> {
    pub fn new(
        script: &'a Script,
        connectors: &'a Connectors,
        annotations: &'a Annotations,
        notices: Vec<String>,
    ) -> Self {
        Self {
            defaults: &script.settings,
            connectors,
            annotations,
            catalog: Catalog::default(),
            settings: script.settings.clone(),
            notices,
            dataflows: Vec::new(),
            explanations: Vec::new(),
            identity: Digest::default(),
            is_endless: false,
        }
    }

    pub fn execute(&mut self, statement: Statement) -> Result<()> {
        match statement {
            Statement::Define(definition) => self.define(definition),
            Statement::Set(property) => self.set(&property).map_err(|error| error.at(property.span)),
            Statement::Reset(key) => self.reset(key.as_deref()),
            Statement::Insert(inserts) => self.insert(&inserts),
            Statement::CreateTableAs(creation, body, query) => self.create_table_as(creation, body, query),
            Statement::Query(query) => {
                let mut binder = self.binder();
                let result = binder.query(&query)?;
                binder.show(&result, (self.dataflows.len(), 0))?;
                self.run(&binder.into_graph(), true)
            }
        }
    }

    pub fn finish(self) -> Plan {
        Plan {
            settings: self.dataflows.first().map_or(self.settings, |first| first.settings.clone()),
            statements: self.dataflows,
            notices: self.notices,
            fingerprint: self.identity.finish() as u64,
            explanations: self.explanations,
        }
    }

    fn binder(&self) -> Binder<'_> {
        let Self { catalog, connectors, settings, annotations, .. } = self;
        Binder::new(Context { catalog, connectors, settings, annotations })
    }

    fn set(&mut self, property: &Property) -> Result<()> {
        self.notices.extend(self.settings.set(&property.key, &property.value)?);
        checked_parallelism(self.settings.get(&PARALLELISM).get()).map(drop)
    }

    fn reset(&mut self, key: Option<&str>) -> Result<()> {
        let mut restored = self.defaults.clone();
        if let Some(key) = key {
            self.settings.reset(key)?;
            self.settings.expose().try_for_each(|(key, value)| restored.set(key, value).map(drop))?;
        }
        self.settings = restored;
        Ok(())
    }

    fn define(&mut self, definition: Definition) -> Result<()> {
        match definition {
            Definition::Table(creation, body, None) => self.create_table(&creation, body),
            Definition::Table(creation, own, Some(like)) => {
                let (_, base) = self.catalog.find_table(&like.table)?;
                self.create_table(&creation, catalog::inherit(&base, &like, own)?)
            }
            Definition::View { creation, columns, query } => {
                let view = View { columns, query, database: self.catalog.current_database.clone() };
                self.binder().view(&view)?;
                self.catalog.create(&creation, Object::View(view.into()))
            }
            Definition::Alter { name, if_exists, change } => {
                let mut body = match self.catalog.find_table(&name) {
                    Err(_) if if_exists => return Ok(()),
                    found => TableBody::clone(&found?.1),
                };
                let new_name =
                    if let Alteration::Rename(new_name) = &change { new_name.clone() } else { name.clone() };
                catalog::alter(&mut body, change)?;
                self.binder()
                    .schema(String::new(), &body)
                    .map_err(|error| error.within("after ALTER TABLE"))?;
                self.catalog.replace_table(&name, &new_name, body)
            }
            Definition::Database(creation) => self.catalog.create_database(&creation),
            Definition::Drop { kind, name, temporary, if_exists } => {
                self.catalog.drop(kind, &name, temporary, if_exists)
            }
            Definition::DropDatabase { name, if_exists, cascade } => {
                self.catalog.drop_database(&name, if_exists, cascade)
            }
            Definition::UseDatabase(name) => self.catalog.use_database(&name),
            Definition::UseCatalog(name) => self.catalog.use_catalog(&name),
        }
    }

    /// As in Flink, the options are only checked when the table is used: it may be a template for `LIKE`.
    fn create_table(&mut self, creation: &Creation, body: TableBody) -> Result<()> {
        if body.columns.is_empty() {
            let hint = "list them after its name, or take them from LIKE or AS SELECT";
            return Err(Error::user("the table has no columns").with_hint(hint).at(creation.name.bytes()));
        }
        self.binder().schema(String::new(), &body)?;
        self.catalog.create(creation, Object::Table(body.into()))
    }

    fn create_table_as(&mut self, creation: Creation, declared: TableBody, query: Box<Query>) -> Result<()> {
        let mut binder = self.binder();
        let result = binder.query(&query)?;
        let (body, columns) = table_for_query(declared, &result, &binder.into_graph())?;
        self.create_table(&creation, body)?;
        self.insert(&[Insert {
            table: creation.name,
            overwrite: false,
            partition: Vec::new(),
            columns,
            query,
        }])
    }

    fn insert(&mut self, inserts: &[Insert]) -> Result<()> {
        let mut binder = self.binder();
        for (position, insert) in inserts.iter().enumerate() {
            binder.insert(insert, (self.dataflows.len(), position))?;
        }
        self.run(&binder.into_graph(), false)
    }

    fn run(&mut self, bound: &Graph, is_query: bool) -> Result<()> {
        if self.is_endless {
            return Err(Error::user("this statement would never start, since the one before it never ends")
                .with_hint("to run INSERTs together, put them in EXECUTE STATEMENT SET BEGIN ... END"));
        }
        let graph = optimize(bound)?;
        let (nodes, details) = lower(&graph, &self.settings, is_query)?;
        self.is_endless = graph.live().iter().any(|(_, rel)| !rel.facts.is_bounded);

        self.identity.text(format_args!(
            "{:?} {:?} {:?}",
            self.settings.get(&LEGACY_CAST),
            self.settings.get(&STATE_TTL),
            zone_name(&self.settings)
        ));
        graph.live().iter().for_each(|(_, rel)| self.identity.number(rel.digest));
        for node in &nodes {
            match &node.kind {
                NodeKind::Source(node) => self.identity.text(node.source.describe()),
                NodeKind::Sink(sink) => self.identity.text(sink.describe()),
                NodeKind::Operator(OperatorSpec::Lookup(join)) => self.identity.text(join.table.describe()),
                NodeKind::Operator(_) => {}
            }
        }
        let dataflow = Dataflow { nodes, settings: self.settings.clone(), is_query };
        self.explanations.push(explain(self.dataflows.len() + 1, &dataflow, &details));
        self.dataflows.push(dataflow);
        Ok(())
    }
}
