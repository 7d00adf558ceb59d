//! From a job's stored definition to its plan.

use freshet_core::connector::Connectors;
use freshet_core::settings::{PARALLELISM, TIME_ZONE};
use freshet_core::{Error, Result, Settings};
use freshet_proto::internal::Definition;
use freshet_proto::v1;
use freshet_sql::{Dataflow, Node, NodeKind, Plan, Script};

/// An error's message shows the line at fault, since whoever reads it may not have the script.
pub fn plan(definition: &Definition, connectors: &Connectors) -> Result<Plan> {
    let (mut script, notices) = script_of(&definition.script.clone().unwrap_or_default())?;
    if let Some(parallelism) = definition.parallelism {
        script.settings.pin(&PARALLELISM, &parallelism.to_string())?;
    }
    let mut plan = freshet_sql::plan(&script, connectors).map_err(|error| {
        let shown = script.render(&error);
        Error::new(error.blame(), shown.trim_start_matches("error: ").trim_end())
            .at(error.span().unwrap_or_default())
    })?;
    for claims in plan.statements.iter().map(exclusive_claims) {
        if let Some((_, twice)) = claims.iter().enumerate().find(|(at, claim)| claims[..*at].contains(claim))
        {
            return Err(Error::user(format!("two tables read {twice}"))
                .with_hint("read it through one table, or give each its own"));
        }
    }
    plan.notices.splice(..0, notices);
    Ok(plan)
}

/// What a statement reads that no other reader may.
pub fn exclusive_claims(dataflow: &Dataflow) -> Vec<String> {
    let claim = |node: &Node| {
        if let NodeKind::Source(read) = &node.kind { read.source.exclusive_claim() } else { None }
    };
    dataflow.nodes.iter().filter_map(claim).collect()
}

/// The script that a message holds, and the notices that its settings give.
fn script_of(message: &v1::Script) -> Result<(Script, Vec<String>)> {
    let (mut settings, mut notices) = (Settings::default(), Vec::new());
    if !message.time_zone.is_empty() {
        settings.set(TIME_ZONE.declaration.key, &message.time_zone)?;
    }
    for (key, value) in &message.settings {
        notices.extend(settings.set(key, value)?);
    }
    let name = if message.file_name.is_empty() { "job.sql".to_owned() } else { message.file_name.clone() };
    Ok((Script { name, sql: message.sql.clone(), variables: message.variables.clone(), settings }, notices))
}

/// `base` with the variables and settings of `top`, and its SQL if it has any. A job keeps its first time zone.
pub fn overlay(mut base: v1::Script, top: v1::Script) -> Result<v1::Script> {
    // Two spellings of a setting must meet, so that the top one wins.
    let mut given = Settings::default();
    for (key, value) in base.settings.iter().chain(&top.settings) {
        given.set(key, value)?;
    }
    base.settings = given.expose().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    base.variables.extend(top.variables);
    if base.sql.is_empty() {
        base.time_zone = top.time_zone;
    }
    if !top.sql.is_empty() {
        (base.sql, base.file_name) = (top.sql, top.file_name);
    }
    Ok(base)
}
