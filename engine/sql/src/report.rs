//! Shows an error in its script, with secrets masked.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use freshet_core::{Error, Secret};

use crate::Script;
use crate::masking::mask;

/// Anything shorter would be found in a message's own words.
const SHORTEST_SECRET: usize = 7;
const LONGEST_MESSAGE: usize = 2_000;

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

/// The error as it may be shown: without the values of secret variables, and without most of a very long text.
pub fn tidy(script: &Script, error: &Error) -> Error {
    let is_secret =
        |(name, value): &(&String, &String)| Secret::is_named_by(name) && value.len() >= SHORTEST_SECRET;
    let tidy = |text: &str| {
        let secrets = script.variables.iter().filter(is_secret);
        let mut text =
            secrets.fold(text.to_owned(), |text, (name, value)| text.replace(value, &format!("${{{name}}}")));
        if text.len() > LONGEST_MESSAGE {
            let kept = LONGEST_MESSAGE / 2;
            text.replace_range(
                text.floor_char_boundary(kept)..text.floor_char_boundary(text.len() - kept),
                "...",
            );
        }
        text
    };
    let tidied = Error::new(error.blame(), tidy(error.message())).with_hint(error.hint().map(tidy));
    error.span().into_iter().fold(tidied, Error::at)
}
