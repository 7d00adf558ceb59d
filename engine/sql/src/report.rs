//! Shows an error in its script, with secrets masked.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use freshet_core::{Error, Secret};

use crate::Script;
use crate::syntax::placeholder_at;

pub const MASK: &str = "******";

pub fn render(script: &Script, error: &Error) -> String {
    let span = error.span().filter(|span| script.sql.get(span.clone()).is_some());
    let Some((part, span)) = span.and_then(|span| Some((script.part_at(span.start)?, span))) else {
        return format!("error: {error}");
    };
    let within = |byte: usize| byte.min(part.bytes.end) - part.bytes.start;
    let (text, span) = mask(&script.sql[part.bytes.clone()], within(span.start)..within(span.end));
    let snippet = Snippet::source(&text).path(part.name).line_start(part.lines_above + 1);
    let snippet = snippet.annotation(AnnotationKind::Primary.span(span));
    let hint = error.hint().map(|hint| Level::HELP.with_name("hint").message(hint));
    Renderer::plain().render(&[Level::ERROR.primary_title(error.message()).element(snippet).elements(hint)])
}

pub fn without_secrets(sql: &str) -> String {
    mask(sql, 0..0).0
}

/// The script without its secrets, and where `span` lies in that.
fn mask(sql: &str, span: Range<usize>) -> (String, Range<usize>) {
    let mut text = String::new();
    let mut moved = span.clone();
    let mut copied = 0;
    for secret in secrets(sql) {
        text.push_str(&sql[copied..secret.start]);
        let start = text.len();
        text.push_str(MASK);
        text.extend(sql[secret.clone()].matches('\n'));
        if span.start > secret.start {
            moved.start = span.start.checked_sub(secret.end).map_or(start, |beyond| text.len() + beyond);
        }
        if span.end > secret.start {
            moved.end = text.len() + span.end.saturating_sub(secret.end);
        }
        copied = secret.end;
    }
    (text + &sql[copied..], moved)
}

/// The values that follow a secret's name. This reads text, not tokens, since the script may have none:
/// a stray quote is just the kind of mistake that gets a password's line quoted.
fn secrets(sql: &str) -> Vec<Range<usize>> {
    let in_key = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let mut found = Vec::new();
    let mut at = 0;
    while let Some(skipped) = sql[at..].find(in_key) {
        let start = at + skipped;
        at = sql[start..].find(|c| !in_key(c)).map_or(sql.len(), |length| start + length);
        if Secret::is_named_by(&sql[start..at])
            && let Some(value) = value_after(sql, at)
        {
            at = value.end;
            let text = &sql[value.clone()];
            if placeholder_at(text).is_none_or(|(_, length)| length < text.len()) {
                found.push(value);
            }
        }
    }
    found
}

/// The value of the key that ends at `key_end`, without its quotes.
fn value_after(sql: &str, key_end: usize) -> Option<Range<usize>> {
    let is_quote = |c| "'\"`‘’“”".contains(c);
    let rest = sql[key_end..].trim_start_matches(is_quote).trim_start();
    let assigned = rest.strip_prefix(['=', ':']).map(|rest| rest.trim_start_matches(['=', '>']).trim_start());
    let value = assigned.unwrap_or(rest);
    let (value, length) = match value.strip_prefix(is_quote) {
        Some(quoted) => (quoted, quoted_length(quoted)),
        None if assigned.is_some() => (value, value.find(['\r', '\n']).unwrap_or(value.len())),
        None => return None,
    };
    let start = sql.len() - value.len();
    Some(start..start + length)
}

/// Up to the first quote after which the option could end, so that an unescaped quote hides nothing less.
fn quoted_length(text: &str) -> usize {
    let mut at = 0;
    while let Some(skipped) = text[at..].find('\'') {
        at += skipped + 1;
        let rest = text[at..].trim_start_matches([' ', '\t']);
        if text[at..].starts_with('\'') {
            at += 1;
        } else if rest.is_empty() || rest.starts_with([',', ')', ';', '\r', '\n']) {
            return at - 1;
        }
    }
    text.len()
}
